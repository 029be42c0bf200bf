"""A level's bookkeeping, with a block for each tree. Nodes get the model's numbers."""

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.blocks import scan
from boosting.cuda.formulas import (
    column_keys,
    improves,
    is_to_split,
    may_split,
    penalty_of,
    split_gain,
    start_children,
    start_root,
)
from boosting.cuda.gradients import ROOT_G, ROOT_H, ROOT_ROWS
from boosting.cuda.records import (
    LOW_HALF,
    TO_BUILD,
    TO_PART,
    TO_SEARCH,
    RoundSettings,
    Sizes,
    enqueue,
)
from boosting.cuda.sampling import origin, shuffle
from boosting.cuda.simt import THREADS, TILE_ROWS, device, kernel
from boosting.growers.params import Growth
from boosting.jit.intrinsics import widen


@device
def _without_rows(node: Record, parent: int) -> None:
    node.parent, node.slot, node.offer, node.start, node.stop = parent, -1, -1, 0, 0


@kernel()
def start_roots(sizes: Sizes, growth: Growth, trees: Array, roots: Array, nodes: Array) -> None:
    for number in simt.grid_range(sizes.trees):
        tree, root = trees[number], nodes[number, 0]
        start_root(growth, tree, root, roots[number, ROOT_G], roots[number, ROOT_H])
        _without_rows(root, 0)
        root.stop = roots[number, ROOT_ROWS]
        tree.first, tree.stop, tree.level_total = 0, 1, 0


@device
def _sample_columns(growth: Growth, tree: Record, depth: int, links: Array, chosen: Array) -> None:
    """The level's share of the tree's share."""
    fractions, keys = growth.column_fractions, column_keys(tree.key, depth, 0)
    by_tree = shuffle(links[0], tree.features, fractions[0], keys[0])
    by_level = shuffle(links[1], by_tree.kept, fractions[1], keys[1])
    for place in simt.thread_range(0, by_level.kept):
        chosen[place] = origin(by_tree, origin(by_level, place))
    if simt.thread() == 0:
        tree.chosen = by_level.kept


@kernel()
def open_level(
    sizes: Sizes,
    growth: Growth,
    depth: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    cursors: Array,
    candidates: Array,
    level_links: Array,
) -> None:
    """Give the level's nodes their rows, and queue them. A thread takes a root or two siblings."""
    for number in simt.block_range(sizes.trees):
        tree, own, siblings = trees[number], nodes[number], 2 if depth else 1
        if tree.first < tree.stop and (depth == 0 or growth.column_fractions[1] < 1):
            _sample_columns(growth, tree, depth, level_links[number], candidates[number])
        for first in range(tree.first + siblings * simt.thread(), tree.stop, siblings * THREADS):
            last = first + siblings - 1
            left, right = own[first], own[last]
            if depth:
                parent = own[left.parent]
                left.start, right.stop = parent.start, parent.stop
                left.stop = right.start = parent.start + (cursors[number, left.parent] >> 32)
            for index in range(first, last + 1):
                if may_split(growth, tree, own[index]):
                    own[index].offer = enqueue(queues, counters, depth, TO_SEARCH, number, index, 1)
            left_rows, right_rows = left.stop - left.start, right.stop - right.start
            if max(left.offer, right.offer) >= 0 and max(left_rows, right_rows) > sizes.few_rows:
                smaller, larger = (first, last) if left_rows <= right_rows else (last, first)
                tasks = min(left_rows, right_rows) // sizes.build_rows + 1
                place = enqueue(queues, counters, depth, TO_BUILD, number, smaller, tasks)
                slot = (depth & 1) * sizes.stored_slots + 2 * place
                own[larger].slot = slot + 1
                own[smaller].slot = slot


@device
def _knock_out(offers: Array, level: Array, slices: int) -> None:
    """Pair off each node's offers, round by round, until its first names the `winner` of all."""
    step = 1
    while step < slices:
        pairs = (slices + step - 1) // (2 * step)
        for pair in simt.thread_range(0, len(level) * pairs):
            node = level[pair // pairs]
            if node.offer >= 0:
                place = node.offer * slices + pair % pairs * 2 * step
                holder, rival = offers[place], offers[place + step].winner
                if improves(offers[holder.winner], offers[rival].score, offers[rival].feature):
                    holder.winner = rival
        simt.barrier()
        step *= 2


@device
def _split(
    growth: Growth, tree: Record, own: Array, index: int, offer: Record, bins: int, direction: float
) -> None:
    node = own[index]
    node.feature, node.last_bin = offer.feature, offer.last_bin
    node.missing_left, node.level_count = offer.missing_left, offer.level_count
    g, h = offer.g, offer.h
    if not offer.level_count and offer.last_bin == bins - 1:
        # No threshold lies above every number, so part missing from present the other way round.
        node.last_bin, node.missing_left, direction = 0, 1, -direction
        g, h = node.g - g, node.h - h
    left, right = own[node.left], own[node.left + 1]
    start_children(penalty_of(growth, tree, node), node, left, right, g, h, direction)
    _without_rows(left, index)
    _without_rows(right, index)


@kernel()
def split_level(
    sizes: Sizes,
    loss: RoundSettings,
    growth: Growth,
    depth: int,
    slices: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    cursors: Array,
    features: Array,
    directions: Array,
    offers: Array,
    offered_levels: Array,
    levels: Array,
) -> None:
    """Take each node's best offer if it is worthwhile. The children become the current level."""
    shared = simt.shared_int64()
    for number in simt.block_range(sizes.trees):
        tree, own = trees[number], nodes[number]
        first, stop, end, level_total = tree.first, tree.stop, tree.stop, tree.level_total
        _knock_out(offers, own[first:stop], slices)
        for batch in range(first, stop, THREADS):
            index, winner, claim = batch + simt.thread(), 0, widen(0)
            if index < stop and own[index].offer >= 0:
                winner = offers[own[index].offer * slices].winner
                own[index].score = offers[winner].score
                own[index].gain = split_gain(growth, tree, own[index])
                if is_to_split(growth, own[index]):
                    claim = (2 << 32) + offers[winner].level_count  # Nodes, and levels.
            before, total = scan(shared, claim)
            if claim:
                node, offer = own[index], offers[winner]
                node.left = end + (before >> 32)
                node.level_start = level_total + (before & LOW_HALF)
                for place in range(offer.level_count):
                    levels[number, node.level_start + place] = offered_levels[winner, place]
                where = tree.table, offer.feature
                _split(growth, tree, own, index, offer, features[where].bins, directions[where])
                cursors[number, index] = 0
                if (
                    loss.searches_leaves
                    or may_split(growth, tree, own[node.left])
                    or may_split(growth, tree, own[node.left + 1])
                ):
                    tasks = (node.stop - node.start - 1) // TILE_ROWS + 1
                    enqueue(queues, counters, depth, TO_PART, number, index, tasks)
            end, level_total = end + (total >> 32), level_total + (total & LOW_HALF)
        simt.barrier()
        if simt.thread() == 0:
            tree.first, tree.stop, tree.level_total = stop, end, level_total
