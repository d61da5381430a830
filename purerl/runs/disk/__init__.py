"""A run's folder: its checkpoints, logs and buffers, and writing them."""
