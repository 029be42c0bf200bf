"""Steps that draw on another table, or on a table's own past."""
