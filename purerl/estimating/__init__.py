"""What a policy would earn, from a log alone. `estimate` puts the parts together."""
