"""Records, keys, spaces and the interfaces that the other layers share."""
