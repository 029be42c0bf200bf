"""From users' arrays, data frames and sparse matrices to one numeric table and its schema."""

from boosting.table.encoding import Schema

__all__ = ["Schema"]  # Pickles of 0.2.0 name it here.
