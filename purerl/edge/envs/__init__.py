"""Live environments: Gymnasium, old Gym and PyBullet."""
