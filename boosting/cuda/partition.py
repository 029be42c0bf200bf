"""Moving the rows of split nodes to their children, in the other half of `order`."""

import numpy as np

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.blocks import broadcast, count_up_to
from boosting.cuda.records import LOW_HALF, TO_PART, find_task, queue_size
from boosting.cuda.simt import THREADS, TILE_ROWS, device, kernel
from boosting.cuda.tiles import TILE_BYTES, four_rows, mark, part, parted
from boosting.jit.intrinsics import widen


@device
def bin_goes_left(split: Record, last_bin: int, levels: Array, found: int) -> bool:
    """`levels` starts at the first of the split's tree."""
    if found == 0:
        return bool(split.missing_left != 0)
    if not split.level_count:
        return found <= last_bin
    start = widen(split.level_start)
    below = count_up_to(levels, start, start + widen(split.level_count), found - 1)
    return below > 0 and levels[start + below - 1] == found - 1


@device
def _mark_sides(tile: Array, node: Record, levels: Array, column: Array, rows: Array) -> None:
    for first in range(simt.thread(), len(rows), 4 * THREADS):
        own = four_rows(rows, first, THREADS)
        found = column[own[0]], column[own[1]], column[own[2]], column[own[3]]
        for step in range(4):
            is_left = bin_goes_left(node, node.last_bin, levels, widen(found[step]))
            mark(tile, first + step * THREADS, widen(own[step]), is_left)


@kernel(THREADS, TILE_BYTES)
def partition_rows(
    depth: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    levels: Array,
    cursors: Array,
    bins: Array,
    order: Array,
) -> None:
    """Left rows fill the node's range from its start, and right rows from its end. Tiles land in
    any order, which no sum can tell; within a tile, rows stay in order."""
    shared, tile = simt.shared_int64(), simt.shared_int32()
    count, tasks = queue_size(counters, depth, TO_PART)
    for task in simt.block_range(tasks):
        number, index, piece = find_task(queues, TO_PART, count, task)
        node, target = nodes[number, index], order[1 - (depth & 1), number]
        start = node.start + piece * TILE_ROWS
        rows = order[depth & 1, number, start : min(start + TILE_ROWS, node.stop)]
        _mark_sides(tile, node, levels[number], bins[trees[number].table, :, node.feature], rows)
        lefts = part(shared, tile, len(rows))
        both = (lefts << 32) + len(rows) - lefts
        taken = simt.atomic_add(cursors, (number, index), both) if simt.thread() == 0 else 0
        taken = broadcast(shared, taken)
        left, right = node.start + (taken >> 32), node.stop - (taken & LOW_HALF) - len(rows)
        for place in simt.thread_range(0, len(rows)):
            target[np.uint32(place + (left if place < lefts else right))] = parted(tile, place)
