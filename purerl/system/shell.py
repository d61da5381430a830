"""Commands for a person to copy into this machine's shell."""

import re
import shlex
import sys
from pathlib import PurePath


def command(*words: object) -> str:
    """The purerl command with these arguments."""
    return quoted("purerl", *words)


def quoted(*words: object) -> str:
    texts = map(_text, words)
    return " ".join(map(_for_windows, texts)) if sys.platform == "win32" else shlex.join(texts)


def _text(word: object) -> str:
    """A path that starts with a dash must not read as an option."""
    return f"./{word}" if isinstance(word, PurePath) and str(word).startswith("-") else str(word)


def _for_windows(text: str) -> str:
    """Double quotes are the only ones that both cmd and PowerShell know."""
    return text if re.fullmatch(r"[\w./\\:=+-]+", text) else '"' + text.replace('"', '""') + '"'
