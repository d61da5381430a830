"""The record of all settings, where they came from, and the presets."""
