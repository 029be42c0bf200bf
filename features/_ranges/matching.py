"""The keys of a table and of a source, numbered alike."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from features._core.columns import column_of, fits_floats, read_only
from features._core.compiler import kernel
from features._core.keys import key_pairs
from features._core.threads import in_chunks
from features.source import Source

By = str | Sequence[str] | Mapping[str, str] | None  # A mapping is {table's column: source's}.


class Keys(NamedTuple):
    """Codes below `size`. The last is for the table's missing keys, and no source row has it."""

    table: np.ndarray
    source: np.ndarray  # -1 for a row that matches nothing
    size: int

    @classmethod
    def of_parents(cls, parents: np.ndarray, count: int) -> "Keys":
        """For source rows that each belong to one of `count` rows."""
        return cls(np.arange(count, dtype=np.int32), parents.astype(np.int32), count + 1)


def match_keys(table: pd.DataFrame, source: Source, by: By) -> Keys:
    keys = None
    for ours, theirs in key_pairs(by).items():
        left = column_of(table, ours, "the table")
        right = column_of(source.table, theirs, source.name)
        kinds = _kind(left), _kind(right)
        if kinds[0] != kinds[1] and left.notna().any() and right.notna().any():
            raise ValueError(
                f"the key {ours!r} holds {kinds[0]}, but {theirs!r} of {source.name} holds "
                f"{kinds[1]}; convert one of them"
            )
        own = _match(left, left if table is source.table and ours == theirs else right)
        keys = own if keys is None else _both(keys, own)
    return keys or Keys(np.zeros(len(table), np.int32), np.zeros(len(source.table), np.int32), 2)


def crossed_keys(keys: Keys, left: pd.Series, right: pd.Series) -> Keys:
    """With a further key, whose values in the table and in the source these are."""
    return _both(keys, _match(left, right))


def _kind(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _kind(pd.Series(column.cat.categories))
    if column.dtype == object:
        column = column.dropna().infer_objects()
    if column.dtype.kind == "M":
        return f"dates {'with' if column.dt.tz else 'without'} a time zone"
    if column.dtype.kind in "biuf":
        return "numbers"
    if isinstance(column.dtype, pd.StringDtype) or column.dtype.kind == "U":
        return "text"
    return f"{pd.api.types.infer_dtype(column)} objects"


def _match(left: pd.Series, right: pd.Series) -> Keys:
    codes, levels = _factorize(left)
    found = codes if right is left else _positions(levels, right)
    if codes.min(initial=0) < 0:
        codes = np.where(codes < 0, np.int32(len(levels)), codes)
    return Keys(codes, found, len(levels) + 1)


def _both(first: Keys, second: Keys) -> Keys:
    """The pairs that the table lacks match nothing, and that covers those with a missing half."""
    table = first.table.astype(np.int64) * second.size + second.table
    source = first.source.astype(np.int64) * second.size + second.source
    source[(first.source < 0) | (second.source < 0)] = -1
    return _match(pd.Series(table, copy=False), pd.Series(source, copy=False))


def _factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    if _is_whole(column.dtype) and len(column):
        lowest, highest = int(column.min()), int(column.max())
        if highest - lowest < min(len(column), 2**31 - 2) and highest < 2**63 - 1:
            codes = np.empty(len(column), np.int32)
            np.subtract(column.to_numpy(np.int64), lowest, out=codes, casting="unsafe")
            return codes, pd.RangeIndex(lowest, highest + 1)
    codes, levels = pd.factorize(column)
    if isinstance(levels, pd.CategoricalIndex):
        levels = levels.astype(levels.categories.dtype)
    return codes.astype(np.int32), levels


def _positions(levels: pd.Index, column: pd.Series) -> np.ndarray:
    """Where each value lies among `levels`, or -1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        found = _positions(levels, pd.Series(column.cat.categories))
        return np.append(found, np.int32(-1))[column.cat.codes.to_numpy()]
    found = np.full(len(column), -1, np.int32)
    if not len(levels):
        return found
    if _is_whole(levels.dtype) and _is_whole(column.dtype):
        lowest, highest = int(levels.min()), int(levels.max())
        if highest - lowest < 4 * len(levels) + len(column):  # A plain array beats hashing.
            slots = np.full(highest - lowest + 1, -1, np.int32)
            slots[levels.to_numpy(np.int64) - lowest] = np.arange(len(levels))
            values = read_only(column.to_numpy(np.int64))
            in_chunks(lambda rows: _look_up(slots, lowest, values[rows], found[rows]), len(found))
            return found
    if isinstance(levels.dtype, pd.StringDtype) and isinstance(column.dtype, pd.StringDtype):
        known, texts = pa.array(levels, pa.large_string()), pa.array(column, pa.large_string())

        def find(rows: slice) -> None:
            found[rows] = pc.index_in(texts[rows], known).fill_null(-1).to_numpy()

        in_chunks(find, len(found))
        return found
    kinds = {levels.dtype.kind, column.dtype.kind}
    if kinds == {"i", "f"} and fits_floats(levels) and fits_floats(column):
        levels, column = levels.astype(np.float64), column.astype(np.float64)
    if levels.dtype.kind != column.dtype.kind:
        # As Python objects, True is 1, and an integer beyond 2**53 equals no float near it.
        codes, own = pd.factorize(column)
        position = {level: number for number, level in enumerate(levels.tolist())}
        return np.array([*(position.get(level, -1) for level in own.tolist()), -1], np.int32)[codes]
    return np.asarray(levels.get_indexer(column), np.int32)


def _is_whole(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iu" and dtype != np.uint64


@kernel
def _look_up(slots: np.ndarray, lowest: int, values: np.ndarray, found: np.ndarray) -> None:
    highest = lowest + (len(slots) - 1)
    for row in range(len(values)):
        if lowest <= values[row] <= highest:
            found[row] = slots[values[row] - lowest]
