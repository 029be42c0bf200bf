"""A cycle of backfitting on the loss's quadratic approximation.

As in coordinate descent, a row's gradient is `gradient + hessian * moved`. A sparse column
touches only its listed rows: the step of its zero bin goes into an offset that all rows share.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.boosters.additive.smoother import FeatureBins, smooth
from boosting.data.binned_columns import NARROW, SPARSE, BinnedColumns, column_data
from boosting.jit.compiler import helper, inline, kernel
from boosting.jit.intrinsics import Pointer, pointer, pointer_as
from boosting.jit.team import Team, alone, is_dismissed, tasks
from boosting.jit.vectors import convert, lane_numbers, load, store, where

BLOCKS = 16  # At most this many partial histograms, however many threads there are.
BLOCK_ROWS = 16_384


class Shapes(NamedTuple):
    starts: Array  # Each feature's first bin.
    is_numeric: Array
    shares: Array  # By bin: see `FeatureBins`.
    values: Array  # (output, bin), like the next three: see `FeatureBins`.
    steps: Array
    pulls: Array
    step_pulls: Array
    strengths: Array  # (output, feature)
    freedoms: Array


class Cycle(NamedTuple):
    ridge: float
    noise: float  # Zero keeps the strengths as they are.
    totals: Array  # (output, 2): the sums of all gradients and of all hessians.
    moved: Array  # (output, padded row)
    sums: Array  # Scratch: (worker, BLOCKS x 2 x the most bins).
    scratch: Array  # (worker, what `smooth` needs)


class _BinnedColumn(NamedTuple):
    data: Pointer
    storage: int
    zero_bin: int
    bins: int
    entries: int
    blocks: int


@inline
def _column(columns: BinnedColumns, starts: Array, feature: int) -> _BinnedColumn:
    info, bins = columns.info[feature], starts[feature + 1] - starts[feature]
    entries = info.stored if info.storage == SPARSE else columns.rows
    blocks = max(1, min(BLOCKS, entries // max(BLOCK_ROWS, 8 * bins)))
    data = column_data(columns, feature)
    return _BinnedColumn(data, info.storage, info.zero_bin, bins, entries, blocks)


@inline
def _span(column: _BinnedColumn, block: int) -> tuple[int, int]:
    return column.entries * block // column.blocks, column.entries * (block + 1) // column.blocks


@inline
def _entry(column: _BinnedColumn, entry: int) -> tuple[int, np.int64]:
    """(row, bin)"""
    if column.storage == NARROW:
        return entry, np.int64(column.data[entry])
    if column.storage == SPARSE:
        packed = pointer_as(column.data, np.int64)[entry]
        return packed >> 16, packed & 0xFFFF
    return entry, np.int64(pointer_as(column.data, np.uint16)[entry])


@tasks
def _histogram_tasks(
    block: int, worker: int, column: _BinnedColumn, pairs: Pointer, moved: Pointer, sums: Pointer
) -> None:
    own = pointer(sums, 2 * column.bins * block)
    for place in range(2 * column.bins):
        own[place] = 0.0
    start, stop = _span(column, block)
    for entry in range(start, stop):
        row, found = _entry(column, entry)
        pair = convert(load(pairs, 2 * row, 2), np.float64)
        shift = where(lane_numbers(np.int64, 2) == 0, pairs[2 * row + 1] * moved[row], 0.0)
        store(own, 2 * found, load(own, 2 * found, 2) + (pair + shift))


@helper
def _histogram(
    team: Team, column: _BinnedColumn, pairs: Pointer, moved: Pointer, sums: Pointer
) -> None:
    _histogram_tasks(team, column.blocks, (column, pairs, moved, sums))
    for block in range(1, column.blocks):
        for place in range(2 * column.bins):
            sums[place] += sums[2 * column.bins * block + place]


@tasks
def _move_tasks(
    block: int, worker: int, column: _BinnedColumn, steps: Pointer, shared: float, moved: Pointer
) -> None:
    start, stop = _span(column, block)
    for entry in range(start, stop):
        row, found = _entry(column, entry)
        moved[row] += steps[found] - shared


@helper
def _move(team: Team, column: _BinnedColumn, steps: Pointer, moved: Pointer) -> float:
    """Add each row's step to `moved`, less the part that all rows share, which is returned."""
    shared = steps[column.zero_bin] if column.storage == SPARSE else 0.0
    _move_tasks(team, column.blocks, (column, steps, shared, moved))
    return shared


@inline
def _complete(
    column: _BinnedColumn, sums: Pointer, offset: float, gradient: float, hessian: float
) -> None:
    """Account for the shared offset, and for the rows that a sparse column does not list."""
    for place in range(column.bins):
        sums[2 * place] += sums[2 * place + 1] * offset
        gradient, hessian = gradient - sums[2 * place], hessian - sums[2 * place + 1]
    if column.storage == SPARSE:
        sums[2 * column.zero_bin] += gradient
        sums[2 * column.zero_bin + 1] += max(hessian, 0.0)


@tasks
def _output_tasks(
    output: int,
    worker: int,
    shared: Team,
    columns: BinnedColumns,
    shapes: Shapes,
    cycle: Cycle,
    pairs: Array,
) -> None:
    team = shared if len(pairs) == 1 else alone(shared, worker)
    size, first_bin = pairs.shape[1], output * shapes.values.shape[1]
    floats = pointer_as(pointer(pairs, output * size), np.float32)
    moved, sums = pointer(cycle.moved, output * size), pointer(cycle.sums[worker], 0)
    for row in range(size):
        moved[row] = 0.0
    offset, gradient, hessian = 0.0, cycle.totals[output, 0], cycle.totals[output, 1]
    for feature in range(len(columns.info)):
        if is_dismissed(team):
            return
        column, start = _column(columns, shapes.starts, feature), shapes.starts[feature]
        _histogram(team, column, floats, moved, sums)
        _complete(column, sums, offset, gradient, hessian)
        bins = FeatureBins(
            column.bins,
            shapes.is_numeric[feature],
            sums,
            pointer(shapes.shares, start),
            pointer(shapes.values, first_bin + start),
            pointer(shapes.steps, first_bin + start),
            pointer(shapes.pulls, first_bin + start),
            pointer(shapes.step_pulls, first_bin + start),
        )
        strength, scratch = shapes.strengths[output, feature], pointer(cycle.scratch[worker], 0)
        strength, freedom = smooth(bins, strength, cycle.ridge, cycle.noise, scratch)
        shapes.strengths[output, feature], shapes.freedoms[output, feature] = strength, freedom
        offset += _move(team, column, bins.steps, moved)
        for place in range(column.bins):
            gradient += sums[2 * place + 1] * bins.steps[place]
    for row in range(columns.rows):
        moved[row] += offset


@kernel
def backfit(team: Team, columns: BinnedColumns, shapes: Shapes, cycle: Cycle, pairs: Array) -> None:
    """Fill `shapes.steps` and `cycle.moved`; `shapes.values` stay as they are."""
    _output_tasks(team, len(pairs), (team, columns, shapes, cycle, pairs))


@kernel
def add_shapes(
    team: Team, columns: BinnedColumns, starts: Array, values: Array, margins: Array
) -> None:
    for output in range(len(values)):
        own, offset = pointer(margins[output], 0), 0.0
        for feature in range(len(columns.info)):
            column = _column(columns, starts, feature)
            offset += _move(team, column, pointer(values[output], starts[feature]), own)
        for row in range(columns.rows):
            own[row] += offset


@kernel
def weigh_bins(
    columns: BinnedColumns, starts: Array, weight: Array, total: float, covers: Array
) -> None:
    """Add each row's weight to its bin of each feature."""
    for feature in range(len(columns.info)):
        column, own = _column(columns, starts, feature), pointer(covers, starts[feature])
        unlisted = total
        for entry in range(column.entries):
            row, found = _entry(column, entry)
            own[found] += weight[row]
            unlisted -= weight[row]
        if column.storage == SPARSE:
            own[column.zero_bin] += max(unlisted, 0.0)
