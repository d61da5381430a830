"""This machine: its files, cores and memory, its shell and its display."""
