"""The experiment record, the classic studies and their statistics."""
