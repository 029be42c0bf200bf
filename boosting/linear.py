"""A trained linear model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, offsets
from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import pointer, stack_array
from boosting.table.encoding import Table, is_sparse, strided
from boosting.threads import for_ranges

INFINITE = "gblinear needs finite values, but X holds an infinity; use NaN for a missing value"

_BLOCK_ROWS = 64
_TASK_STEPS = 2**22


class Linear(NamedTuple):
    """Weights on the raw scale of the design columns. A missing value adds nothing.

    A numeric feature is one design column. A categorical one has an indicator for each level, in
    code order; a lone level is followed by a spare column, so that a width of 1 means a number.
    """

    weights: Array  # float64 (design column, output)
    bias: Array  # (output,)
    column_starts: Array  # int64: each feature's first design column, then their number.
    means: Array  # Of each design column over the training rows, with missing values as 0.

    def add_to(self, margins: Array, table: Table, threads: int) -> None:
        """Add the model's outputs to `margins`, shaped (output, at least the table's rows)."""
        rows = table.shape[0]

        def add(start: int, stop: int) -> None:
            if not _add_dense(self, *strided(table[start:stop]), start, stop, margins):
                raise ValueError(INFINITE)

        if is_sparse(table):
            margins[:, :rows] += (without_missing(table) @ self.weights + self.bias).T
        else:
            for_ranges(add, rows, max(_BLOCK_ROWS, _TASK_STEPS // (self.weights.size + 1)), threads)

    def contributions(self, table: Table) -> Array:
        """(row, output, feature + 1): how far each term is from its training mean, then the bias.

        The bias takes in those means, so that a row's contributions add up to its output.
        """
        values = table.toarray() if is_sparse(table) else table
        if np.isinf(values).any():
            raise ValueError(INFINITE)
        starts = self.column_starts
        result = np.zeros((len(values), len(self.bias), len(starts)))
        for feature, column in enumerate(values.T):
            own, terms = slice(starts[feature], starts[feature + 1]), result[:, :, feature]
            weights = self.weights[own]
            if len(weights) == 1:
                terms += np.nan_to_num(column)[:, None] * weights
            else:
                known = column < len(weights)
                terms[known] = weights[column[known].astype(np.intp)]
            terms -= self.means[own] @ weights
        result[:, :, -1] = self.bias + self.means @ self.weights
        return result

    def weights_at(self, column_starts: Array) -> Array:
        """The weights among the design columns of a table with more levels, which get zeros."""
        shifts = np.repeat((column_starts - self.column_starts)[:-1], np.diff(self.column_starts))
        weights = np.zeros((column_starts[-1], len(self.bias)))
        weights[np.arange(len(shifts)) + shifts] = self.weights
        return weights

    @staticmethod
    def join(parts: Sequence["Linear"]) -> "Linear":
        """The sum of the parts, with the levels and the means of the last."""
        last = parts[-1]
        return last._replace(
            weights=np.sum([part.weights_at(last.column_starts) for part in parts], axis=0),
            bias=np.sum([part.bias for part in parts], axis=0),
        )


def design_starts(level_counts: Array) -> Array:
    """`Linear.column_starts`, from `Schema.level_counts`."""
    return offsets(np.select([level_counts < 0, level_counts == 1], [1, 2], level_counts))


def without_missing(table: Table) -> Table:
    """A sparse table with zeros in place of NaN."""
    if np.isfinite(table.data).all():
        return table
    if np.isinf(table.data).any():
        raise ValueError(INFINITE)
    return type(table)((np.nan_to_num(table.data), table.indices, table.indptr), table.shape)


@kernel
def _add_dense(
    model: Linear,
    table: Array,
    row_step: int,
    column_step: int,
    start: int,
    stop: int,
    margins: Array,
) -> bool:
    """False if the table holds an infinity."""
    block, outputs, finite = stack_array(np.float64, _BLOCK_ROWS), len(model.bias), True
    for first in range(start, stop, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, stop - first)
        for feature in range(len(model.column_starts) - 1):
            column = model.column_starts[feature]
            width = model.column_starts[feature + 1] - column
            values = pointer(table, (first - start) * row_step + feature * column_step)
            for row in range(size):
                block[row] = values[row * row_step]
            for output in range(outputs):
                sums = margins[output, first:]
                if width == 1:
                    weight = model.weights[column, output]
                    for row in range(size):
                        value = block[row]
                        finite &= abs(value) != np.inf
                        sums[row] += weight * (value if value == value else 0.0)
                else:
                    for row in range(size):
                        if 0 <= block[row] < width:
                            sums[row] += model.weights[column + int(block[row]), output]
        for output in range(outputs):
            for row in range(first, first + size):
                margins[output, row] += model.bias[output]
    return finite
