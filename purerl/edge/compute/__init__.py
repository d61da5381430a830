"""Where the work happens: in this process, in others, or on a cluster."""
