"""One loop for every agent. It is handed its environments."""
