"""Storing new trees: their splits, and values from sums that their rows' remainders complete."""

from boosting.arrays import Array
from boosting.cuda import simt
from boosting.cuda.blocks import add_in_halves, broadcast, joined_halves
from boosting.cuda.formulas import bin_threshold, leaf_output, unpack_remainders, write_node
from boosting.cuda.margins import find_leaf, newest_entry
from boosting.cuda.records import LEVELS_STORED, NODES_STORED, RoundSettings, Sizes, tile_of
from boosting.cuda.simt import SIMULATED, THREADS, kernel
from boosting.growers.params import Growth

_SUMS = 8 if SIMULATED else 2048  # That shared memory holds: two for each node.


@kernel()
def write_splits(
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
    shared = simt.shared_int64()
    for number in simt.block_range(sizes.trees):
        tree, root, first_level = trees[number], 0, 0
        if simt.thread() == 0:
            root = simt.atomic_add(counters, NODES_STORED, tree.stop)
            first_level = simt.atomic_add(counters, LEVELS_STORED, tree.level_total)
            entry = entries[newest_entry(sizes, counters, number)]
            entry.node_start, entry.node_count = root, tree.stop
            entry.level_start, entry.level_count = first_level, tree.level_total
        root, first_level = broadcast(shared, root), broadcast(shared, first_level)
        for index in simt.thread_range(0, tree.stop):
            grown, node = nodes[number, index], stored_nodes[root + index]
            if is_numeric := grown.left != 0 and grown.level_count == 0:
                first_cut = features[tree.table, grown.feature].cut
                grown.threshold = bin_threshold(cuts, first_cut, grown.last_bin)
            write_node(tree, grown, grown.left, grown.level_start if grown.left else 0, node)
            if is_numeric:
                node.level_start = grown.last_bin
            remainders[number, 2 * index] = remainders[number, 2 * index + 1] = 0
        for place in simt.thread_range(0, tree.level_total):
            stored_levels[first_level + place] = levels[number, place]


@kernel(THREADS, 8 * _SUMS)
def find_leaves(
    sizes: Sizes,
    loss: RoundSettings,
    counters: Array,
    trees: Array,
    entries: Array,
    stored_nodes: Array,
    stored_levels: Array,
    bins: Array,
    units: Array,
    leaves: Array,
    remainders: Array,
) -> None:
    """Note each row's leaf, and add its remainders to the leaf's. A tree's first nodes are summed
    in shared memory. Any others get few rows each."""
    halves = simt.shared_int32()
    for task in simt.block_range(sizes.trees * sizes.tiles):
        number, start, stop = tile_of(task, sizes)
        has_remainders = trees[number].ready and not (trees[number].wide or loss.searches_leaves)
        table, entry = bins[trees[number].table], entries[newest_entry(sizes, counters, number)]
        sums, cells = remainders[number], min(2 * entry.node_count, _SUMS)
        for cell in simt.thread_range(0, cells):
            halves[cell] = halves[_SUMS + cell] = 0
        simt.barrier()
        for row in simt.thread_range(start, stop):
            rests = units[1, number, row] if has_remainders else 0
            leaves[number, row] = leaf = find_leaf(entry, stored_nodes, stored_levels, table[row])
            if rests:
                (g, h), cell = unpack_remainders(rests), 2 * leaf
                if cell < cells:
                    add_in_halves(halves, cell, _SUMS + cell, g)
                    add_in_halves(halves, cell + 1, _SUMS + cell + 1, h)
                else:
                    simt.atomic_add(sums, cell, g)
                    simt.atomic_add(sums, cell + 1, h)
        simt.barrier()
        for cell in simt.thread_range(0, cells):
            total = joined_halves(halves, cell, _SUMS + cell)
            if total:
                simt.atomic_add(sums, cell, total)


@kernel()
def write_values(
    sizes: Sizes,
    growth: Growth,
    counters: Array,
    trees: Array,
    nodes: Array,
    entries: Array,
    stored_nodes: Array,
    remainders: Array,
) -> None:
    for number in simt.block_range(sizes.trees):
        tree, entry = trees[number], entries[newest_entry(sizes, counters, number)]
        for index in simt.thread_range(0, entry.node_count):
            g, h = remainders[number, 2 * index], remainders[number, 2 * index + 1]
            value = leaf_output(growth, tree, nodes[number, index], g, h)
            stored_nodes[entry.node_start + index].value = value
