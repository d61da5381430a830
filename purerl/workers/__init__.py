"""Doing a run's work: in this process, in child processes or on Dask."""
