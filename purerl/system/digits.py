"""How a score is written, wherever one is shown."""

from math import floor, isfinite, log10

DIGITS = 5


def score_text(score: float) -> str:
    """Five significant digits, and never fewer than one decimal: 0.965, 36.333, 500.0, 123456.7."""
    if not isfinite(score) or not 1e-4 <= abs(score) < 1e12:
        return f"{float(score):.{DIGITS}}"
    decimals = max(1, DIGITS - 1 - floor(log10(abs(score))))
    return str(round(float(score), decimals))
