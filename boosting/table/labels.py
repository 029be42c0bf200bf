"""What is known of each row besides its features, checked and converted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boosting.arrays import Array


@dataclass(frozen=True)
class Labels:
    """What is known of each row besides its features."""

    y: Array
    weight: Array | None = None
    qid: Array | None = None  # Each row's query, numbered from 0.
    base_margin: Array | None = None  # (row,) or (row, output)

    def take(self, rows: Array | slice) -> "Labels":
        y, *others = (None if part is None else part[rows] for part in vars(self).values())
        return Labels(np.asarray(y), *others)


def read_labels(
    rows: int,
    y: Any,
    weight: Any = None,
    group: Any = None,
    qid: Any = None,
    base_margin: Any = None,
) -> Labels:
    """Check and convert. Queries come as an id a row (`qid`) or as sizes of runs (`group`)."""
    labels = finite_numbers(y, "y", rows)
    queries = _queries(rows, group, qid)
    if weight is not None:
        if queries is not None and np.size(weight) == queries.max() + 1:
            weight = np.ravel(weight)[queries]
        weight = finite_numbers(weight, "weight", rows)
        if (weight < 0).any():
            raise ValueError(f"weight is negative in row {weight.argmin()}")
        if not weight.any():
            raise ValueError("All weights are zero")
    if base_margin is not None:
        base_margin = finite_numbers(base_margin, "base_margin", rows, wide=True)
    return Labels(labels, weight, queries, base_margin)


def finite_numbers(values: Any, name: str, rows: int, wide: bool = False) -> Array:
    """float64, one for each row; with `wide`, also several."""
    try:
        if np.ma.is_masked(values):
            raise TypeError("some are masked")
        given = np.asarray(values)
        if given.dtype.kind in "cmM":
            raise TypeError(f"its type is {given.dtype}")
        numbers = given.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, none of them missing: {error}") from None
    if numbers.shape == (rows, 1):
        numbers = numbers[:, 0]
    if numbers.shape[:1] != (rows,) or numbers.ndim > 1 + wide:
        raise ValueError(f"{name} has shape {numbers.shape}, but X has {rows} rows")
    if not (finite := np.isfinite(numbers)).all():
        raise ValueError(f"{name} is NaN or infinite in row {np.argwhere(~finite)[0, 0]}")
    return numbers


def _queries(rows: int, group: Any, qid: Any) -> Array | None:
    if group is not None:
        sizes = np.asarray(group)
        if qid is not None:
            raise ValueError("Give either group or qid, not both")
        if sizes.ndim != 1 or (sizes < 1).any() or (sizes % 1).any() or sizes.sum() != rows:
            raise ValueError(f"group must hold query sizes that add up to {rows}; for ids, use qid")
        return np.repeat(np.arange(len(sizes)), sizes.astype(np.int64))
    if qid is None:
        return None
    ids = np.asarray(qid)
    if ids.shape != (rows,) or (ids != ids).any():
        raise ValueError(f"qid must name a query for each of the {rows} rows of X")
    _, first, codes = np.unique(ids, return_index=True, return_inverse=True)
    return np.asarray(first.argsort().argsort()[codes])  # In order of first appearance.
