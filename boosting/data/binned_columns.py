"""The binned table by columns, which is how splits read it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boosting.arrays import WORD, Array, aligned, offsets, word_count
from boosting.data.binning import BYTE_BINS, Cuts
from boosting.jit.compiler import helper, inline, kernel
from boosting.jit.intrinsics import Pointer, count_bits, pointer, pointer_as, stack_array
from boosting.jit.vectors import load, to_bits
from boosting.table.encoding import Table, is_sparse, strided
from boosting.threads import for_ranges

# How a column is stored: a byte a row, two bytes a row, or an int64 (row << 16 | bin) for each
# stored value of a sparse input.
NARROW, WIDE, SPARSE = range(3)
_SPARSE_SHARE = 1 / 32

COLUMN = np.dtype(
    [
        ("start", np.int64),  # In bytes of `BinnedColumns.data`.
        ("stored", np.int64),  # SPARSE only: how many rows are listed ...
        ("zero_bin", np.int32),  # ... and the bin of all others.
        ("storage", np.int32),
    ],
    align=True,
)

_BLOCK_ROWS = 512
_TASK_CELLS = 2**20
_FAN = 16  # A bin is found by two comparisons with this many cuts at once.


class BinnedColumns(NamedTuple):
    data: Array  # uint8
    info: Array  # COLUMN
    rows: int
    annex: Array = np.empty(0, np.uint8)  # It continues `data`, which may belong to another table.


def join_columns(parts: Sequence[BinnedColumns]) -> BinnedColumns:
    """Side by side. The largest block of memory is not copied, so that folds can share it."""
    if len(parts) == 1:
        return parts[0]
    largest = max(parts, key=lambda part: len(part.data))
    order = [largest, *(part for part in parts if part is not largest)]
    blocks = [block for part in order for block in (part.data, part.annex)][1:]
    annex = np.concatenate(blocks, out=aligned(sum(map(len, blocks)), np.uint8))
    sizes = [len(part.data) + len(part.annex) for part in order]
    firsts = dict(zip(map(id, order), offsets(np.array(sizes)), strict=False))
    info = np.concatenate([part.info for part in parts])
    info["start"] += np.repeat([firsts[id(p)] for p in parts], [len(p.info) for p in parts])
    return BinnedColumns(largest.data, info, largest.rows, annex)


def bin_columns(table: Table, cuts: Cuts, threads: int) -> BinnedColumns:
    rows, count = table.shape
    info = np.zeros(count, COLUMN)
    info["storage"] = np.where(cuts.bin_counts > BYTE_BINS, WIDE, NARROW)
    sizes = (info["storage"] + 1).astype(np.int64) * (word_count(rows) * WORD)
    if is_sparse(table):
        table = table.tocsc()
        info["stored"] = np.diff(table.indptr)
        rare = info["stored"] <= _SPARSE_SHARE * rows
        info["storage"][rare], sizes[rare] = SPARSE, -(-info["stored"][rare] // 8) * WORD
    starts = offsets(sizes)
    info["start"] = starts[:-1]
    columns = BinnedColumns(aligned(int(starts[-1]), np.uint8, zeroed=True), info, rows)
    scratch_size = int(np.diff(cuts.starts).max()) * 2 + 4 * _FAN

    def bin_sparse(start: int, stop: int) -> None:
        stored = slice(table.indptr[start], table.indptr[stop])
        values = table.data[stored].astype(np.float64)
        listed = table.indices[stored].astype(np.int64)
        _bin_sparse(values, listed, start, stop, cuts, np.empty(scratch_size), columns)

    def bin_dense(start: int, stop: int) -> None:
        _bin_dense(*strided(table), start, stop, cuts, np.empty(scratch_size), columns)

    if is_sparse(table):
        for_ranges(bin_sparse, count, max(1, count * _TASK_CELLS // (table.nnz + 1)), threads)
    else:
        for_ranges(bin_dense, rows, -(-_TASK_CELLS // count // _BLOCK_ROWS) * _BLOCK_ROWS, threads)
    return columns


@inline
def column_data(columns: BinnedColumns, feature: int) -> Pointer:
    start = columns.info[feature].start
    if start < len(columns.data):
        return pointer(columns.data, start)
    return pointer(columns.annex, start - len(columns.data))


@helper
def _index_cuts(cuts: Cuts, feature: int, scratch: Array) -> tuple[Pointer, Pointer, int]:
    """A column's cuts in runs of `_FAN`, the last cut of each run, and the number of runs.

    Both are filled up with NaN, which no comparison counts.
    """
    source = pointer(cuts.values, cuts.starts[feature])
    count = cuts.starts[feature + 1] - cuts.starts[feature]
    runs = count // _FAN + 1
    fine, coarse = pointer(scratch, 0), pointer(scratch, runs * _FAN)
    for place in range(runs * _FAN):
        fine[place] = source[place] if place < count else np.nan
    for run in range(runs + _FAN):
        coarse[run] = fine[run * _FAN + _FAN - 1] if run < runs else np.nan
    return fine, coarse, runs


@inline
def _find_bin(value: float, fine: Pointer, coarse: Pointer, runs: int) -> int:
    run = count_bits(to_bits(load(coarse, 0, _FAN) <= value)) if runs > 1 else 0
    for first in range(_FAN, runs, _FAN):
        run += count_bits(to_bits(load(coarse, first, _FAN) <= value))
    below = count_bits(to_bits(load(fine, run * _FAN, _FAN) <= value))
    return run * _FAN + below + (value == value)


@inline
def _write_bin(data: Pointer, storage: int, row: int, found: int) -> None:
    if storage == NARROW:
        data[row] = found
    else:
        pointer_as(data, np.uint16)[row] = found


@kernel
def _bin_dense(
    table: Array,
    row_step: int,
    column_step: int,
    start: int,
    stop: int,
    cuts: Cuts,
    scratch: Array,
    columns: BinnedColumns,
) -> None:
    block = stack_array(np.float64, _BLOCK_ROWS)
    for first in range(start, stop, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, stop - first)
        for feature in range(len(columns.info)):
            values = pointer(table, first * row_step + feature * column_step)
            for row in range(size):
                block[row] = values[row * row_step]
            data, storage = column_data(columns, feature), columns.info[feature].storage
            if cuts.levels[feature] >= 0:
                for row in range(size):
                    code = block[row]
                    _write_bin(data, storage, first + row, int(code + 1 if code == code else 0.0))
            else:
                fine, coarse, runs = _index_cuts(cuts, feature, scratch)
                for row in range(size):
                    found = _find_bin(block[row], fine, coarse, runs)
                    _write_bin(data, storage, first + row, found)


@kernel
def _bin_sparse(
    values: Array,
    rows: Array,
    start: int,
    stop: int,
    cuts: Cuts,
    scratch: Array,
    columns: BinnedColumns,
) -> None:
    first = 0
    for feature in range(start, stop):
        column, data = columns.info[feature], column_data(columns, feature)
        fine, coarse, runs = _index_cuts(cuts, feature, scratch)
        column.zero_bin = _find_bin(0.0, fine, coarse, runs)
        if column.storage != SPARSE:
            for row in range(columns.rows):
                _write_bin(data, column.storage, row, column.zero_bin)
        for place in range(column.stored):
            found = _find_bin(values[first + place], fine, coarse, runs)
            if column.storage == SPARSE:
                pointer_as(data, np.int64)[place] = rows[first + place] << 16 | found
            else:
                _write_bin(data, column.storage, rows[first + place], found)
        first += column.stored
