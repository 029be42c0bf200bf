"""Tables that are binned once for many cross-validations, and joined without binning again."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.data.dataset import Features, JoinedFeatures
from boosting.params import Params
from boosting.table.encoding import Schema, Table, TableLike, read_table


class Bins:
    """A table that keeps its bins. `cv` takes one for `X`, and for each of `fold_columns`.

    It is binned when first used, and again only for another `max_bin`, `missing` or set of
    weighted rows. The table must not change afterwards.

    Args:
        X: An array, a data frame or a sparse matrix.
    """

    def __init__(self, X: TableLike) -> None:
        self._blocks = [_Block(X)]

    @staticmethod
    def join(parts: Iterable["Bins"]) -> "Bins":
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
        return int(self._blocks[0].read(params.missing)[1].shape[0])


class _Block:
    def __init__(self, X: TableLike) -> None:
        self._given = X
        self._tables: dict[float | None, tuple[Schema, Table]] = {}
        self._binned: dict[tuple[Any, ...], Features] = {}

    def read(self, missing: float | None) -> tuple[Schema, Table]:
        if missing not in self._tables:
            self._tables[missing] = read_table(self._given, missing=missing)
        return self._tables[missing]

    def features(self, params: Params, cut_rows: Array | None) -> Features:
        rows = None if cut_rows is None else np.packbits(cut_rows).tobytes()
        if (key := (params.max_bin, params.missing, rows)) not in self._binned:
            self._binned[key] = Features(*self.read(params.missing), params, cut_rows)
        return self._binned[key]
