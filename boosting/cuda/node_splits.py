"""Each open node's best split. While nodes are few, several blocks share out one's features."""

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.blocks import broadcast
from boosting.cuda.formulas import derive, keep_fraction, penalty_of
from boosting.cuda.histograms import add_directly
from boosting.cuda.records import TO_SEARCH, Sizes, queue_size, queued
from boosting.cuda.simt import THREADS, device, kernel
from boosting.cuda.splitting import LANES, NodeHistogram, search_categorical, search_numeric
from boosting.growers.params import Growth
from boosting.growers.sampling import NODE_COLUMNS


@device
def _sample(
    shared: Array, tree: Record, node: Record, fraction: float, chosen: Array, sample: Array
) -> int:
    """Put the node's share of the level's features first in `sample`, and return their number."""
    for place in simt.thread_range(0, tree.chosen):
        sample[place] = chosen[place]
    simt.barrier()
    count = 0
    if simt.thread() == 0:
        key = derive(derive(tree.key, NODE_COLUMNS), node.path)
        count = keep_fraction(sample, tree.chosen, fraction, key)
    return broadcast(shared, count)  # type: ignore[no-any-return]


@device
def _build_own(
    cells: Array, numbers: Array, features: Array, table: Array, amounts: Array, rows: Array
) -> None:
    """One plane of a small node's histogram, for just the features that it may split on."""
    lane = simt.thread() % LANES
    for place in range(simt.thread() // LANES, len(numbers), THREADS // LANES):
        feature = features[numbers[place]]
        for cell in range(feature.cell + lane, feature.cell + feature.bins, LANES):
            cells[cell] = 0
    simt.barrier()
    for place in range(simt.thread() // LANES, len(numbers), THREADS // LANES):
        number, places = numbers[place], (lane, len(rows), LANES)
        add_directly(cells, features[number], table[:, number], amounts, rows, places)
    simt.barrier()


@kernel()
def search_nodes(
    sizes: Sizes,
    growth: Growth,
    depth: int,
    slices: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    candidates: Array,
    features: Array,
    directions: Array,
    bins: Array,
    order: Array,
    units: Array,
    histograms: Array,
    scratch: Array,
    offers: Array,
    offered_levels: Array,
) -> None:
    """Each block has a row of `scratch`, and a histogram of its own after the stored ones."""
    shared, by_node = simt.shared_int64(), growth.column_fractions[2]
    sample, keys = scratch[simt.block()], scratch[simt.block(), candidates.shape[1] :]
    for task in simt.block_range(queue_size(counters, depth, TO_SEARCH)[0] * slices):
        number, index = queued(queues, TO_SEARCH, task // slices)
        tree, node, part = trees[number], nodes[number, index], task % slices
        numbers, count, own = candidates[number], tree.chosen, features[tree.table]
        if by_node < 1:
            numbers, count = sample, _sample(shared, tree, node, by_node, numbers, sample)
        numbers = numbers[count * part // slices : count * (part + 1) // slices]
        cells = histograms[node.slot if node.slot >= 0 else 2 * sizes.stored_slots + simt.block()]
        for plane in range(1 + tree.wide if node.slot < 0 else 0):
            rows, amounts = order[depth & 1, number, node.start : node.stop], units[plane, number]
            _build_own(cells[plane * sizes.cells :], numbers, own, bins[tree.table], amounts, rows)
        penalty, offer = penalty_of(growth, tree, node), offers[task]
        search = NodeHistogram(cells, sizes.cells * tree.wide, node.g, node.h, penalty)
        leader = search_numeric(search, shared, numbers, own, directions[tree.table], offer)
        for place in range(len(numbers) if sizes.listed else 0):
            feature, levels = own[numbers[place]], offered_levels[task]
            if feature.levels > 0:
                few = feature.levels < growth.max_cat_to_onehot
                leader = search_categorical(
                    search, shared, numbers[place], feature, few, keys, leader, offer, levels
                )
        simt.barrier()
