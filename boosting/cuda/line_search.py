"""Leaf values for absolute error and quantile loss, as `growers.line_search` defines them.

Residuals become integer keys, and the quantile's is found a digit at a time, from the weight that
each value of the next digit has. One block does all that for a leaf of up to a tile of rows.
A larger leaf has a block for each tile, and a launch for each digit.
"""

from typing import Any, NamedTuple

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.blocks import LARGEST, best, bits_of, float_of, in_order, scan
from boosting.cuda.formulas import fill_branches
from boosting.cuda.margins import newest_entry
from boosting.cuda.records import TO_WEIGH, RoundSettings, Sizes, enqueue, find_task, queue_size
from boosting.cuda.simt import BLOCK_BYTES, THREADS, TILE_ROWS, device, kernel
from boosting.growers.params import Growth
from boosting.jit.intrinsics import widen

RADIX, KEY_DIGITS = 256, 8  # A digit is a byte.
_SPAN = RADIX // THREADS  # The values of a digit that each thread looks after.
_MASSES = BLOCK_BYTES // 8  # Where shared memory holds the weight of each value.
_SIGN = -(2**63)


class Selection(NamedTuple):
    """What is known of the least key with `wanted` weight at or below it."""

    prefix: int  # Its first digits, read as unsigned, and then zeros.
    below: int  # The weight of the keys under those that start so.
    same: int  # The weight of those that do.
    wanted: float


@device
def _fill_keys(
    rows: Array,
    labels: Array,
    margins: Array,
    weighing: tuple[bool, Array, float],
    keys: Array,
    weights: Array,
) -> None:
    """Weights become integers, so that their sums have no order."""
    is_weighted, given, unit = weighing
    for place in simt.thread_range(0, len(rows)):
        row = rows[place]
        keys[place] = in_order(bits_of(labels[row] - margins[row] + 0.0))
        weights[place] = max(1, round((given[row] if is_weighted else 1.0) * unit))


@device
def _weigh_digit(shared: Array, keys: Array, weights: Array, prefix: int, known: int) -> None:
    """The digit after the `known` ones, of the keys that start with `prefix`."""
    for digit in simt.thread_range(0, RADIX):
        shared[_MASSES + digit] = 0
    simt.barrier()
    shift = 56 - 8 * known
    last = mass = 0  # Leading digits repeat, so a thread adds up each run by itself.
    for place in simt.thread_range(0, len(keys)):
        unsigned = keys[place] ^ _SIGN
        if not known or (unsigned ^ prefix) >> (shift + 8) == 0:
            digit = unsigned >> shift & (RADIX - 1)
            if digit != last and mass:
                simt.atomic_add(shared, _MASSES + last, mass)
                mass = 0
            last, mass = digit, mass + weights[place]
    if mass:
        simt.atomic_add(shared, _MASSES + last, mass)
    simt.barrier()


@device
def _choose_digit(shared: Array, so_far: Selection, known: int, level: float) -> Selection:
    """From the weights in shared memory."""
    start, own = simt.thread() * _SPAN, 0
    for digit in range(start, start + _SPAN):
        own += shared[_MASSES + digit]
    before, total = scan(shared, own)
    below, wanted = so_far.below + before, so_far.wanted if known else total * level
    for digit in range(start, start + _SPAN):
        mass = shared[_MASSES + digit]
        if below < wanted <= below + mass:  # Once only, as `level` is between 0 and 1.
            shared[0], shared[1], shared[2] = digit, below, mass
        below += mass
    simt.barrier()
    chosen = Selection(so_far.prefix | shared[0] << (56 - 8 * known), shared[1], shared[2], wanted)
    simt.barrier()
    return chosen


@device
def _next_key(shared: Array, keys: Array, found: Selection) -> int:
    """If all up to the next higher key minimises the loss, that key. Otherwise LARGEST."""
    above = LARGEST
    if found.below + found.same != found.wanted:
        return above
    for place in simt.thread_range(0, len(keys)):
        if keys[place] > found.prefix ^ _SIGN:
            above = min(above, keys[place])
    return best(shared, 0.0, above)[1]


@device
def _quantile(shared: Array, keys: Array, found: Selection) -> Any:
    """If a whole interval minimises the loss, its middle."""
    value, above = float_of(in_order(found.prefix ^ _SIGN)), _next_key(shared, keys, found)
    return value if above == LARGEST else value / 2 + float_of(in_order(above)) / 2


@device
def _no_digits() -> Selection:
    return Selection(widen(0), widen(0), widen(0), 0.0)


@device
def _recall(stored: Record) -> Selection:
    return Selection(stored.prefix, stored.below, stored.same, stored.wanted)


@kernel()
def queue_large_leaves(
    sizes: Sizes, counters: Array, queues: Array, trees: Array, nodes: Array
) -> None:
    for number in simt.block_range(sizes.trees):
        for index in simt.thread_range(0, trees[number].stop):
            node = nodes[number, index]
            if not node.left and node.stop - node.start > TILE_ROWS:
                tasks = (node.stop - node.start - 1) // TILE_ROWS + 1
                node.slot = enqueue(queues, counters, 0, TO_WEIGH, number, index, tasks)


@kernel(THREADS, BLOCK_BYTES + 8 * RADIX)
def weigh_large_leaves(
    known: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    order: Array,
    loss: RoundSettings,
    labels: Array,
    weights: Array,
    trial: Array,
    residuals: Array,
    masses: Array,
    selections: Array,
) -> None:
    """Choose the last of the `known` digits, in all of a leaf's blocks alike, and weigh the next.
    Once all are known, each tile leaves its `_next_key` in place of its first weight."""
    shared = simt.shared_int64()
    count, tasks = queue_size(counters, 0, TO_WEIGH)
    for task in simt.block_range(tasks):
        number, index, part = find_task(queues, TO_WEIGH, count, task)
        tree, node, found = trees[number], nodes[number, index], _no_digits()
        start = node.start + part * TILE_ROWS
        stop = min(start + TILE_ROWS, node.stop)
        keys, counts = residuals[0, number, start:stop], residuals[1, number, start:stop]
        if known:
            if known > 1:
                found = _recall(selections[node.slot, known - 2])
            for digit in simt.thread_range(0, RADIX):
                shared[_MASSES + digit] = masses[node.slot, known - 1, digit]
            simt.barrier()
            found = _choose_digit(shared, found, known - 1, tree.setting)
            if part == 0 and simt.thread() == 0:
                stored = selections[node.slot, known - 1]
                stored.prefix, stored.below, stored.same, stored.wanted = found
        else:
            rows = order[node.depth & 1, number, start:stop]
            weighing = loss.is_weighted, weights[tree.fold], tree.weight_unit
            _fill_keys(rows, labels[tree.fold], trial[number], weighing, keys, counts)
        if known < KEY_DIGITS:
            _weigh_digit(shared, keys, counts, found.prefix, known)
            for digit in simt.thread_range(0, RADIX):
                mass = shared[_MASSES + digit]
                if mass:
                    simt.atomic_add(masses, (node.slot, known, digit), mass)
        else:
            above = _next_key(shared, keys, found)
            if simt.thread() == 0:
                counts[0] = above


@kernel(THREADS, BLOCK_BYTES + 8 * RADIX)
def find_quantiles(
    sizes: Sizes,
    trees: Array,
    nodes: Array,
    order: Array,
    loss: RoundSettings,
    labels: Array,
    weights: Array,
    trial: Array,
    residuals: Array,
    masses: Array,
    selections: Array,
    quantiles: Array,
) -> None:
    """A block for each leaf: it searches a small one, or ends a large one's search."""
    shared = simt.shared_int64()
    for task in simt.block_range(sizes.trees * nodes.shape[1]):
        number, index = task % sizes.trees, task // sizes.trees
        tree, node = trees[number], nodes[number, index]
        if index >= tree.stop or node.left:
            continue
        rows, value = order[node.depth & 1, number, node.start : node.stop], 0.0
        keys = residuals[0, number, node.start : node.stop]
        counts = residuals[1, number, node.start : node.stop]
        if len(rows) > TILE_ROWS:
            found = _recall(selections[node.slot, KEY_DIGITS - 1])
            value = _quantile(shared, counts[::TILE_ROWS], found)
            for cell in simt.thread_range(0, KEY_DIGITS * RADIX):  # For the next round.
                masses[node.slot, cell // RADIX, cell % RADIX] = 0
        elif len(rows):
            weighing = loss.is_weighted, weights[tree.fold], tree.weight_unit
            _fill_keys(rows, labels[tree.fold], trial[number], weighing, keys, counts)
            found = _no_digits()
            for known in range(KEY_DIGITS):
                _weigh_digit(shared, keys, counts, found.prefix, known)
                found = _choose_digit(shared, found, known, tree.setting)
            value = _quantile(shared, keys, found)
        if simt.thread() == 0:
            quantiles[number, index] = value


@kernel()
def adopt_quantiles(
    sizes: Sizes,
    growth: Growth,
    counters: Array,
    trees: Array,
    directions: Array,
    entries: Array,
    stored_nodes: Array,
    bounds: Array,
    quantiles: Array,
) -> None:
    for number in simt.block_range(sizes.trees):
        entry, values = entries[newest_entry(sizes, counters, number)], quantiles[number]
        own = stored_nodes[entry.node_start : entry.node_start + entry.node_count]
        if simt.thread() == 0:
            fill_branches(own, directions[trees[number].table], bounds[number], values)
        simt.barrier()
        for index in simt.thread_range(0, len(own)):
            clipped = min(max(values[index], -growth.max_step), growth.max_step)
            own[index].value = growth.eta * clipped
