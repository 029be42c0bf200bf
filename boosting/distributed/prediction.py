"""Predictions that stay in the partitions of their rows."""

from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from boosting.distributed.partitions import check_table
from boosting.model.model import Model


def predict_distributed(
    model: Model,
    X: Any,
    *,
    output_margin: bool = False,
    iteration_range: tuple[int, int] | None = None,
) -> Any:
    """Predict lazily, in the partitions of the rows.

    Args:
        model: A trained model.
        X: A Dask array or data frame.
        output_margin, iteration_range: As in `Model.predict`.

    Returns:
        A Dask array for an array. For a frame, a series, or a frame with a column for each class.
    """
    check_table(X)
    predict = partial(_predict, output_margin=output_margin, iteration_range=iteration_range)
    shared = dask.delayed(model, traverse=False)
    # Predicting no rows checks the columns at once, and tells the result's type.
    if hasattr(X, "map_partitions"):
        empty = pd.DataFrame(columns=X.columns, dtype=float)
        return X.map_partitions(predict, shared, meta=predict(empty, model))
    meta = predict(np.empty((0, X.shape[1])), model)
    X = X.rechunk({1: -1})
    if meta.ndim == 1:
        return X.map_blocks(predict, shared, drop_axis=1, meta=meta)
    return X.map_blocks(predict, shared, chunks=(X.chunks[0], meta.shape[1:]), meta=meta)


def _predict(X: Any, model: Model, **options: Any) -> Any:
    values = model.predict(X, **options)
    if not isinstance(X, pd.DataFrame):
        return values
    if values.ndim == 1:
        return pd.Series(values, X.index, name="prediction")
    return pd.DataFrame(values, X.index)
