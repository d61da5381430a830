"""All that is impure: simulators, files, processes and plots."""
