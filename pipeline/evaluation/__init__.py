"""Scoring and comparing out-of-fold predictions."""
