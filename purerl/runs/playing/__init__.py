"""Scoring stored policies, rules and random play."""
