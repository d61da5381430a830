"""Training and scoring as users call them, and the folders that runs are kept in."""
