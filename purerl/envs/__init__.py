"""Live environments: the built-in tasks, and adapters for Gymnasium and old Gym."""
