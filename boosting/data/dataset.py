"""Rows to train or validate on: features, binned when first needed, and checked labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.data.binned_columns import BinnedColumns, bin_columns
from boosting.data.binned_rows import BinnedRows, HistogramLayout, arrange_rows, plan_layout
from boosting.data.binning import Cuts, find_cuts
from boosting.params import Params
from boosting.table.encoding import Schema, Table, side_by_side
from boosting.threads import thread_count


class Features:
    """A table whose binned forms are made once, however many fits share it."""

    def __init__(
        self, schema: Schema, table: Table, params: Params, cut_rows: Array | None = None
    ) -> None:
        """Only `cut_rows`, if given, have a say in where bins are cut."""
        self.schema, self.params, self.rows = schema, params, table.shape[0]
        self.threads = thread_count(params.nthread)
        self._table, self._cut_rows = table, cut_rows

    @property
    def table(self) -> Table:
        return self._table

    @property
    def blocks(self) -> list[Table]:
        """`table` as it is held, in pieces side by side."""
        return [self._table]

    def take(self, rows: Array | slice) -> Table:
        return self.table[rows]

    @cached_property
    def cuts(self) -> Cuts:
        table = self.table if self._cut_rows is None else self.table[self._cut_rows]
        return find_cuts(table, self.schema.level_counts, self.params.max_bin, self.threads)

    @cached_property
    def columns(self) -> BinnedColumns:
        return bin_columns(self.table, self.cuts, self.threads)

    @cached_property
    def by_rows(self) -> tuple[HistogramLayout, BinnedRows]:
        layout = plan_layout(self.columns, self.cuts, self.directions)
        return layout, arrange_rows(self.columns, layout, self.threads)

    @cached_property
    def directions(self) -> Array:
        """Each column's monotone constraint: -1, 0 or 1."""
        given, labels = self.params.monotone_constraints, self.schema.labels
        if isinstance(given, dict):
            if unknown := set(given) - set(labels):
                raise ValueError(f"monotone_constraints names no column of X: {sorted(unknown)}")
            given = tuple(given.get(label, 0) for label in labels)
        if len(given) > len(labels):
            raise ValueError(
                f"monotone_constraints has {len(given)} entries for {len(labels)} columns"
            )
        directions = np.zeros(len(labels))
        directions[: len(given)] = given
        if unordered := [labels[column] for column in self.schema.levels if directions[column]]:
            raise ValueError(f"Categorical columns cannot be monotone: {unordered}")
        return directions

    def keep_only_bins(self) -> None:
        """Let go of the table, which for a frame is a copy, before training takes its memory."""
        self.columns = bin_columns(self.table, self.cuts, self.threads)
        del self._table

    def with_cuts(self, cuts: Cuts) -> "Features":
        """The same table under other cuts."""
        other = Features(self.schema, self.table, self.params)
        other.cuts = cuts
        return other


class JoinedFeatures(Features):
    """Tables side by side, such as a shared block and one fold's own. None is binned again."""

    def __init__(self, parts: Sequence[Features], params: Params) -> None:
        schema = reduce(Schema.joined, (part.schema for part in parts))
        super().__init__(schema, parts[0].take(slice(0)), params)
        self._parts, self.rows = parts, parts[0].rows

    @cached_property
    def table(self) -> Table:
        return side_by_side(*(part.table for part in self._parts))

    @property
    def blocks(self) -> list[Table]:
        return [block for part in self._parts for block in part.blocks]

    def take(self, rows: Array | slice) -> Table:
        return side_by_side(*(part.take(rows) for part in self._parts))

    @cached_property
    def cuts(self) -> Cuts:
        return reduce(Cuts.joined, (part.cuts for part in self._parts))

    @cached_property
    def columns(self) -> BinnedColumns:
        return reduce(BinnedColumns.joined, (part.columns for part in self._parts))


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
