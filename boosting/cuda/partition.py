"""Moving the rows of split nodes to their children, in the other half of `order`."""

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.blocks import broadcast, count_up_to, scan
from boosting.cuda.gradients import SPAN
from boosting.cuda.records import LOW_HALF, TO_PART, find_task, queue_size
from boosting.cuda.simt import TILE_ROWS, device, kernel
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


@kernel()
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
    shared = simt.shared_int64()
    count, tasks = queue_size(counters, depth, TO_PART)
    for task in simt.block_range(tasks):
        number, index, part = find_task(queues, TO_PART, count, task)
        node, table = nodes[number, index], bins[trees[number].table]
        source, target = order[depth & 1, number], order[1 - (depth & 1), number]
        first = node.start + part * TILE_ROWS + simt.thread() * SPAN
        stop = min(first + SPAN, node.stop)
        lefts = counts = 0  # A bit for each row; and the left count above the right count.
        for at in range(first, stop):
            found = widen(table[source[at], node.feature])
            if bin_goes_left(node, node.last_bin, levels[number], found):
                lefts, counts = lefts | 1 << (at - first), counts + (1 << 32)
            else:
                counts += 1
        before, total = scan(shared, counts)
        taken = simt.atomic_add(cursors, (number, index), total) if simt.thread() == 0 else 0
        taken = broadcast(shared, taken)
        left = node.start + (taken >> 32) + (before >> 32)
        right = node.stop - (taken & LOW_HALF) - (total & LOW_HALF) + (before & LOW_HALF)
        for at in range(first, stop):
            if lefts >> (at - first) & 1:
                target[left], left = source[at], left + 1
            else:
                target[right], right = source[at], right + 1
