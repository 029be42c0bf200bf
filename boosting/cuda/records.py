"""What kernels share. A round grows one tree for each fold and output, all level by level."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.cuda.simt import TILE_ROWS, atomic_add, device
from boosting.growers.nodes import NODE_FIELDS


def record(integers: str, floats: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype([*fields, *((name, np.float64) for name in floats.split())], align=True)


class Sizes(NamedTuple):
    trees: int
    outputs: int
    rows: int  # The training table's, and then those of the eval sets.
    tiles: int  # Of TILE_ROWS, that cover them.
    cells: int  # In one plane of a histogram.
    stored_slots: int  # Histograms that a level may keep. Even levels use the first, odd the next.
    few_rows: int  # A node of no more keeps no histogram: whoever searches it builds one.
    build_rows: int  # The rows of a task of `build_histograms`.
    listed: int  # The most levels that a split lists.


class RoundSettings(NamedTuple):
    kind: int
    subsample: float
    is_weighted: bool
    searches_leaves: bool
    drops_trees: bool


# `cell` is where its bins start in a histogram, and `cut` where its cuts do. A small node's
# histogram leaves out the `common` bin, which is -1 for none. `levels` is -1 for a number.
FEATURE = record("cell bins cut levels common")

# `gradient` and `hessian` are the integer units in 1.0. The current level is nodes `first` to
# `stop`, and may split on the tree's first `chosen` candidates. The last two are its loss's.
TREE = record(
    "fold table output features key wide ready first stop chosen level_total",
    "gradient hessian weight_unit setting kink_width",
)
# A node's rows are `order[depth % 2, tree, start:stop]`. `slot` is its histogram and `offer` its
# place among the level's open nodes; either is -1 if it has none. In the search for leaf values,
# a large leaf's `slot` is its place in the queue.
GROWING = np.dtype(
    NODE_FIELDS
    + record("depth left feature missing_left level_count level_start last_bin").descr
    + record("parent start stop slot offer").descr,
    align=True,
)
# `g` and `h` are the left sums. `winner` is the place of the best offer that this one has met.
OFFER = record("feature last_bin missing_left level_count g h winner", "score")
SELECTION = record("prefix below same", "wanted")  # See `line_search.Selection`.
ENTRY = record("node_start node_count level_start level_count")  # Where a finished tree is stored.
STEP = record("start stop", "kept fresh")  # A round of DART: its range of DROPPED, and its factors.
DROPPED = record("iteration output", "weight")

# Places in `counters`. A turn is the rounds between two visits of the host.
FIRST_ROUND, FIRST_ENTRY, ROUND_IN_TURN, NODES_STORED, LEVELS_STORED, DIVERGED, QUEUED = range(7)
# Each level has queues of nodes, with a counter each from QUEUED on. The last holds the leaves of
# all levels that are searched by several blocks, and is counted with the first level's.
TO_BUILD, TO_SEARCH, TO_PART, TO_WEIGH = range(4)
QUEUES = 4
LOW_HALF = 2**32 - 1


@device
def tile_of(task: int, sizes: Sizes) -> tuple[int, int, int]:
    """(tree or fold, first row, end) of a task."""
    owner = task // sizes.tiles
    start = (task - owner * sizes.tiles) * TILE_ROWS
    return owner, start, min(start + TILE_ROWS, sizes.rows)


@device
def enqueue(
    queues: Array, counters: Array, depth: int, kind: int, tree: int, node: int, tasks: int
) -> int:
    """Returns the node's place. One addition counts both nodes and tasks, so both rise together."""
    before = atomic_add(counters, QUEUED + QUEUES * depth + kind, (1 << 32) + tasks)
    place = before >> 32
    queues[kind, place, 0], queues[kind, place, 1] = (tree << 32) + node, before & LOW_HALF
    return place  # type: ignore[no-any-return]


@device
def queue_size(counters: Array, depth: int, kind: int) -> tuple[int, int]:
    """(nodes, tasks)."""
    both = counters[QUEUED + QUEUES * depth + kind]
    return both >> 32, both & LOW_HALF


@device
def queued(queues: Array, kind: int, place: int) -> tuple[int, int]:
    """(tree, node)."""
    return queues[kind, place, 0] >> 32, queues[kind, place, 0] & LOW_HALF


@device
def find_task(queues: Array, kind: int, count: int, task: int) -> tuple[int, int, int]:
    """(tree, node, which of the node's tasks this is)."""
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) >> 1
        if queues[kind, middle, 1] <= task:
            low = middle
        else:
            high = middle
    tree, node = queued(queues, kind, low)
    return tree, node, task - queues[kind, low, 1]
