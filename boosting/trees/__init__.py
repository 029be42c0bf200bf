"""Trained trees, and what is computed from them: predictions and SHAP values."""

from boosting.trees.forest import Forest

__all__ = ["Forest"]  # Pickles of 0.2.0 name it here.
