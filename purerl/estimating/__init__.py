"""What a policy would earn, from a log alone."""
