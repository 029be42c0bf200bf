"""The folds stage. It comes before features, so that those can be fitted inside each fold."""
