"""What scikit-learn expects of an estimator: tags, fitted attributes and the wording of errors.

This module imports scikit-learn, so `boosting` loads it only when an estimator is asked for.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from boosting.arrays import Array
from boosting.table.encoding import Schema, as_pandas, is_frame, is_sparse

Class = TypeVar("Class", bound=type)


def documented(arguments: str) -> Callable[[Class], Class]:
    """End a class's docstring with the arguments that several estimators share."""

    def extend(estimator: Class) -> Class:
        estimator.__doc__ = f"{inspect.getdoc(estimator)}\n\n{arguments}"
        return estimator

    return extend


class TableEstimator(BaseEstimator):
    """A supervised estimator of tables. List it after `ClassifierMixin` or `RegressorMixin`.

    `fit` passes its input through `_fit_input`, and ends with `_set_columns`.
    A prediction passes its input through `_predict_input`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _fit_input(self, X: Any, y: Any) -> tuple[Any, Array]:
        """`X` as something with a shape, and `y` as a vector."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X = _shaped(X)
        if X.shape[1:] == (0,):
            raise ValueError(
                f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
            )
        return X, column_or_1d(y, warn=True)

    def _set_columns(self, schema: Schema) -> None:
        self.n_features_in_ = len(schema)
        if schema.names is not None:
            self.feature_names_in_ = np.array(schema.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _predict_input(self, X: Any) -> Any:
        """`X`, ready for the schema to encode. Named columns may come in any order."""
        check_is_fitted(self)
        X = _shaped(X)
        by_name = is_frame(X) and hasattr(self, "feature_names_in_")
        if not by_name and X.ndim == 2 and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} "
                f"is expecting {self.n_features_in_} features as input"
            )
        return X


def encode_classes(y: Array) -> tuple[Array, Array]:
    """The sorted distinct labels, and each row's place among them."""
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"y is NaN or infinite in row {np.isfinite(y).argmin()}")
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"y must hold labels of one type, none of them missing: {error}") from None
    # Each label twice, or scikit-learn would warn that there are nearly as many classes as rows.
    check_classification_targets(np.repeat(classes, 2))
    return classes, codes


def class_codes(classes: Array, y: Any) -> Array:
    """Each label's place in `classes`, as for an evaluation set."""
    found, codes = encode_classes(column_or_1d(y))
    places = {label: place for place, label in enumerate(classes.tolist())}
    if unseen := [label for label in found.tolist() if label not in places]:
        raise ValueError(f"y has labels that the training rows lack: {unseen[:10]}")
    return np.array([places[label] for label in found.tolist()], np.int64)[codes]


def _shaped(X: Any) -> Any:
    X = as_pandas(X)
    if is_frame(X) or is_sparse(X) or isinstance(X, np.ndarray):
        return X
    array = np.asarray(X)
    # NumPy would turn the numbers in a list of mixed rows into text.
    return np.asarray(X, object) if array.dtype.kind in "US" else array
