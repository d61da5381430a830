"""What agents share: returns, losses, mini-batches, steps and metrics."""
