"""The laws that every agent keeps, for users to run on their own."""
