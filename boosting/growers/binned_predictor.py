"""Sending binned rows down finished trees, to update their margins during training."""

import numpy as np

from boosting.arrays import WORD, Array
from boosting.data.binned_columns import BinnedColumns
from boosting.data.binning import Cuts
from boosting.growers.partition import bin_test, partition
from boosting.jit.compiler import helper, inline, kernel
from boosting.jit.instruction_sets import HAS_MASKS
from boosting.jit.intrinsics import (
    Pointer,
    count_bits,
    lowest_bit,
    pointer,
    record_at,
    stack_array,
    widen,
)
from boosting.jit.references import reference
from boosting.jit.sorting import count_below
from boosting.jit.team import Team, is_dismissed, tasks
from boosting.jit.vectors import from_bits, load, splat, store, where
from boosting.trees.forest import LEAF, Forest

ROUTED_ROWS = 8192
_SET = 2 * (ROUTED_ROWS // WORD + 1)
_DEPTH = 16  # Smaller children go first, so at most log2(ROUTED_ROWS) + 1 sets wait.
_STACK = _DEPTH * _SET
_WAITING = 4 * _DEPTH
_LANES = 16
_FEW_ROWS = 4


@kernel
def route(
    team: Team, columns: BinnedColumns, cuts: Cuts, trees: Forest, last_bins: Array, margins: Array
) -> None:
    """Add each tree to its output's margins. `last_bins` is scratch, an int64 for each node."""
    find_last_bins(cuts, trees, last_bins)
    blocks = -(-columns.rows // ROUTED_ROWS)
    _route_blocks(
        team, blocks * len(margins), (team, reference(columns), trees, last_bins, margins)
    )


@inline
def find_last_bins(cuts: Cuts, trees: Forest, last_bins: Array) -> None:
    for index in range(trees.node_starts[len(trees.node_starts) - 1]):
        node = trees.nodes[index]
        if node.feature != LEAF:
            first, stop = cuts.starts[node.feature], cuts.starts[node.feature + 1]
            below = count_below(pointer(cuts.values, first), stop - first, node.threshold)
            last_bins[index] = below + (node.threshold > -np.inf)  # Any other is itself a cut.


@tasks
def _route_blocks(
    task: int,
    worker: int,
    team: Team,
    columns: BinnedColumns,
    trees: Forest,
    last_bins: Array,
    margins: Array,
) -> None:
    outputs, size = margins.shape
    start, output = task // outputs * ROUTED_ROWS, task % outputs
    count = min(ROUTED_ROWS, size - start)
    found, sums = stack_array(np.int32, ROUTED_ROWS), pointer(margins, output * size + start)
    for tree in range(output, len(trees.node_starts) - 1, outputs):
        if is_dismissed(team):
            return
        find_leaves(columns, trees, tree, last_bins, start, count, found)
        nodes = pointer(trees.nodes, trees.node_starts[tree])
        for row in range(count):
            sums[row] += record_at(nodes, found[row]).value


@helper
def find_leaves(
    columns: BinnedColumns,
    trees: Forest,
    tree: int,
    last_bins: Array,
    start: int,
    count: int,
    found: Pointer,
) -> None:
    """Note the leaves of `count` rows from `start`, by their numbers within the tree."""
    root = trees.node_starts[tree]
    nodes, levels = pointer(trees.nodes, root), pointer(trees.levels, trees.level_starts[tree])
    # A waiting node is four integers: its number, words, rows, and where its set is.
    sets, waiting = stack_array(np.int64, _STACK), stack_array(np.int64, _WAITING)
    for place in range(_DEPTH):
        waiting[4 * place + 3] = place * _SET
    for word in range(count // WORD):
        sets[2 * word], sets[2 * word + 1] = start + word * WORD, -1
    _note(waiting, 0, count // WORD, count, 0)
    top = 0
    while top >= 0:
        entry, above = pointer(waiting, 4 * top), pointer(waiting, 4 * top + 4)
        index, words, size, own = entry[0], entry[1], entry[2], entry[3]
        node, rows = record_at(nodes, index), pointer(sets, own)
        if node.feature == LEAF or not words:
            _mark(rows, words, index, pointer(found, -start))
            top -= 1
            continue
        test = bin_test(node, last_bins[root + index], pointer(levels, node.level_start))
        spare = above[3]
        parts = partition(columns, test, rows, words, pointer(sets, spare))
        left, right = (above, entry) if 2 * parts.left_rows <= size else (entry, above)
        _note(left, widen(node.left), parts.left_words, parts.left_rows, own)
        _note(right, node.left + 1, parts.right_words, size - parts.left_rows, spare)
        top += 1


@inline
def _note(entry: Pointer, node: int, words: int, rows: int, place: int) -> None:
    entry[0], entry[1], entry[2], entry[3] = node, words, rows, place


@inline
def _mark(rows: Pointer, words: int, leaf: int, found: Pointer) -> None:
    number = splat(np.int32(leaf), _LANES)
    for entry in range(words):
        first, mask = rows[2 * entry], rows[2 * entry + 1]
        if not HAS_MASKS and count_bits(mask) <= _FEW_ROWS:
            # Without AVX-512 a blend is slow. Once the rows run out, the first is written again.
            pending = mask
            for _ in range(_FEW_ROWS):
                found[first + lowest_bit(pending if pending else mask)] = leaf
                pending &= pending - 1
            continue
        for step in range(0, WORD, _LANES):
            old = load(found, first + step, _LANES)
            store(found, first + step, where(from_bits(mask >> step, _LANES), number, old))
