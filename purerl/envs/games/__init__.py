"""Games of every API as one environment, and the players who are part of it."""
