"""The report's studies and figures."""
