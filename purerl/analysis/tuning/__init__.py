"""Searching for better settings, with Optuna."""
