"""Tables to train or validate on: binned once, when first needed, and joined as they are."""

from __future__ import annotations  # Keeps the signatures short in `help`.

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.data.binned_columns import BinnedColumns, bin_columns, join_columns
from boosting.data.binned_rows import (
    BinnedRows,
    HistogramLayout,
    arrange_rows,
    plan_layout,
    useful_bundles,
)
from boosting.data.binning import Cuts, find_cuts
from boosting.params import Params
from boosting.table.derived import Derived
from boosting.table.encoding import Schema, Table, TableLike, is_frame, read_table, side_by_side
from boosting.threads import thread_count

_KEPT_BYTES = 2**26  # The encoded copy of a larger frame is let go once it is binned.


class Features:
    """A table whose binned forms are made once, however many fits share it."""

    derived = Derived()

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
    def given(self) -> Features:
        """Without the `derived` columns."""
        return self

    @property
    def blocks(self) -> list[Table]:
        """`table` as it is held, in pieces side by side."""
        return [self.table]

    def take(self, rows: Array | slice) -> Table:
        return self.table[rows]

    @cached_property
    def cuts(self) -> Cuts:
        levels, max_bin = self.schema.level_counts, self.params.max_bin
        return find_cuts(self.table, levels, max_bin, self.threads, self._cut_rows)

    @cached_property
    def columns(self) -> BinnedColumns:
        return bin_columns(self.table, self.cuts, self.threads)

    @cached_property
    def by_rows(self) -> tuple[HistogramLayout, BinnedRows]:
        bundles = useful_bundles(self.columns, self.cuts, self.params.max_depth)
        layout = plan_layout(self.columns, self.cuts, self.directions, bundles)
        return layout, arrange_rows(self.columns, layout, self.threads, bundles)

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

    def with_cuts(self, cuts: Cuts) -> Features:
        """The same table under other cuts."""
        other = Features(self.schema, self.table, self.params)
        other.cuts = cuts
        return other


class _FrameFeatures(Features):
    """Of a large frame, which is encoded again should its values be needed after binning."""

    def __init__(self, frame: Any, schema: Schema, table: Table, *others: Any) -> None:
        super().__init__(schema, table, *others)
        self._frame = frame

    @property
    def table(self) -> Table:
        if (table := self._table) is None:
            table = self._table = self.schema.encode(self._frame)
        return table

    def take(self, rows: Array | slice) -> Table:
        table = self._table
        return self.schema.encode(self._frame.iloc[rows]) if table is None else table[rows]

    @cached_property
    def columns(self) -> BinnedColumns:
        columns, self._table = bin_columns(self.table, self.cuts, self.threads), None
        return columns


class JoinedFeatures(Features):
    """Tables side by side, such as a shared block and one fold's own. None is binned again."""

    def __init__(self, parts: Sequence[Features], params: Params) -> None:
        schema = reduce(Schema.joined, (part.schema for part in parts))
        super().__init__(schema, np.empty((0, 0)), params)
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
        return join_columns([part.columns for part in self._parts])


class DerivedFeatures(JoinedFeatures):
    """A table, and then the parts that hold the columns derived from it."""

    def __init__(self, parts: Sequence[Features], derived: Derived, params: Params) -> None:
        super().__init__(parts, params)
        self.derived = derived

    @property
    def given(self) -> Features:
        return self._parts[0]


class Bins:
    """A table that keeps its bins. `cv` takes one for `X`, and for each of `fold_columns`.

    It is binned when first used, and again only for another `max_bin`, `missing`,
    `min_category_count` or set of weighted rows. The table must not change afterwards.

    Args:
        X: An array, a data frame or a sparse matrix.
    """

    def __init__(self, X: TableLike) -> None:
        self._blocks = [_Block(X)]

    @staticmethod
    def join(parts: Iterable[Bins]) -> Bins:
        """The columns of these tables side by side. They are not binned again.

        Args:
            parts: Tables of the same rows.
        """
        joined = Bins(())
        joined._blocks = [block for part in parts for block in part._blocks]
        if not joined._blocks:
            raise ValueError("There are no tables to join")
        return joined

    def features(self, params: Params, cut_rows: Array | None = None) -> Features:
        """Only `cut_rows`, if given, have a say in where bins are cut.

        :meta private:
        """
        parts = [block.features(params, cut_rows) for block in self._blocks]
        if len(sizes := {part.rows for part in parts}) > 1:
            raise ValueError(f"Joined tables must have one number of rows, not {sorted(sizes)}")
        return JoinedFeatures(parts, params)

    def rows(self, params: Params) -> int:
        """:meta private:"""
        return self._blocks[0].rows(params.missing)


class _Block:
    def __init__(self, X: TableLike) -> None:
        self._given = X
        self._tables: dict[float | None, tuple[Schema, Table]] = {}
        self._binned: dict[tuple[Any, ...], Features] = {}

    def rows(self, missing: float | None) -> int:
        known = [each.rows for each in self._binned.values()]
        return known[0] if known else int(self._read(missing)[1].shape[0])

    def features(self, params: Params, cut_rows: Array | None) -> Features:
        rows = None if cut_rows is None else np.packbits(cut_rows).tobytes()
        if (
            key := (params.max_bin, params.missing, params.min_category_count, rows)
        ) not in self._binned:
            schema, table = Schema.pooled(*self._read(params.missing), params.min_category_count)
            if is_frame(self._given) and table.nbytes > _KEPT_BYTES:
                del self._tables[params.missing]
                self._binned[key] = _FrameFeatures(self._given, schema, table, params, cut_rows)
            else:
                self._binned[key] = Features(schema, table, params, cut_rows)
        return self._binned[key]

    def _read(self, missing: float | None) -> tuple[Schema, Table]:
        if missing not in self._tables:
            self._tables[missing] = read_table(self._given, missing=missing)
        return self._tables[missing]
