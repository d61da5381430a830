"""Tables of logged steps: reading them, and saying what they hold."""
