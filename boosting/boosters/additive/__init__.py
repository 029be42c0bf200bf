"""The `additive` booster: a smooth shape function for each feature."""
