"""Steps that work on the main table's own columns."""
