"""Histograms of the nodes with many rows: the smaller sibling's is built, the other's subtracted.

Cells are the CPU's, and so are integers: no order of addition can change them.
"""

from typing import Any

import numpy as np

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.records import LOW_HALF, TO_BUILD, Sizes, find_task, queue_size, queued
from boosting.cuda.simt import SIMULATED, THREADS, TILE_ROWS, device, kernel
from boosting.jit.intrinsics import widen

BUILD_THREADS = 2 * THREADS
GROUP_CELLS = 48 if SIMULATED else 4096  # 32 KiB, so that two blocks fit on the smallest processor.


@device
def _stretch(part: int, sizes: Sizes, tree: Record) -> range:
    """This thread's cells in a part of a histogram. Only a wide tree uses the second plane."""
    start = part * TILE_ROWS
    return simt.thread_range(start, min(start + TILE_ROWS, sizes.cells * (1 + tree.wide)))


@kernel()
def clear_histograms(
    sizes: Sizes,
    depth: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    histograms: Array,
) -> None:
    stretches = (histograms.shape[1] - 1) // TILE_ROWS + 1
    for task in simt.block_range(queue_size(counters, depth, TO_BUILD)[0] * stretches):
        number, index = queued(queues, TO_BUILD, task // stretches)
        slot = nodes[number, index].slot
        for cell in _stretch(task % stretches, sizes, trees[number]):
            histograms[slot, cell] = 0


@kernel()
def subtract_histograms(
    sizes: Sizes,
    depth: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    histograms: Array,
) -> None:
    stretches = (histograms.shape[1] - 1) // TILE_ROWS + 1
    for task in simt.block_range(queue_size(counters, depth, TO_BUILD)[0] * stretches):
        number, index = queued(queues, TO_BUILD, task // stretches)
        built, parent = nodes[number, index].slot, nodes[number, nodes[number, index].parent].slot
        for cell in _stretch(task % stretches, sizes, trees[number]):
            histograms[built + 1, cell] = histograms[parent, cell] - histograms[built, cell]


@device
def add_in_halves(halves: Array, cell: int, amount: Any, carries: bool) -> None:
    """Add an int64 as two int32, for which shared memory has an instruction. The halves of a
    packed pair are its h and its g, and no sum of h carries."""
    low, high = amount & LOW_HALF, amount >> 32
    before = simt.atomic_add(halves, cell, np.int32(low))
    if carries:
        high += ((widen(before) & LOW_HALF) + low) >> 32
    simt.atomic_add(halves, GROUP_CELLS + cell, np.int32(high))


@device
def joined_halves(halves: Array, cell: int) -> Any:
    return (widen(halves[GROUP_CELLS + cell]) << 32) + (widen(halves[cell]) & LOW_HALF)


@device
def _add(halves: Array, cell: int, found: int, common: int, amount: Any, carries: bool) -> None:
    if found != common:
        add_in_halves(halves, cell + found, amount, carries)


@device
def _add_rows(
    halves: Array,
    cell: int,
    common: int,
    column: Array,
    amounts: Array,
    rows: Array,
    places: tuple[int, int, int],
    carries: bool,
) -> None:
    """One feature of every so many rows: four at a time, so that their loads overlap."""
    at, stop, step = places
    while at + 3 * step < stop:
        a, b = np.uint32(rows[at]), np.uint32(rows[at + step])
        c, d = np.uint32(rows[at + 2 * step]), np.uint32(rows[at + 3 * step])
        found = column[a], column[b], column[c], column[d]
        added = amounts[a], amounts[b], amounts[c], amounts[d]
        _add(halves, cell, found[0], common, added[0], carries)
        _add(halves, cell, found[1], common, added[1], carries)
        _add(halves, cell, found[2], common, added[2], carries)
        _add(halves, cell, found[3], common, added[3], carries)
        at += 4 * step
    while at < stop:
        _add(halves, cell, column[rows[at]], common, amounts[rows[at]], carries)
        at += step


@device
def add_directly(
    cells: Array,
    feature: Record,
    column: Array,
    amounts: Array,
    rows: Array,
    places: tuple[int, int, int],
) -> None:
    """Without shared memory: for a few rows, or for a feature with too many bins."""
    for at in range(places[0], places[1], places[2]):
        found = widen(column[rows[at]])
        if found != feature.common:
            simt.atomic_add(cells, feature.cell + found, amounts[rows[at]])


@kernel(BUILD_THREADS, 8 * GROUP_CELLS)
def build_histograms(
    sizes: Sizes,
    depth: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    groups: Array,
    features: Array,
    bins: Array,
    order: Array,
    units: Array,
    histograms: Array,
) -> None:
    """A task is some of a node's rows and one group. Neighbouring threads take neighbouring
    features of one row, so they read one stretch of memory and add to different cells."""
    halves, group_count = simt.shared_int32(), groups.shape[1]
    count, tasks = queue_size(counters, depth, TO_BUILD)
    for task in simt.block_range(tasks * group_count):
        number, index, part = find_task(queues, TO_BUILD, count, task // group_count)
        tree, node = trees[number], nodes[number, index]
        group = groups[tree.table, task % group_count]
        if not group.count:
            continue
        start, step = node.start + part * sizes.build_rows, BUILD_THREADS // group.count
        stop, lane = min(start + sizes.build_rows, node.stop), simt.thread() // group.count
        places = start + lane if lane < step else stop, stop, step
        own = group.first + simt.thread() % group.count
        feature, first_cell = features[tree.table, own], features[tree.table, group.first].cell
        column, rows = bins[tree.table, :, own], order[depth & 1, number]
        for plane in range(1 + tree.wide):
            cells, amounts = histograms[node.slot, plane * sizes.cells :], units[plane, number]
            if group.cells > GROUP_CELLS:
                add_directly(cells, feature, column, amounts, rows, places)
                continue
            # A thread clears the cells that it flushed, so no barrier is needed between the two.
            for cell in range(simt.thread(), group.cells, BUILD_THREADS):
                halves[cell] = halves[GROUP_CELLS + cell] = 0
            simt.barrier()
            cell, common = feature.cell - first_cell, feature.common
            if tree.wide:
                _add_rows(halves, cell, common, column, amounts, rows, places, True)
            else:
                _add_rows(halves, cell, common, column, amounts, rows, places, False)
            simt.barrier()
            for cell in range(simt.thread(), group.cells, BUILD_THREADS):
                total = joined_halves(halves, cell)
                if total:
                    simt.atomic_add(cells, first_cell + cell, total)
