"""The training loop, for one model or for all the folds of a cross-validation."""
