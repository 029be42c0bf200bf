"""Nodes with so few rows that most lines of their histograms are empty.

Each feature's occupied bins are moved to the front, which leaves one line for each row to search.
"""

import numpy as np

from boosting.arrays import Array, Record
from boosting.data.binned_rows import LANES, PANEL_GROUPS
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, widen
from boosting.jit.vectors import load, splat, store, where

SMALL_ROWS = 40
SMALL_CELLS = (SMALL_ROWS + 2) * LANES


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
    _, height, width = panels.shape
    panel, first = group // PANEL_GROUPS, group % PANEL_GROUPS * LANES
    store(bins, 0, splat(np.uint8(0), LANES))
    for place in range(count):
        larger = load(panels, (panel * height + rows[place]) * width + first, LANES)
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
