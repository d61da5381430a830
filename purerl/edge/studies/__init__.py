"""From runs to results: compare, sweep and reproduce."""
