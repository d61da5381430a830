"""Run folders: their logs, their checkpoints and their life cycle."""
