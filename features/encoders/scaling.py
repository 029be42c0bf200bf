"""Rescalings of number columns, in which rows are compared or decomposed."""

from typing import Literal, get_args

import numpy as np
import pandas as pd

from features._core.arguments import Columns, floats, number_columns, one_of

Space = Literal["raw", "log", "sqrt", "standard", "tfidf"]


def matrix_for(table: pd.DataFrame, columns: Columns, space: str) -> tuple[np.ndarray, list[str]]:
    """The values and names of columns, once they are known to suit `space`."""
    one_of("space", space, get_args(Space))
    numbers = number_columns(table, columns)
    values = floats(numbers)
    if (infinite := np.isinf(values).any(axis=0)).any():
        raise ValueError(f"column {numbers.columns[infinite.argmax()]!r} holds an infinite value")
    if space == "tfidf" and (negative := (values < 0).any(axis=0)).any():
        name = numbers.columns[negative.argmax()]
        raise ValueError(f"TF-IDF needs counts, but column {name!r} holds a negative value")
    return values, list(numbers.columns)


def rescale(values: np.ndarray, space: str, fit: np.ndarray) -> np.ndarray:
    """A missing value becomes the mean of the `fit` rows, or a count of 0 under TF-IDF."""
    if space == "tfidf":
        counts = np.nan_to_num(values)
        learnt = counts[fit]
        counts *= inverse_frequency((learnt > 0).sum(axis=0), len(learnt))
        return unit_rows(counts)
    if space == "log":
        values = signed_log(values)
    elif space == "sqrt":
        values = np.copysign(np.sqrt(np.abs(values)), values)
    if space != "standard" and not np.isnan(values).any():
        return values
    learnt = values[fit]
    present = np.maximum((~np.isnan(learnt)).sum(axis=0), 1)
    mean = np.nansum(learnt, axis=0) / present
    values = np.where(np.isnan(values), mean, values)
    if space == "standard":
        deviation = np.sqrt(np.nansum((learnt - mean) ** 2, axis=0) / present)
        varies = np.fmax.reduce(learnt) > np.fmin.reduce(learnt)
        values -= mean
        values /= np.where(varies, deviation, 1)
    return values


def signed_log(values: np.ndarray) -> np.ndarray:
    result = np.abs(values)
    return np.asarray(np.copysign(np.log1p(result, out=result), values, out=result))


def inverse_frequency(rows_with: np.ndarray, rows: int) -> np.ndarray:
    return np.asarray(np.log((1 + rows) / (1 + rows_with)) + 1)


def unit_rows(values: np.ndarray) -> np.ndarray:
    """Rows of length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.square(values).sum(axis=1, keepdims=True))
    return np.asarray(values / np.where(lengths > 0, lengths, 1))
