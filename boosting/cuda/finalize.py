"""The values of new trees' nodes, from sums that their rows' remainders complete."""

from boosting.arrays import Array
from boosting.cuda.formulas import output_of, unpack_remainders
from boosting.cuda.histograms import GROUP_CELLS, add_in_halves, joined_halves
from boosting.cuda.margins import find_leaf, newest_entry
from boosting.cuda.records import Sizes, tile_of
from boosting.cuda.simt import (
    THREADS,
    atomic_add,
    barrier,
    block,
    blocks,
    kernel,
    shared_int32,
    thread,
)
from boosting.growers.params import Growth


@kernel(THREADS, 8 * GROUP_CELLS)
def sum_remainders(
    sizes: Sizes,
    counters: Array,
    trees: Array,
    entries: Array,
    stored_nodes: Array,
    stored_levels: Array,
    bins: Array,
    units: Array,
    remainders: Array,
) -> None:
    """A tree's first nodes are summed in shared memory. Any others get few rows each."""
    halves = shared_int32()
    for task in range(block(), sizes.trees * sizes.tiles, blocks()):
        number, start, stop = tile_of(task, sizes)
        if trees[number].wide or not trees[number].ready:
            continue
        table, entry = bins[trees[number].table], entries[newest_entry(sizes, counters, number)]
        sums, cells = remainders[number], min(2 * entry.node_count, GROUP_CELLS)
        for cell in range(thread(), cells, THREADS):
            halves[cell] = halves[GROUP_CELLS + cell] = 0
        barrier()
        for row in range(start + thread(), stop, THREADS):
            if units[1, number, row]:
                g, h = unpack_remainders(units[1, number, row])
                cell = 2 * find_leaf(entry, stored_nodes, stored_levels, table[row])
                if cell < cells:
                    add_in_halves(halves, cell, g, True)
                    add_in_halves(halves, cell + 1, h, True)
                else:
                    atomic_add(sums, cell, g)
                    atomic_add(sums, cell + 1, h)
        barrier()
        for cell in range(thread(), cells, THREADS):
            total = joined_halves(halves, cell)
            if total:
                atomic_add(sums, cell, total)


@kernel()
def fill_values(
    sizes: Sizes,
    growth: Growth,
    counters: Array,
    trees: Array,
    nodes: Array,
    entries: Array,
    stored_nodes: Array,
    remainders: Array,
) -> None:
    for number in range(block(), sizes.trees, blocks()):
        tree, entry = trees[number], entries[newest_entry(sizes, counters, number)]
        for index in range(thread(), entry.node_count, THREADS):
            g, h = remainders[number, 2 * index], remainders[number, 2 * index + 1]
            value = output_of(growth, tree, nodes[number, index], g, h)
            stored_nodes[entry.node_start + index].value = value
