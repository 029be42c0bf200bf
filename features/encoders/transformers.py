"""Any scikit-learn transformer or predictor as a step."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

from features._core.arguments import Columns, existing, fit_mask, number_columns
from features._core.results import block_frame, check_size
from features.labels import Labels
from features.steps import cross_fitted, pooled, supervised, traits

_BLOCK_ROWS = 2048

Inputs: TypeAlias = pd.DataFrame | pd.Series


@traits(options=["transformer", "prefix"], imports=["transformer"])
@pooled
def transform(
    table: pd.DataFrame,
    transformer: BaseEstimator | type | str,
    columns: Columns = None,
    params: Mapping[str, Any] | None = None,
    prefix: str | None = None,
    fit: np.ndarray | None = None,
) -> pd.DataFrame:
    """Apply a scikit-learn transformer that needs no labels, on one thread so that results repeat.

    Args:
        table: The rows that get the new columns.
        transformer: An instance, which is cloned, a class, or a class's dotted name.
        columns: By default, every numeric column.
        params: The estimator's parameters. A `random_state` that is left unset becomes 0.
        prefix: The start of the new columns' names. By default, the class's name in lower case.
        fit: A boolean mask of the rows to learn from. By default, all of them.

    Returns:
        The transformer's output, as dense float32 columns.

    Examples:
        >>> transform(pd.DataFrame({"a": [2, 4]}), "sklearn.preprocessing.MinMaxScaler")
           minmaxscaler_a
        0             0.0
        1             1.0
    """
    model = _build(transformer, params)
    if not hasattr(model, "transform"):
        raise ValueError(f"{type(model).__name__} has no transform method for new rows")
    if get_tags(model).target_tags.required:
        raise ValueError(f"{type(model).__name__} needs labels; use transform_with_target")
    inputs = _inputs(table, columns, model)
    with threadpool_limits(1):
        model.fit(inputs[fit_mask(table, fit)])
        return _transformed(model, inputs, prefix)


@traits(options=["transformer", "prefix"], imports=["transformer"])
@supervised
def transform_with_target(
    table: pd.DataFrame,
    labels: Sequence[Labels],
    transformer: BaseEstimator | type | str,
    columns: Columns = None,
    params: Mapping[str, Any] | None = None,
    prefix: str | None = None,
) -> Iterator[pd.DataFrame]:
    """Cross-fit a scikit-learn model or transformer, on one thread so that results repeat.

    Args:
        table: The rows that get the new columns.
        labels: The target, missing in the rows to predict, or a `Labels`.
        transformer: An instance, which is cloned, a class, or a class's dotted name.
        columns: By default, every numeric column.
        params: The estimator's parameters. A `random_state` that is left unset becomes 0.
        prefix: The start of the new columns' names. By default, the class's name in lower case.

    Returns:
        float32 columns: a classifier's probabilities (0 or 1 if it has none), a regressor's
        predictions, or else the `transform`, whose columns must be the same in every inner fold.
    """
    model = _build(transformer, params)
    title = type(model).__name__
    if not (is_classifier(model) or is_regressor(model) or hasattr(model, "transform")):
        raise ValueError(f"{title} neither predicts nor transforms")
    first: list[pd.Index] = []

    @cross_fitted
    def encode(rows: pd.DataFrame, train: pd.DataFrame, target: pd.Series) -> pd.DataFrame:
        inputs, known = _inputs(rows, columns, model), _inputs(train, columns, model)
        with threadpool_limits(1):
            part = _learn(clone(model), known, target, inputs, labels[0], prefix)
        first.append(part.columns)
        if not part.columns.equals(first[0]):
            raise ValueError(f"{title} gives different columns for different inner folds")
        return part

    return encode.for_each(table, labels)


def _learn(
    model: Any, known: Inputs, target: pd.Series, inputs: Inputs, labels: Labels, prefix: str | None
) -> pd.DataFrame:
    if labels.classes is not None:
        target = target.astype(np.int64)
    prefix = prefix or type(model).__name__.lower()
    names = [f"{prefix}_{suffix}" for suffix in labels.output_names]
    if is_classifier(model):
        if labels.classes is None and not target.isin([0, 1]).all():
            raise ValueError(f"{type(model).__name__} needs classes, but the target is numeric")
        values = _class_scores(model, known, target.astype(np.int64), inputs, len(names))
    elif not is_regressor(model):
        return _transformed(model.fit(known, target), inputs, prefix)
    elif len(names) > 1:
        raise ValueError(
            f"{type(model).__name__} needs a numeric target, but the labels are classes"
        )
    else:
        values = _in_blocks(model.fit(known, target).predict, inputs)
    return block_frame(values, names, inputs.index)


def _class_scores(
    model: Any, known: Inputs, target: pd.Series, inputs: Inputs, outputs: int
) -> np.ndarray:
    """A column for each class, whether or not these rows hold it; of two, only the second."""
    scores = np.zeros((len(inputs), max(outputs, 2)), np.float32)
    if target.nunique() == 1:  # as the earliest labels may well be
        scores[:, target.iloc[0]] = 1
    elif hasattr(model.fit(known, target), "predict_proba"):
        scores[:, model.classes_] = _in_blocks(model.predict_proba, inputs)
    else:
        predicted = _in_blocks(model.predict, inputs).astype(np.int64)
        np.put_along_axis(scores, predicted, 1, axis=1)
    return scores[:, -outputs:]


def _build(transformer: Any, params: Mapping[str, Any] | None) -> Any:
    """A new, unfitted estimator, with a seed wherever it has none."""
    if isinstance(transformer, str):
        try:
            transformer = pkgutil.resolve_name(transformer)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"cannot import the transformer {transformer!r}: {error}") from error
    if not hasattr(transformer, "fit") or not hasattr(transformer, "get_params"):
        raise ValueError(f"{transformer!r} is not a scikit-learn estimator")
    if not isinstance(params or {}, Mapping):
        raise ValueError("params must map names to values, such as {n_components: 2}")
    # YAML has no tuples, and scikit-learn insists on them for ranges.
    params = {
        key: tuple(value) if key.endswith("_range") and isinstance(value, list) else value
        for key, value in (params or {}).items()
    }
    if isinstance(transformer, type):
        try:
            model = clone(transformer(**params))
        except TypeError as error:
            raise ValueError(f"in the params of {transformer.__name__}: {error}") from error
    else:
        model = clone(transformer).set_params(**params)
    settings = model.get_params()
    unseeded = [key for key in settings if key.endswith("random_state") and settings[key] is None]
    return model.set_params(**dict.fromkeys(unseeded, 0))


def _inputs(table: pd.DataFrame, columns: Columns, model: Any) -> Inputs:
    chosen = number_columns(table, None) if columns is None else table[existing(table, columns)]
    first = model.steps[0][1] if hasattr(model, "steps") else model
    if (tags := get_tags(first).input_tags).two_d_array:
        return chosen
    if chosen.shape[1] != 1:
        raise ValueError(f"{type(first).__name__} takes one column, not {chosen.shape[1]}")
    column = chosen.iloc[:, 0]
    return column.astype("str").fillna("") if tags.string else column


def _transformed(model: Any, inputs: Inputs, prefix: str | None) -> pd.DataFrame:
    values = _in_blocks(model.transform, inputs)
    own = type(model).__name__.lower()
    try:
        names = [str(name).removeprefix(own) for name in model.get_feature_names_out()]
    except AttributeError:  # It, or a step of its pipeline, does not name its outputs.
        names = list(map(str, range(values.shape[1])))
    return block_frame(values, (f"{prefix or own}_{name}" for name in names), inputs.index)


def _in_blocks(method: Callable[[Inputs], Any], inputs: Inputs) -> np.ndarray:
    """The last block is padded, so that rows appended later change no row's rounding."""
    result = np.empty((0, 0), np.float32)
    for start in range(0, len(inputs), _BLOCK_ROWS):
        rows = np.minimum(np.arange(start, start + _BLOCK_ROWS), len(inputs) - 1)
        output = method(inputs.iloc[rows].reset_index(drop=True))
        if not start:
            width = int(np.prod(np.shape(output)[1:]))
            check_size("the transformer's output", len(inputs), width, "ask for fewer outputs")
            result = np.empty((len(inputs), width), np.float32)
        left = len(inputs) - start
        kept = output.tocsr()[:left].toarray() if issparse(output) else np.asarray(output)[:left]
        result[start : start + _BLOCK_ROWS] = kept.reshape(len(kept), -1)
    return result
