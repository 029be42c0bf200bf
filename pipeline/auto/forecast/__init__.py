"""Auto's folds, and its recognition of forecasts."""
