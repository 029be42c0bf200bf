"""Each open node's best split. While nodes are few, several blocks share out one's features."""

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.formulas import column_keys, penalty_of
from boosting.cuda.records import TO_SEARCH, Sizes, queue_size, queued
from boosting.cuda.sampling import origin, shuffle
from boosting.cuda.simt import THREADS, Kernel, device, kernel
from boosting.cuda.splitting import LANES, NodeHistogram, search_categorical, search_numeric
from boosting.growers.params import Growth
from boosting.jit.intrinsics import widen


@device
def _sample(
    tree: Record, node: Record, fraction: float, chosen: Array, share: tuple[int, int], room: Array
) -> int:
    """Start `room` with this block's share of the node's features, and return their number."""
    key = column_keys(tree.key, node.depth, node.path)[2]
    by_node, (part, slices) = shuffle(room[tree.chosen :], tree.chosen, fraction, key), share
    start, stop = by_node.kept * part // slices, by_node.kept * (part + 1) // slices
    for place in simt.thread_range(start, stop):
        room[place - start] = chosen[origin(by_node, place)]
    simt.barrier()
    return stop - start


@device
def _build_own(
    cells: Array,
    numbers: Array,
    features: Array,
    categorical: bool,
    table: Array,
    amounts: Array,
    rows: Array,
) -> None:
    """One plane of a small node's histogram, for just the features that are to be searched."""
    lane = simt.thread() % LANES
    for place in range(simt.thread() // LANES, len(numbers), THREADS // LANES):
        feature = features[numbers[place]]
        if (feature.levels >= 0) == categorical:
            for cell in range(feature.cell + lane, feature.cell + feature.bins, LANES):
                cells[cell] = 0
    simt.barrier()
    for place in range(simt.thread() // LANES, len(numbers), THREADS // LANES):
        feature, column = features[numbers[place]], table[:, numbers[place]]
        for at in range(lane, len(rows) if (feature.levels >= 0) == categorical else 0, LANES):
            found = widen(column[rows[at]])
            if found != feature.common:
                simt.atomic_add(cells, feature.cell + found, amounts[rows[at]])
    simt.barrier()


def _search_kernel(name: str, categorical: bool) -> Kernel:
    """Each kind of feature has its own, since one for both runs out of registers."""

    def search(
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
        for task in simt.block_range(queue_size(counters, depth, TO_SEARCH)[0] * slices):
            number, index = queued(queues, TO_SEARCH, task // slices)
            tree, node, room = trees[number], nodes[number, index], scratch[simt.block()]
            count = _sample(tree, node, by_node, candidates[number], (task % slices, slices), room)
            numbers, own, slot = room[:count], features[tree.table], node.slot
            cells = histograms[slot if slot >= 0 else 2 * sizes.stored_slots + simt.block()]
            for plane in range(1 + tree.wide if slot < 0 else 0):
                rows, amounts = (
                    order[depth & 1, number, node.start : node.stop],
                    units[plane, number],
                )
                part = cells[plane * sizes.cells :]
                _build_own(part, numbers, own, categorical, bins[tree.table], amounts, rows)
            penalty, offer = penalty_of(growth, tree, node), offers[task]
            histogram = NodeHistogram(cells, sizes.cells * tree.wide, node.g, node.h, penalty)
            if categorical:
                for place in range(count):
                    feature, levels = own[numbers[place]], offered_levels[task]
                    if feature.levels > 0:
                        few, keys = feature.levels < growth.max_cat_to_onehot, room[count:]
                        search_categorical(
                            histogram, shared, numbers[place], feature, few, keys, offer, levels
                        )
            else:
                if simt.thread() == 0:
                    offer.winner = task
                search_numeric(histogram, shared, numbers, own, directions[tree.table], offer)
            simt.barrier()

    search.__name__ = search.__qualname__ = name
    return kernel(resident=2)(search)


offer_thresholds = _search_kernel("offer_thresholds", categorical=False)  # Starts every offer.
offer_levels = _search_kernel("offer_levels", categorical=True)  # Improves on them.
