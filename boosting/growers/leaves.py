"""The rows in each leaf of new trees: their remainders, and later their share of the margins."""

import numpy as np

from boosting.arrays import Array
from boosting.data.binned_columns import BinnedColumns
from boosting.data.binning import Cuts
from boosting.growers.binned_predictor import ROUTED_ROWS, find_last_bins, find_leaves
from boosting.growers.fixed_point import FixedPoint, unpack_remainders
from boosting.jit.compiler import helper, inline, kernel
from boosting.jit.intrinsics import pointer, pointer_as, record_at, row_of, widen
from boosting.jit.references import reference
from boosting.jit.team import Team, tasks
from boosting.jit.vectors import convert, lane_sum, load, store, swap_lanes, to_bits
from boosting.trees.forest import Forest

_LANES = 16
# A node has four pairs of sums, which rows use in turn: an addition to one would wait for the last.
NODE_SUMS = 8


@helper
def sum_remainders(
    team: Team,
    columns: BinnedColumns,
    cuts: Cuts,
    trees: Forest,
    fixed: FixedPoint,
    last_bins: Array,
    leaves: Array,
    sums: Array,
) -> None:
    """Note each row's leaf in `leaves`, int32 (output, row), and add up the remainders in `sums`,
    int64 (worker, node, NODE_SUMS), for the first worker and as each node's first pair.
    `last_bins` is scratch, an int64 a node."""
    outputs, size = leaves.shape
    count = NODE_SUMS * trees.node_starts[outputs]
    find_last_bins(cuts, trees, last_bins)
    for worker in range(team.size):
        own = row_of(sums, worker)
        for at in range(count):
            own[at] = 0
    arguments = reference(columns), trees, reference(fixed), last_bins, leaves, sums
    _sum_blocks(team, -(-size // ROUTED_ROWS) * outputs, arguments)
    for at in range(0, count, NODE_SUMS):
        total = load(sums, at, NODE_SUMS)
        for worker in range(1, team.size):
            total += load(row_of(sums, worker), at, NODE_SUMS)
        total += swap_lanes(total, 4)
        store(sums, at, total + swap_lanes(total, 2))


@tasks
def _sum_blocks(
    task: int,
    worker: int,
    columns: BinnedColumns,
    trees: Forest,
    fixed: FixedPoint,
    last_bins: Array,
    leaves: Array,
    sums: Array,
) -> None:
    outputs, size = leaves.shape
    start, output = task // outputs * ROUTED_ROWS, task % outputs
    count, found = min(ROUTED_ROWS, size - start), pointer(leaves, output * size + start)
    find_leaves(columns, trees, output, last_bins, start, count, found)
    if fixed.scales[output].wide:
        return
    own = pointer(row_of(sums, worker), NODE_SUMS * trees.node_starts[output])
    remainders = pointer(fixed.second, output * size + start)
    halves = pointer_as(remainders, np.int32)
    for first in range(0, count, _LANES):
        if not to_bits(load(found, first, _LANES) != found[first]):
            g_lanes, h_lanes = unpack_remainders(load(remainders, first, _LANES))
            own[NODE_SUMS * found[first]] += lane_sum(g_lanes)
            own[NODE_SUMS * found[first] + 1] += lane_sum(h_lanes)
            continue
        for step in range(_LANES):
            both = swap_lanes(convert(load(halves, 2 * (first + step), 2), np.int64), 1)
            at = NODE_SUMS * widen(found[first + step]) + 2 * step % NODE_SUMS
            store(own, at, load(own, at, 2) + both)


@inline
def add_leaves(team: Team, trees: Forest, leaves: Array, margins: Array) -> None:
    """Add a tree to each output's margins, given each row's leaf in it."""
    outputs, size = margins.shape
    _add_blocks(team, -(-size // ROUTED_ROWS) * outputs, (trees, leaves, margins))


add_leaves_kernel = kernel(add_leaves)


@tasks
def _add_blocks(task: int, worker: int, trees: Forest, leaves: Array, margins: Array) -> None:
    outputs, size = margins.shape
    start, output = task // outputs * ROUTED_ROWS, task % outputs
    nodes = pointer(trees.nodes, trees.node_starts[output])
    found, sums = pointer(leaves, output * size + start), pointer(margins, output * size + start)
    for row in range(min(ROUTED_ROWS, size - start)):
        sums[row] += record_at(nodes, found[row]).value
