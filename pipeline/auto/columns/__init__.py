"""Auto's features of the main table's own columns."""
