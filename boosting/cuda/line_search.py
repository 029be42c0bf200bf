"""Leaf values for absolute error and quantile loss, as `growers.line_search` defines them."""

from typing import Any

from boosting.arrays import Array
from boosting.cuda import simt
from boosting.cuda.blocks import LARGEST, best, bits_of, float_of, in_order, scan
from boosting.cuda.formulas import fill_branches
from boosting.cuda.margins import newest_entry
from boosting.cuda.records import Sizes
from boosting.cuda.simt import BLOCK_BYTES, THREADS, device, kernel
from boosting.growers.params import Growth
from boosting.jit.intrinsics import widen

_DIGITS = 256
_MASSES = BLOCK_BYTES // 8  # Where shared memory holds the weight of each digit.
_SIGN = -(2**63)


@device
def _weigh_digits(shared: Array, keys: Array, weights: Array, prefix: int, shift: int) -> None:
    """Of the keys that start with `prefix`, read as unsigned."""
    for digit in simt.thread_range(0, _DIGITS):
        shared[_MASSES + digit] = 0
    simt.barrier()
    last = mass = 0  # Leading digits repeat, so a thread adds up each run by itself.
    for place in simt.thread_range(0, len(keys)):
        unsigned = keys[place] ^ _SIGN
        if shift == 56 or (unsigned ^ prefix) >> (shift + 8) == 0:
            digit = unsigned >> shift & (_DIGITS - 1)
            if digit != last and mass:
                simt.atomic_add(shared, _MASSES + last, mass)
                mass = 0
            last, mass = digit, mass + weights[place]
    if mass:
        simt.atomic_add(shared, _MASSES + last, mass)
    simt.barrier()


@device
def _quantile(shared: Array, keys: Array, weights: Array, wanted: float) -> Any:
    """The least value with `wanted` weight at or below it, found a byte at a time. If a whole
    interval minimises the loss, its middle."""
    prefix, below, same = widen(0), 0, 0
    for shift in range(56, -1, -8):
        _weigh_digits(shared, keys, weights, prefix, shift)
        found = same = 0
        for digit in range(_DIGITS):
            mass = shared[_MASSES + digit]
            if mass:
                found, below, same = digit, below + same, mass
                if below + same >= wanted:
                    break
        prefix |= widen(found) << shift
        simt.barrier()
    pivot, above = prefix ^ _SIGN, LARGEST
    if below + same == wanted:
        for place in simt.thread_range(0, len(keys)):
            if keys[place] > pivot:
                above = min(above, keys[place])
        above = best(shared, 0.0, above)[1]
    value = float_of(in_order(pivot))
    return value if above == LARGEST else value / 2 + float_of(in_order(above)) / 2


@kernel(THREADS, BLOCK_BYTES + 8 * _DIGITS)
def find_quantiles(
    sizes: Sizes,
    trees: Array,
    nodes: Array,
    order: Array,
    targets: Array,
    trial: Array,
    residuals: Array,
    quantiles: Array,
) -> None:
    """A block for each leaf. Weights become integers, so that their sums have no order."""
    shared = simt.shared_int64()
    for task in simt.block_range(sizes.trees * nodes.shape[1]):
        number, index = task % sizes.trees, task // sizes.trees
        tree, node = trees[number], nodes[number, index]
        if index >= tree.stop or node.left:
            continue
        rows = order[node.depth & 1, number, node.start : node.stop]
        keys = residuals[0, number, node.start : node.stop]
        weights, total = residuals[1, number, node.start : node.stop], 0
        for place in simt.thread_range(0, len(rows)):
            target = targets[tree.fold, rows[place]]
            keys[place] = in_order(bits_of(target.y - trial[number, rows[place]] + 0.0))
            weights[place] = max(1, round(target.weight * tree.weight_unit))
            total += weights[place]
        wanted = scan(shared, total)[1] * tree.setting
        value = _quantile(shared, keys, weights, wanted) if len(rows) else 0.0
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
