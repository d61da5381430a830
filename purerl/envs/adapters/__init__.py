"""Every kind of environment as one checked `Simulator`."""
