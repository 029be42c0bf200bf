"""The columns as linear leaves see them: without outliers, and at a size that cannot overflow."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.data.binning import sample_rows
from boosting.data.dataset import Features
from boosting.table.encoding import is_sparse, strided

INPUT = np.dtype(
    [
        ("unit", np.float64),  # A power of two that brings it near 1; 0 if it takes no slope.
        ("low", np.float64),  # Once multiplied by that, values are clipped to this range.
        ("high", np.float64),
    ]
)

_TAIL = 0.02  # The share of the rows at each end that cannot widen the range ...
_REACH = 0.25  # ... by more than this part of the others' span.
_WIDEST = 2.0**900  # With a span beyond this or its inverse, a slope might not fit a float.


class LeafInputs(NamedTuple):
    columns: Array  # INPUT
    table: Array  # Its first byte, so that one kernel serves both precisions.
    is_float32: bool
    row_step: int
    column_step: int
    rows: int


def leaf_inputs(features: Features, training: Array, weight: Array | None) -> LeafInputs:
    """Only the `training` rows have a say in the ranges."""
    if is_sparse(table := features.table):
        raise ValueError("linear_tree needs a dense table, not a sparse matrix")
    rows = np.flatnonzero(training)
    rows = rows[sample_rows(len(rows))]
    weights = np.ones(len(rows)) if weight is None else weight[rows]
    columns = np.zeros(len(features.schema), INPUT)
    for column in np.flatnonzero(features.schema.level_counts < 0):
        columns[column] = _measure(table[rows, column].astype(np.float64), weights)
    first, row_step, column_step = strided(table)
    return LeafInputs(
        columns, first.view(np.uint8), table.itemsize == 4, row_step, column_step, len(table)
    )


@np.errstate(over="ignore")
def _measure(values: Array, weights: Array) -> tuple[float, float, float]:
    order = np.flatnonzero(np.isfinite(values))
    order = order[values[order].argsort(kind="stable")]
    if not len(order):
        return 0, 0, 0
    values, below = values[order], weights[order].cumsum()
    low, high = values[below.searchsorted([_TAIL * below[-1], (1 - _TAIL) * below[-1]])]
    if not 1 / _WIDEST < (span := high - low) < _WIDEST:
        return 0, 0, 0
    unit = np.ldexp(1.0, -np.frexp(span)[1])
    return unit, (low - _REACH * span) * unit, (high + _REACH * span) * unit
