"""Adding finished trees to the margins.

A stored node is a model's, except that a numeric split has its last left bin in `level_start`.
"""

from typing import Any

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.partition import bin_goes_left
from boosting.cuda.records import FIRST_ENTRY, QUEUED, ROUND_IN_TURN, RoundSettings, Sizes, tile_of
from boosting.cuda.simt import device, kernel
from boosting.jit.intrinsics import widen
from boosting.trees.forest import LEAF


@device
def newest_entry(sizes: Sizes, counters: Array, number: int) -> Any:
    """Where `entries` has this round's tree."""
    return counters[FIRST_ENTRY] + counters[ROUND_IN_TURN] * sizes.trees + number


@device
def find_leaf(entry: Record, stored_nodes: Array, stored_levels: Array, row: Array) -> Any:
    """By its number within the tree."""
    root, levels, index = entry.node_start, stored_levels[entry.level_start :], widen(0)
    node = stored_nodes[root]
    while node.feature != LEAF:
        is_left = bin_goes_left(node, node.level_start, levels, widen(row[node.feature]))
        index = widen(node.left) + (0 if is_left else 1)
        node = stored_nodes[root + index]
    return index


@device
def _value(entry: Record, stored_nodes: Array, stored_levels: Array, row: Array) -> Any:
    return stored_nodes[entry.node_start + find_leaf(entry, stored_nodes, stored_levels, row)].value


@kernel()
def drop_trees(
    sizes: Sizes,
    counters: Array,
    trees: Array,
    steps: Array,
    dropped: Array,
    entries: Array,
    stored_nodes: Array,
    stored_levels: Array,
    bins: Array,
    margins: Array,
    shares: Array,
    trial: Array,
) -> None:
    """DART: the dropped trees' share of the margins, and the margins without it."""
    step = steps[counters[ROUND_IN_TURN]]
    for task in simt.block_range(sizes.trees * sizes.tiles):
        number, start, stop = tile_of(task, sizes)
        table, output = bins[trees[number].table], trees[number].output
        for row in simt.thread_range(start, stop):
            share = 0.0
            for place in range(step.start, step.stop):
                drop = dropped[place]
                if drop.output == output:
                    entry = entries[drop.iteration * sizes.trees + number]
                    share += _value(entry, stored_nodes, stored_levels, table[row]) * drop.weight
            shares[number, row], trial[number, row] = share, margins[number, row] - share


@kernel()
def add_trees(
    sizes: Sizes,
    loss: RoundSettings,
    counters: Array,
    steps: Array,
    entries: Array,
    stored_nodes: Array,
    leaves: Array,
    margins: Array,
    shares: Array,
) -> None:
    """Add this round's trees, on all rows."""
    for task in simt.block_range(sizes.trees * sizes.tiles):
        number, start, stop = tile_of(task, sizes)
        root = entries[newest_entry(sizes, counters, number)].node_start
        for row in simt.thread_range(start, stop):
            margin, value = margins[number, row], stored_nodes[root + leaves[number, row]].value
            if loss.drops_trees:
                step = steps[counters[ROUND_IN_TURN]]
                margin, value = margin - (1 - step.kept) * shares[number, row], value * step.fresh
            margins[number, row] = margin + value


@kernel()
def end_round(counters: Array) -> None:
    """For one block."""
    for place in simt.thread_range(QUEUED, len(counters)):
        counters[place] = 0
    if simt.thread() == 0:
        counters[ROUND_IN_TURN] += 1
