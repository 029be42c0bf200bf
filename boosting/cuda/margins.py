"""Finished trees: storing them, and adding them to the margins.

A stored node is a `trees.NODE`, except that a numeric split has its last left bin in `level_start`.
"""

import math
from typing import Any

from boosting.arrays import Array, Record
from boosting.cuda.blocks import broadcast
from boosting.cuda.partition import bin_goes_left
from boosting.cuda.records import (
    FIRST_ENTRY,
    LEVELS_STORED,
    NODES_STORED,
    QUEUED,
    ROUND_IN_TURN,
    RoundSettings,
    Sizes,
    tile_of,
)
from boosting.cuda.simt import (
    THREADS,
    atomic_add,
    block,
    blocks,
    device,
    kernel,
    shared_int64,
    thread,
)
from boosting.jit.intrinsics import widen
from boosting.trees.forest import LEAF


@device
def newest_entry(sizes: Sizes, counters: Array, number: int) -> Any:
    """Where `entries` has this round's tree."""
    return counters[FIRST_ENTRY] + counters[ROUND_IN_TURN] * sizes.trees + number


@device
def _store_node(tree: Record, grown: Record, features: Array, cuts: Array, node: Record) -> None:
    node.cover = grown.h / tree.hessian
    node.feature, node.left, node.level_start, node.level_count = LEAF, grown.left, 0, 0
    node.threshold, node.gain, node.missing_left = 0.0, 0.0, False
    if grown.left:
        node.feature, node.gain = grown.feature, grown.gain
        node.missing_left, node.level_count = grown.missing_left != 0, grown.level_count
        node.level_start = grown.level_start if grown.level_count else grown.last_bin
        if not grown.level_count:
            cut = features[grown.feature].cut + grown.last_bin - 1
            node.threshold = cuts[cut] if grown.last_bin else -math.inf


@kernel()
def store_trees(
    sizes: Sizes,
    counters: Array,
    trees: Array,
    nodes: Array,
    levels: Array,
    features: Array,
    cuts: Array,
    entries: Array,
    stored_nodes: Array,
    stored_levels: Array,
    remainders: Array,
) -> None:
    """All but the nodes' values."""
    shared = shared_int64()
    for number in range(block(), sizes.trees, blocks()):
        tree, root, first_level = trees[number], 0, 0
        if thread() == 0:
            root = atomic_add(counters, NODES_STORED, tree.stop)
            first_level = atomic_add(counters, LEVELS_STORED, tree.level_total)
            entry = entries[newest_entry(sizes, counters, number)]
            entry.node_start, entry.node_count = root, tree.stop
            entry.level_start, entry.level_count = first_level, tree.level_total
        root, first_level = broadcast(shared, root), broadcast(shared, first_level)
        for index in range(thread(), tree.stop, THREADS):
            grown, node = nodes[number, index], stored_nodes[root + index]
            _store_node(tree, grown, features[tree.table], cuts, node)
            remainders[number, 2 * index] = remainders[number, 2 * index + 1] = 0
        for place in range(thread(), tree.level_total, THREADS):
            stored_levels[first_level + place] = levels[number, place]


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
    for task in range(block(), sizes.trees * sizes.tiles, blocks()):
        number, start, stop = tile_of(task, sizes)
        table, output = bins[trees[number].table], trees[number].output
        for row in range(start + thread(), stop, THREADS):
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
    trees: Array,
    steps: Array,
    entries: Array,
    stored_nodes: Array,
    stored_levels: Array,
    bins: Array,
    margins: Array,
    shares: Array,
) -> None:
    """Add this round's trees, on all rows."""
    for task in range(block(), sizes.trees * sizes.tiles, blocks()):
        number, start, stop = tile_of(task, sizes)
        table, entry = bins[trees[number].table], entries[newest_entry(sizes, counters, number)]
        for row in range(start + thread(), stop, THREADS):
            margin = margins[number, row]
            value = _value(entry, stored_nodes, stored_levels, table[row])
            if loss.drops_trees:
                step = steps[counters[ROUND_IN_TURN]]
                margin, value = margin - (1 - step.kept) * shares[number, row], value * step.fresh
            margins[number, row] = margin + value


@kernel()
def end_round(counters: Array) -> None:
    """For one block."""
    for place in range(QUEUED + thread(), len(counters), THREADS):
        counters[place] = 0
    if thread() == 0:
        counters[ROUND_IN_TURN] += 1
