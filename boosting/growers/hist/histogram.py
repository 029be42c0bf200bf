"""Adding a node's gradients into a histogram: one integer addition for each row and feature."""

import numpy as np

from boosting.data.binned_rows import CHUNK, LANES, PANEL_GROUPS, BinnedRows, HistogramLayout
from boosting.growers.partition import LIST_SLACK, list_rows
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, pointer, prefetch, stack_array, widen
from boosting.jit.vectors import lane_numbers, splat, store

_BATCH = 4096  # Rows listed at a time.
_AHEAD = 64  # How many rows ahead to prefetch: enough to cover a trip to main memory.
_QUEUE = 1024
_QUEUED = _QUEUE + LANES + _AHEAD
_BUFFER = _BATCH + LIST_SLACK + _AHEAD


@inline
def part_count(table: BinnedRows) -> int:
    """Parts of a histogram that share no cell: one for each panel, the last with the lists."""
    return max(1, len(table.panels))


@inline
def part_cells(table: BinnedRows, layout: HistogramLayout, part: int, skipped: int) -> range:
    first = part * PANEL_GROUPS
    is_last = part == part_count(table) - 1
    stop = layout.cells if is_last else layout.groups[first + PANEL_GROUPS].start
    return range(max(layout.groups[first].start, skipped), stop)


@helper
def add_rows(
    table: BinnedRows,
    layout: HistogramLayout,
    part: int,
    skipped: int,
    wanted: Pointer,
    gradients: Pointer,
    rows: Pointer,
    words: int,
    histogram: Pointer,
) -> None:
    """Add to one part of `histogram`, but for the groups in its first `skipped` cells. `wanted`
    has a byte of lane bits for each group.

    Gradients and cells are both int64, or both vectors of them.
    """
    is_last = part == part_count(table) - 1
    listed = stack_array(np.uint32, _BUFFER)
    entry = 0
    while entry < words:
        entry, count = list_rows(rows, entry, words, listed, _BATCH)
        store(listed, count, splat(np.uint32(rows[2 * entry - 2]), _AHEAD))
        if len(table.panels):
            _add_panel(table, layout, part, skipped, wanted, gradients, listed, count, histogram)
        if is_last and table.list_width:
            _add_even_lists(table, gradients, listed, count, histogram)
        elif is_last and len(table.list_starts):
            _add_lists(table, gradients, listed, count, histogram)


@inline
def spread_bundles(layout: HistogramLayout, histogram: Pointer) -> None:
    """Once all parts are built, give the bundled features their sums."""
    steps = pointer(layout.spread, 0)
    for step in range(len(layout.spread)):
        histogram[steps[2 * step + 1]] += histogram[steps[2 * step]]


@inline
def _add_panel(
    table: BinnedRows,
    layout: HistogramLayout,
    panel: int,
    skipped: int,
    wanted: Pointer,
    gradients: Pointer,
    listed: Pointer,
    count: int,
    histogram: Pointer,
) -> None:
    _, height, width = table.panels.shape
    bins = pointer(table.panels, panel * height * width)
    first, last = panel * PANEL_GROUPS, min((panel + 1) * PANEL_GROUPS, layout.panel_groups) - 1
    start = first
    while start <= last and layout.groups[start].start < skipped:
        start += 1
    for place in range(min(count, _AHEAD)):
        prefetch(bins, widen(listed[place]) * width)
        prefetch(gradients, listed[place])
    # Two groups at a time, since the cells of more would not fit in the first cache.
    for group in range(start, last + 1, 2):
        other, own = min(group + 1, last), pointer(bins, (group - first) * LANES)
        lanes_0 = wanted[group] | layout.groups[group].bundles
        lanes_1 = (wanted[other] | layout.groups[other].bundles) * (other > group)
        cells_0 = pointer(histogram, layout.groups[group].start)
        cells_1 = pointer(histogram, layout.groups[other].start)
        for place in range(count):
            prefetch(own, widen(listed[place + _AHEAD]) * width)
            prefetch(gradients, listed[place + _AHEAD])
            row = widen(listed[place])
            gradient = gradients[row]
            _add_group(cells_0, pointer(own, row * width), lanes_0, gradient)
            _add_group(cells_1, pointer(own, row * width + LANES), lanes_1, gradient)


@inline
def _add_group(cells: Pointer, bins: Pointer, lanes: int, gradient: int) -> None:
    if lanes & 0xFF == 0xFF:
        for lane in range(LANES):
            cells[widen(bins[lane]) * LANES + lane] += gradient
    elif lanes & 0xFF:
        for lane in range(LANES):
            if lanes >> lane & 1:
                cells[widen(bins[lane]) * LANES + lane] += gradient


@inline
def _add_even_lists(
    table: BinnedRows, gradients: Pointer, listed: Pointer, count: int, histogram: Pointer
) -> None:
    lists, width = pointer(table.lists, 0), table.list_width
    for place in range(count):
        prefetch(lists, widen(listed[place + _AHEAD]) * width)
        prefetch(gradients, listed[place + _AHEAD])
        row = widen(listed[place])
        cells, gradient = pointer(lists, row * width), gradients[row]
        for first in range(0, width - CHUNK, CHUNK):
            for step in range(CHUNK):
                histogram[cells[first + step]] += gradient
        first = (width - 1) & -CHUNK
        for step in range(CHUNK):
            if first + step < width:
                histogram[cells[first + step]] += gradient


@inline
def _add_lists(
    table: BinnedRows, gradients: Pointer, listed: Pointer, count: int, histogram: Pointer
) -> None:
    """Lists differ in length, so their chunks are queued first: two loops that never mispredict."""
    starts, lists = pointer(table.list_starts, 0), pointer(table.lists, 0)
    chunks, owners = stack_array(np.int64, _QUEUED), stack_array(np.int64, _QUEUED)
    queued = 0
    for place in range(count):
        prefetch(starts, listed[place + _AHEAD])
        prefetch(gradients, listed[place + _AHEAD])
        row = widen(listed[place])
        chunk, stop = starts[row], starts[row + 1]
        while True:
            store(chunks, queued, lane_numbers(np.int64, LANES) + chunk)
            store(owners, queued, splat(row, LANES))
            queued += min(LANES, stop - chunk)
            chunk += LANES
            if queued >= _QUEUE:
                _add_chunks(lists, chunks, owners, gradients, queued, histogram)
                queued = 0
            if chunk >= stop:
                break
    _add_chunks(lists, chunks, owners, gradients, queued, histogram)


@helper
def _add_chunks(
    lists: Pointer,
    chunks: Pointer,
    owners: Pointer,
    gradients: Pointer,
    count: int,
    histogram: Pointer,
) -> None:
    for place in range(count):
        prefetch(lists, chunks[place + _AHEAD] * CHUNK)
        cells, amount = pointer(lists, chunks[place] * CHUNK), gradients[owners[place]]
        for step in range(CHUNK):
            histogram[cells[step]] += amount
