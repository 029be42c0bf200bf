"""The rows in each leaf of new trees: their remainders, and later their share of the margins."""

from boosting.arrays import Array
from boosting.cpu.columns import Columns
from boosting.cpu.fixed_point import FixedPoint, unpack_remainders
from boosting.cpu.routing import ROUTED_ROWS, find_last_bins, find_leaves
from boosting.cuts import Cuts
from boosting.jit.compiler import helper, kernel
from boosting.jit.intrinsics import pointer, record_at, widen
from boosting.jit.references import reference
from boosting.jit.team import Team, tasks
from boosting.trees import Forest


@helper
def sum_remainders(
    team: Team,
    columns: Columns,
    cuts: Cuts,
    trees: Forest,
    fixed: FixedPoint,
    last_bins: Array,
    leaves: Array,
    sums: Array,
) -> None:
    """Note each row's leaf in `leaves`, int32 (output, row), and add up the remainders in `sums`,
    int64 (worker, node, 2), for the first worker. `last_bins` is scratch, an int64 a node."""
    outputs, size = leaves.shape
    count = 2 * trees.node_starts[outputs]
    find_last_bins(cuts, trees, last_bins)
    for worker in range(team.size):
        own = pointer(sums, 2 * worker * sums.shape[1])
        for at in range(count):
            own[at] = 0
    arguments = reference(columns), trees, reference(fixed), last_bins, leaves, sums
    _sum_blocks(team, -(-size // ROUTED_ROWS) * outputs, arguments)
    for worker in range(1, team.size):
        first, own = pointer(sums, 0), pointer(sums, 2 * worker * sums.shape[1])
        for at in range(count):
            first[at] += own[at]


@tasks
def _sum_blocks(
    task: int,
    worker: int,
    columns: Columns,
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
    own = pointer(sums, 2 * (worker * sums.shape[1] + trees.node_starts[output]))
    remainders = pointer(fixed.second, output * size + start)
    for row in range(count):
        (g, h), cell = unpack_remainders(remainders[row]), pointer(own, 2 * widen(found[row]))
        cell[0] += g
        cell[1] += h


@kernel
def add_leaves(team: Team, trees: Forest, leaves: Array, margins: Array) -> None:
    """Add a tree to each output's margins, given each row's leaf in it."""
    outputs, size = margins.shape
    _add_blocks(team, -(-size // ROUTED_ROWS) * outputs, (trees, leaves, margins))


@tasks
def _add_blocks(task: int, worker: int, trees: Forest, leaves: Array, margins: Array) -> None:
    outputs, size = margins.shape
    start, output = task // outputs * ROUTED_ROWS, task % outputs
    nodes = pointer(trees.nodes, trees.node_starts[output])
    found, sums = pointer(leaves, output * size + start), pointer(margins, output * size + start)
    for row in range(min(ROUTED_ROWS, size - start)):
        sums[row] += record_at(nodes, found[row]).value
