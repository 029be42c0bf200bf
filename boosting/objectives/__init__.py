"""The losses that boosting minimises."""
