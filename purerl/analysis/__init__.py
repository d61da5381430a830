"""From runs to results: statistics, comparisons, sweeps, plots and films."""
