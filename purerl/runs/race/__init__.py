"""`auto`: a race between ordinary runs. `recipes` has what is tried, and `referee` has the rules."""
