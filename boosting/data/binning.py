"""Where to cut each numeric column into bins.

Bin 0 holds missing values. A number's bin is one more than the count of cuts at or below it,
and a level's bin is one more than its code.
"""

from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, offsets
from boosting.jit.compiler import helper, inline, kernel
from boosting.jit.intrinsics import Pointer, pointer, prefetch
from boosting.jit.vectors import reinterpret
from boosting.table.encoding import Table, is_sparse, strided
from boosting.threads import for_ranges

SAMPLE_ROWS = 2**17
BYTE_BINS = 256
_BATCH_CELLS = 2**19
# A column that is nearly constant gets fewer bins: 16, or 4,096 x the share of its other rows.
_RARE_BINS, _BINS_PER_SHARE = 16, 4096


class Cuts(NamedTuple):
    values: Array  # float64, ascending within a column
    starts: Array
    levels: Array  # Per column: its number of levels, or -1 if it is numeric.

    @property
    def bin_counts(self) -> Array:
        return np.where(self.levels < 0, np.diff(self.starts) + 2, self.levels + 1)

    def joined(self, other: "Cuts") -> "Cuts":
        return Cuts(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.starts, other.starts[1:] + self.starts[-1]]),
            np.concatenate([self.levels, other.levels]),
        )


class _SortedColumns(NamedTuple):
    """The sampled values that some columns store, each column sorted."""

    values: Array
    rows: Array  # Each value's place in the sample; empty unless weights will be used.
    starts: Array


def find_cuts(
    table: Table, levels: Array, max_bin: int, threads: int, mask: Array | None = None
) -> Cuts:
    """Cuts at percentiles of the rows, or of those in `mask`. A column with few values gets a bin
    for each."""
    rows = sample_rows(table.shape[0] if mask is None else int(mask.sum()))
    rows = rows if mask is None else np.flatnonzero(mask)[rows]
    return CutFinder(table, rows, levels, max_bin, threads).find()


def sample_rows(rows: int) -> Array:
    """The rows that have a say in the cuts, in ascending order."""
    size = min(rows, max(SAMPLE_ROWS, rows // 16))
    # One row from each of `size` equal stretches: even, yet blind to periodic data.
    bounds = np.arange(size + 1) * rows // size
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


class CutFinder:
    """Cuts at percentiles of a sample of `rows`, under one set of weights after another."""

    def __init__(
        self, table: Table, rows: Array, levels: Array, max_bin: int, threads: int
    ) -> None:
        self._rows, self._levels, self._threads = rows, levels, threads
        self._table = table[rows].tocsc() if is_sparse(table) else table
        self._budget = max_bin - (max_bin in (BYTE_BINS, 2**16))  # Room for the missing bin.
        self._sorted: dict[int, _SortedColumns] = {}  # By first column: kept for further weights.

    def _sort(self, start: int, stop: int, with_rows: bool) -> _SortedColumns:
        table = self._table
        if is_sparse(table):
            stored = slice(table.indptr[start], table.indptr[stop])
            values = table.data[stored].copy()
            starts = table.indptr[start : stop + 1].astype(np.int64) - stored.start
        else:
            block = np.empty((stop - start, len(self._rows)), table.dtype)
            _gather(*strided(table[:, start:stop]), self._rows, block)
            values, starts = block.reshape(-1), np.arange(len(block) + 1) * block.shape[1]
        rows = np.empty(len(values) if with_rows else 0, np.int32)
        for column in starmap(slice, pairwise(starts.tolist())):
            if with_rows:
                order = values[column].argsort()
                rows[column] = table.indices[stored][column][order] if is_sparse(table) else order
            values[column].sort()
        return _SortedColumns(values.astype(np.float64, copy=False), rows, starts)

    def find(self, weight: Array | None = None) -> Cuts:
        """`weight` is for each row of the table."""
        weights = np.empty(0) if weight is None else weight[self._rows].astype(np.float64)
        columns = len(self._levels)
        total = float(weights.sum() if len(weights) else len(self._rows))

        def cut_batch(start: int, stop: int) -> tuple[Array, Array]:
            batch = self._sorted.get(start) or self._sort(start, stop, weight is not None)
            if weight is not None:
                self._sorted[start] = batch
            levels = self._levels[start:stop]
            sizes = np.diff(batch.starts)
            cuts, counts = np.empty(np.minimum(sizes, self._budget).sum()), np.zeros_like(sizes)
            scratch = np.empty((2, sizes.max() + 1))
            _cut_columns(batch, weights, levels, total, self._budget, scratch, cuts, counts)
            return cuts[: counts.sum()].copy(), counts

        per_column = self._table.nnz // columns if is_sparse(self._table) else len(self._rows)
        step = max(1, _BATCH_CELLS // max(1, per_column))
        cuts, counts = zip(*for_ranges(cut_batch, columns, step, self._threads), strict=True)
        return Cuts(np.concatenate(cuts), offsets(np.concatenate(counts)), self._levels)


@kernel
def _gather(table: Array, row_step: int, column_step: int, rows: Array, block: Array) -> None:
    """`block[:] = table[rows].T`, which NumPy does slowly for few columns."""
    values, out = pointer(table, 0), pointer(block, 0)
    for place in range(len(rows)):
        prefetch(values, rows[min(place + 32, len(rows) - 1)] * row_step)
        for column in range(len(block)):
            out[column * len(rows) + place] = values[rows[place] * row_step + column * column_step]


@kernel
def _cut_columns(
    batch: _SortedColumns,
    weight: Array,
    levels: Array,
    total: float,
    budget: int,
    scratch: Array,
    cuts: Array,
    counts: Array,
) -> None:
    distinct, masses = pointer(scratch, 0), pointer(scratch, scratch.shape[1])
    written = 0
    for column in range(len(levels)):
        if levels[column] < 0:
            count, missing = _tally(batch, column, weight, total, distinct, masses)
            commonest = missing
            for place in range(count):
                commonest = max(commonest, masses[place])
            bins = min(
                budget, max(_RARE_BINS, int(_BINS_PER_SHARE * (1 - commonest / (total or 1.0))))
            )
            counts[column] = _place_cuts(distinct, masses, count, bins, pointer(cuts, written))
            written += counts[column]


@helper
def _tally(
    batch: _SortedColumns,
    column: int,
    weight: Array,
    total: float,
    distinct: Pointer,
    masses: Pointer,
) -> tuple[int, float]:
    """Distinct values and their weights, with the zeros that a sparse column does not store."""
    count, stored, missing = 0, 0.0, 0.0
    numbers, rows, weights = pointer(batch.values, 0), pointer(batch.rows, 0), pointer(weight, 0)
    for place in range(batch.starts[column], batch.starts[column + 1]):
        value, mass = numbers[place], weights[rows[place]] if len(weight) else 1.0
        stored += mass
        if not mass:
            continue
        if value != value:
            missing += mass
        elif count and value == distinct[count - 1]:
            masses[count - 1] += mass
        else:
            distinct[count], masses[count] = value, mass
            count += 1
    if total - stored > 1e-9 * total:
        zero = 0
        while zero < count and distinct[zero] < 0:
            zero += 1
        if zero == count or distinct[zero] > 0:
            for place in range(count, zero, -1):
                distinct[place], masses[place] = distinct[place - 1], masses[place - 1]
            distinct[zero], masses[zero] = 0.0, 0.0
            count += 1
        masses[zero] += total - stored
    return count, missing


@helper
def _place_cuts(distinct: Pointer, masses: Pointer, count: int, bins: int, cuts: Pointer) -> int:
    # A value heavier than a bin counts as one bin, which leaves the other bins to the rest.
    cap, remaining = np.inf, 0.0
    for _ in range(6):
        remaining, capped = 0.0, 0
        for place in range(count):
            remaining += min(masses[place], cap)
            capped += masses[place] > cap
        if capped == 0 and cap < np.inf:
            break
        cap = (remaining - capped * min(cap, remaining)) / max(1, bins - capped)
    written, filled = 0, min(masses[0], cap)
    for place in range(1, count):
        left = bins - written
        mass = min(masses[place], cap)
        is_heavy = max(masses[place - 1], masses[place]) > cap
        is_due = (filled + mass / 2) * left > remaining or is_heavy
        if left > 1 and (is_due or count - place < left):
            low, high = distinct[place - 1], distinct[place]
            cut = threshold_between(low, high)
            # Among close values, wait for a cut that float32 can express, if one is near.
            ahead = distinct[min(count - 1, place + count // (8 * bins))]
            if np.float32(low) < np.float32(high) or np.float32(ahead) == np.float32(low):
                cuts[written] = cut
                written, remaining, filled = written + 1, remaining - filled, 0.0
        filled += mass
    return written


@helper
def threshold_between(low: float, high: float) -> float:
    """A threshold above `low` and at most `high`, near their middle.

    If it can, it lies where rounding to float32 changes, so that x and float32(x) fall alike.
    """
    middle = low / 2 + high / 2
    if not low < middle <= high:
        middle = high
    for target in middle, high:
        edge = _float32_edge(np.float32(target))
        if low < edge <= high:
            return edge
    return middle


@inline
def _float32_edge(value: np.float32) -> float:
    """The smallest float64 that rounds to `value`."""
    bits = reinterpret(value, np.int32)
    # Zero's neighbour below is the negative number of least size.
    lower = bits - 1 if value > 0 else (bits | -(2**31)) + 1
    edge = (np.float64(reinterpret(np.int32(lower), np.float32)) + np.float64(value)) / 2
    if np.float32(edge) == value:
        return edge
    return reinterpret(reinterpret(edge, np.int64) + (1 if edge > 0 else -1), np.float64)
