"""Feature steps: a data frame in, a data frame of new columns with the same index out."""

from importlib import import_module
from typing import Any

# Imported on first use, so that a run loads Numba, DuckDB or scikit-learn only if it needs them.
_NAMES = {
    "relational.aggregates": ["aggregate"],
    "encoders.calendar": ["calendar_parts"],
    "encoders.categories": ["cross", "hashed", "one_hot", "ordinal"],
    "relational.child_encoding": ["target_encode_children"],
    "expressions": ["derive"],
    "encoders.groups": ["count", "group_statistics"],
    "relational.joins": ["as_of", "lookup", "nearest"],
    "labels": ["Labels"],
    "relational.lags": ["lag"],
    "encoders.matrices": ["log", "svd", "tfidf"],
    "encoders.neighbours": ["class_distances"],
    "relational.pivots": ["pivot"],
    "encoders.row_statistics": ["row_statistics"],
    "source": ["Source"],
    "steps": ["cross_fitted", "pooled", "rowwise"],
    "encoders.target_encoding": ["target_encode"],
    "encoders.transformers": ["transform", "transform_with_target"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'features' has no attribute {name!r}")
    return getattr(import_module(f"features.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
