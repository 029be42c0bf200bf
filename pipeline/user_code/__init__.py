"""The user's own functions and modules."""
