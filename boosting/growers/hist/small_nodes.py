"""Nodes with so few rows that most lines of their histograms are empty.

Each feature's occupied bins are moved to the front, which leaves one line for each row to search.
In the tall groups, where that always pays, the empty cells are not even cleared or subtracted.
"""

import numpy as np

from boosting.arrays import Array, Record
from boosting.data.binned_rows import IN_PANEL, LANES, PANEL_GROUPS, HistogramLayout
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, pointer, widen
from boosting.jit.vectors import load, splat, store, where

SMALL_ROWS = 40
SMALL_CELLS = (SMALL_ROWS + 2) * LANES


def tall_cells(layout: HistogramLayout) -> int:
    """The tall groups come first in a histogram, and end here."""
    groups = layout.groups
    is_tall = (groups["kind"] == IN_PANEL) & (groups["lines"] > 2 * SMALL_ROWS)
    is_tall = np.logical_and.accumulate(is_tall & (groups["bundles"] == 0))
    return int(groups["lines"][is_tall].sum()) * LANES


@inline
def _bins_of(panels: Array, group: int, row: int) -> Pointer:
    _, height, width = panels.shape
    panel, first = group // PANEL_GROUPS, group % PANEL_GROUPS * LANES
    return pointer(panels, (panel * height + row) * width + first)


@helper
def move_rows(
    panels: Array,
    group: int,
    rows: Pointer,
    count: int,
    gradients: Pointer,
    own: Pointer,
    sibling: Pointer,
) -> None:
    """From the `sibling`'s cells, which are still their parent's, to a small node's `own`."""
    store(own, 0, splat(0, LANES))
    for place in range(count):
        bins = _bins_of(panels, group, widen(rows[place]))
        for lane in range(LANES):
            own[widen(bins[lane]) * LANES + lane] = 0
    for place in range(count):
        bins, gradient = _bins_of(panels, group, widen(rows[place])), gradients[rows[place]]
        for lane in range(LANES):
            cell = widen(bins[lane]) * LANES + lane
            own[cell] += gradient
            sibling[cell] -= gradient


@helper
def compact_group(
    panels: Array,
    group: int,
    rows: Pointer,
    count: int,
    source: Pointer,
    bins: Pointer,
    cells: Pointer,
) -> None:
    """Fill `bins` with a line of missing bins and then the rows' bins, each lane's in rising order.
    `cells` gets the cell of each from `source`, or nothing where a bin is repeated."""
    store(bins, 0, splat(np.uint8(0), LANES))
    for place in range(count):
        larger = load(_bins_of(panels, group, widen(rows[place])), 0, LANES)
        for line in range(1, place + 1):
            other = load(bins, line * LANES, LANES)
            store(bins, line * LANES, min(larger, other))
            larger = max(larger, other)
        store(bins, (place + 1) * LANES, larger)
    store(cells, 0, load(source, 0, LANES))
    store(cells, (count + 1) * LANES, splat(0, LANES))
    for line in range(1, count + 1):
        for lane in range(LANES):
            cells[line * LANES + lane] = source[widen(bins[line * LANES + lane]) * LANES + lane]
    for at in range(LANES, (count + 1) * LANES, LANES):
        is_new = load(bins, at, LANES) != load(bins, at - LANES, LANES)
        store(cells, at, where(is_new, load(cells, at, LANES), 0))


@inline
def full_last_bin(bins: Pointer, lane: int, split: Record) -> int:
    """That of a split that was found among compacted lines."""
    if split.missing_left:
        return widen(bins[(split.last_bin + 1) * LANES + lane]) - 1
    return widen(bins[split.last_bin * LANES + lane])
