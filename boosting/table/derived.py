"""Columns that a model derives from those that it is given. `training/derivation.py` fits them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.table.encoding import Schema, Table, is_sparse, side_by_side
from boosting.table.kinds import NUMBER

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_BLOCK_ROWS = 2**16
_MOST_DEVIATIONS = 4.0  # So that an outlier cannot tilt a linear score.


def dense_columns(table: Table, columns: Array) -> Array:
    """As float64, shaped (column, row)."""
    chosen = table[:, columns].toarray() if is_sparse(table) else table[:, columns]
    return np.ascontiguousarray(chosen.T, np.float64)


class Arithmetic(NamedTuple):
    """One column, an operation, and another column times a factor."""

    sources: Array
    operation: Array  # Its place in `OPERATIONS`.
    factor: Array

    def compute(self, columns: Array) -> Array:
        """From the sources' values to its own, both shaped (column, row)."""
        operate = [*OPERATIONS.values()][self.operation[0]]
        return np.asarray(operate(columns[:1], self.factor * columns[1:]))

    def labels(self, names: list[str]) -> list[str]:
        scaled = names[1] if self.factor[0] == 1 else f"{self.factor[0]:.3g} * {names[1]}"
        return [f"{names[0]} {[*OPERATIONS][self.operation[0]]} {scaled}"]

    def shares(self) -> Array:
        """How much of each of its columns is owed to each source."""
        return np.full((1, 2), 0.5)


class LinearScores(NamedTuple):
    """Weighted sums of standardised numbers."""

    sources: Array
    centres: Array
    spreads: Array
    weights: Array  # (score, source)

    def standardised(self, columns: Array) -> Array:
        deviations = (columns - self.centres[:, None]) / self.spreads[:, None]
        return np.nan_to_num(deviations.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS), copy=False)

    def compute(self, columns: Array) -> Array:
        # Not a matrix product, whose rounding depends on the machine and its threads.
        scores = np.zeros((len(self.weights), columns.shape[1]))
        for weights, values in zip(self.weights.T, self.standardised(columns), strict=True):
            scores += weights[:, None] * values
        return scores

    def labels(self, names: list[str]) -> list[str]:
        return [f"linear score {number}" for number in range(len(self.weights))]

    def shares(self) -> Array:
        sizes = np.abs(self.weights) + np.finfo(float).tiny
        return np.asarray(sizes / sizes.sum(axis=1, keepdims=True))


class Statistics(NamedTuple):
    """A lookup by the combination of its sources' categories, or of their ranges of numbers."""

    sources: Array
    edges: Array  # For each source: the ascending upper ends of its ranges, the last infinite.
    keys: Array  # The known combinations, ascending.
    values: Array  # (statistic, key). The last statistic is the count, and the last key unknown.

    def keys_of(self, columns: Array) -> Array:
        keys, ends = np.zeros(columns.shape[1], np.int64), np.flatnonzero(self.edges == np.inf) + 1
        for edges, values in zip(np.split(self.edges, ends[:-1]), columns, strict=True):
            keys = keys * (len(edges) + 1) + edges.searchsorted(values)  # NaN sorts after them all.
        return keys

    def compute(self, columns: Array) -> Array:
        places = self.keys.searchsorted(keys := self.keys_of(columns))
        return self.values[:, np.where(self.keys.take(places, mode="clip") == keys, places, -1)]

    def labels(self, names: list[str]) -> list[str]:
        kinds = [*(f"mean label {number}" for number in range(len(self.values) - 1)), "count"]
        return [f"{kind} of {' and '.join(names)}" for kind in kinds]

    def shares(self) -> Array:
        return np.full((len(self.values), len(self.sources)), 1 / len(self.sources))


Formula = Arithmetic | LinearScores | Statistics


@np.errstate(all="ignore")  # A ratio may be infinite or missing, as any number may.
def evaluate(formulas: Sequence[Formula], table: Table) -> Array:
    """Their columns side by side, as float32."""
    sources = np.unique(np.concatenate([each.sources for each in formulas]))
    result = np.empty((sum(len(each.shares()) for each in formulas), table.shape[0]), np.float32)
    for start in range(0, table.shape[0], _BLOCK_ROWS):
        columns = dense_columns(table[(rows := slice(start, start + _BLOCK_ROWS))], sources)
        parts = [each.compute(columns[sources.searchsorted(each.sources)]) for each in formulas]
        np.concatenate(parts, out=result[:, rows])
    return result.T


@dataclass(frozen=True, eq=False)
class Derived:
    """The columns that a model's trees see after those of its schema. There may be none."""

    formulas: tuple[Formula, ...] = ()

    def extend(self, table: Table) -> Table:
        return side_by_side(table, evaluate(self.formulas, table)) if self.formulas else table

    def own_schema(self, given: Schema) -> Schema:
        labels = [
            label
            for each in self.formulas
            for label in each.labels([given.labels[source] for source in each.sources])
        ]
        names = tuple(f"derived {number}: {label}" for number, label in enumerate(labels))
        return Schema(names, (NUMBER,) * len(names), {})

    def whole_schema(self, given: Schema) -> Schema:
        """Of the table that `extend` returns."""
        if not self.formulas:
            return given
        named = Schema(given.labels, given.kinds, given.levels, given.missing)
        return named.joined(self.own_schema(given))

    def credit_sources(self, amounts: Array, width: int) -> Array:
        """Move the amounts of the derived columns, which follow the first `width` along the last
        axis, to their sources. Any further amounts stay at the end."""
        if not self.formulas:
            return amounts
        shares = [(each.sources, share) for each in self.formulas for share in each.shares()]
        kept = np.delete(amounts, np.s_[width : width + len(shares)], axis=-1).astype(float)
        for column, (sources, share) in enumerate(shares, width):
            kept[..., sources] += amounts[..., column, None] * share
        return kept
