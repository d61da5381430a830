"""This machine: its files, its optional packages and its threads."""
