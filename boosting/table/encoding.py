"""Users' arrays, data frames and sparse matrices, as one numeric table and a schema.

pandas and SciPy are imported only when the input comes from them, to keep start-up short.
"""

import sys
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, count
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from boosting.arrays import Array
from boosting.table.kinds import MAX_LEVELS, NUMBER, float_type, seconds

Table = Any  # A float32 or float64 matrix, dense or SciPy CSR. Missing is NaN; a level is its code.

MAX_ROWS = 2**31 - 64


class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


TableLike = ArrayLike | _Shaped  # An array, any library's data frame, or a SciPy sparse matrix.


@dataclass(frozen=True)
class Schema:
    """The columns that a model was trained on."""

    names: tuple[str, ...] | None  # None if they came from an array, and match by position.
    kinds: tuple[str, ...]
    levels: dict[int, list[Any]]  # For each categorical column, what its codes stand for.
    missing: float | None = None  # A number that stands for a missing one, as NaN always does.

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def codes(self) -> dict[int, dict[Any, int]]:
        return {n: dict(zip(each, count())) for n, each in self.levels.items()}

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return self.names or tuple(f"f{column}" for column in range(len(self)))

    @property
    def level_counts(self) -> Array:
        """Per column; -1 for one that is not categorical."""
        counts = np.full(len(self), -1, np.int64)
        counts[list(self.levels)] = [len(levels) for levels in self.levels.values()]
        return counts

    def joined(self, other: "Schema") -> "Schema":
        named = self.names is not None and other.names is not None
        names = _distinct([*self.labels, *other.labels]) if named else None
        moved = {len(self) + column: levels for column, levels in other.levels.items()}
        return Schema(names, self.kinds + other.kinds, self.levels | moved, self.missing)

    def extended(self, X: Any) -> "Schema":
        """With the new levels that `X` brings. The old ones keep their codes."""
        if not self.levels or not is_frame(X):
            return self
        from boosting.table.frames import levels_of

        frame = self.select(X)
        return self.with_levels(
            {column: levels_of(frame.iloc[:, column]) for column in self.levels}
        )

    def with_levels(self, found: dict[int, list[Any]]) -> "Schema":
        levels = {
            column: list(dict.fromkeys(known + found.get(column, [])))[:MAX_LEVELS]
            for column, known in self.levels.items()
        }
        return replace(self, levels=levels)

    def pooled(self, table: Table, least: int) -> tuple["Schema", Table]:
        """With missing values as the level None, and levels of under `least` rows as unseen ones.
        Trees then learn from the rare levels what to make of a new one."""
        if not least or not self.levels:
            return self, table
        table, levels = table.copy(order="F"), {}
        for column, known in self.levels.items():
            codes = np.nan_to_num(table[:, column], nan=len(known)).astype(np.intp)
            counts = np.bincount(codes, minlength=len(known) + 1)
            counts[-1] *= len(known) < MAX_LEVELS  # Or else these may be its rarest levels.
            is_kept = counts >= least
            levels[column] = list(compress([*known, None], is_kept))
            table[:, column] = np.where(is_kept, is_kept.cumsum() - 1, np.nan)[codes]
        return replace(self, levels=levels), table

    def encode(self, X: TableLike) -> Table:
        """`X` with this schema's columns, in its order and with its codes."""
        return self.mark_missing(self._as_numbers(as_pandas(X)))

    def mark_missing(self, table: Table) -> Table:
        if self.missing is None:
            return table
        if not is_sparse(table):
            is_number = np.array(self.kinds) == NUMBER
            return np.where((table == self.missing) & is_number, np.nan, table)
        if self.missing == 0:
            raise ValueError("missing=0 cannot apply to a sparse matrix, whose zeros are zeros")
        table = table.copy()
        table.data[table.data == self.missing] = np.nan
        return table

    def _as_numbers(self, X: Any) -> Table:
        if not is_frame(X) and self.levels and not is_sparse(X):
            import pandas as pd

            X = pd.DataFrame(_two_dimensional(np.asarray(X, dtype=object))).infer_objects()
            self._check_width(X)
            X.columns = list(self.labels)
        if is_frame(X):
            from boosting.table.frames import encode_frame

            return encode_frame(self.select(X), self.kinds, self.codes)
        if self.levels:
            raise ValueError(
                "This model has categorical columns, which a sparse matrix cannot hold"
            )
        table = _numeric(X)
        self._check_width(table)
        return table

    def select(self, frame: Any) -> Any:
        if self.names is None:
            self._check_width(frame)
            return frame
        given = column_names(frame)
        if given == self.names:
            return frame
        places = {name: place for place, name in enumerate(given)}
        if absent := [name for name in self.names if name not in places]:
            raise ValueError(f"X lacks columns that the model was trained on: {absent[:10]}")
        return frame.iloc[:, [places[name] for name in self.names]]

    def _check_width(self, table: Table) -> None:
        if table.shape[1] != len(self):
            raise ValueError(f"X has {table.shape[1]} columns, but the model has {len(self)}")


def read_table(
    X: Any, schema: Schema | None = None, missing: float | None = None
) -> tuple[Schema, Table]:
    """Encode rows to train or validate on. Without a schema, learn one from them."""
    X = as_pandas(X)
    if schema is not None:
        table = schema.encode(X)
    elif is_frame(X):
        from boosting.table.frames import learn_frame

        names = column_names(X)
        kinds, levels, table = learn_frame(X)
        schema = Schema(names, kinds, levels, missing)
        table = schema.mark_missing(table)
    else:
        table = _numeric(X)
        schema = Schema(None, (NUMBER,) * table.shape[1], {}, missing)
        table = schema.mark_missing(table)
    rows, columns = table.shape
    if not rows or not columns:
        raise ValueError(f"X is empty: it has {rows} rows and {columns} columns")
    if rows > MAX_ROWS:
        raise ValueError(f"X has {rows:,} rows; the limit is {MAX_ROWS:,}")
    return schema, table


def as_pandas(X: Any) -> Any:
    """Another library's data frame as one of pandas, so that its columns match by name."""
    return X.to_pandas() if hasattr(type(X), "to_pandas") else X


def is_frame(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(X))


def take_rows(X: Any, rows: Array) -> Any:
    if is_frame(X := as_pandas(X)):
        return X.iloc[rows]
    return (X.tocsr() if is_sparse(X) else np.asanyarray(X))[rows]


def side_by_side(*tables: Table) -> Table:
    if len(tables) == 1:
        return tables[0]
    if any(map(is_sparse, tables)):
        from scipy import sparse

        return sparse.hstack(list(map(sparse.csr_array, tables)), format="csr")
    return np.hstack(tables)


def strided(table: Array) -> tuple[Array, int, int]:
    """(first element, row step, column step): one kernel signature for every memory layout."""
    first = np.lib.stride_tricks.as_strided(table, (1,), (table.itemsize,), writeable=False)
    return first, table.strides[0] // table.itemsize, table.strides[1] // table.itemsize


def _numeric(X: Any) -> Table:
    if not is_sparse(X):
        X = np.ma.filled(X.astype(np.float64), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
    X = _two_dimensional(X)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if is_sparse(X):
        X = X.tocsr().astype(float_type(X.dtype), copy=False)
        X.check_format(full_check=True)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X
    if X.dtype.kind in "mM":
        return seconds(X)
    try:
        return np.require(X, float_type(X.dtype), "A")
    except ValueError as error:
        raise ValueError(f"X is not numeric ({error}); pass text in a pandas DataFrame") from None


def _two_dimensional(X: Any) -> Any:
    if X.ndim == 0:
        raise ValueError(
            f"X must be an array, a data frame or a sparse matrix, not {X.item()!r:.60}"
        )
    if X.ndim != 2:
        raise ValueError(
            f"X must have rows and columns, but its shape is {X.shape}. "
            "Reshape your data with X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row"
        )
    return X


def column_names(frame: Any) -> tuple[str, ...]:
    return _distinct([str(name) for name in frame.columns.tolist()])


def _distinct(names: list[str]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        repeated = [name for name, times in Counter(names).items() if times > 1]
        raise ValueError(f"Column names must differ, but these repeat: {repeated[:10]}")
    return tuple(names)
