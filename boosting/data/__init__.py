"""Training data: labels, queries, and features cut into bins."""
