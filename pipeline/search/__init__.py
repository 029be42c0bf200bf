"""Searches that train one model many times on the same folds."""
