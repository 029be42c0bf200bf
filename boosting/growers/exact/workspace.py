"""The settings and scratch memory of the grower on sorted columns.

Columns are grouped in blocks, the units of parallel work. In each block a node owns one span of
entries, which a split partitions in place and in order, so nothing is ever sorted again.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, aligned
from boosting.data.binned_rows import LANES
from boosting.growers.exact.sorted_columns import SortedTable
from boosting.growers.nodes import NODE_FIELDS
from boosting.growers.params import UNLIMITED, Growth

GRADIENT, SQUARES, ENTROPY, ERRORS = range(4)  # SQUARES is squared error, and also Gini.
LOOKAHEAD = 24  # Entries by which prefetching runs ahead.

_BLOCK_ENTRIES = 2**15
_BLOCKS, _BLOCKS_PER_THREAD = 32, 4

# A node while its tree grows, or the best split that a worker has found for it.
GROWING = np.dtype(
    NODE_FIELDS
    + [(name, np.int64) for name in ("depth", "left", "feature")]
    + [(name, np.int64) for name in ("first_row", "rows", "slot", "channels")]
    + [(name, np.int64) for name in ("below", "above", "level_start", "level_count")]
    + [("missing_left", np.bool_)],
    align=True,
)


class SplitRules(NamedTuple):
    """What `Growth` does not say."""

    criterion: int = GRADIENT
    max_bin: int = UNLIMITED
    min_split_rows: int = 2
    min_leaf_rows: int = 1
    classes: int = 0  # 0 unless the labels are class numbers.


class ExactWorkspace(NamedTuple):
    """Memory is reserved for the largest possible tree, but costs only where it is touched."""

    entries: Array  # The working copy of the table's.
    blocks: Array  # The first column of each, and the number of columns.
    statistics: Array  # int64 (row, 2): gradient and hessian in integer units.
    rows: Array  # int64: a node's rows are consecutive.
    sides: Array  # uint8 by row: 1 to go left.
    nodes: Array  # GROWING, in the order of their birth.
    levels: Array  # uint16 (node, level): the left levels of categorical splits.
    spans: Array  # int32 (slot, block, 2): start and stop in `entries`. An open node has a slot.
    free_slots: Array  # A count, how many slots were ever used, and then the free ones.
    urgencies: Array  # With `queue`, the heap of open nodes.
    queue: Array
    allowed: Array  # uint8 (child, column): column sampling.
    channels: Array  # int32 by row: its class, numbered among those in its node.
    totals: Array  # int64 (child, channel): a node's sum of gradients.
    offers: Array  # GROWING (worker, child)
    offered_levels: Array  # uint16 (worker, child, level)
    tallies: Array  # int64 (worker, 3, place)
    scratch: Array  # int64 (worker, place)


class IntegerScale(NamedTuple):
    """Integer units in 1.0. Integer sums are exact, so equal splits tie exactly."""

    gradient: float
    hessian: float


class ExactJob(NamedTuple):
    """Everything that growing one tree reads and writes."""

    table: SortedTable
    growth: Growth
    rules: SplitRules
    scale: IntegerScale
    labels: Array  # float64 by row; empty for GRADIENT.
    work: ExactWorkspace


def allocate(
    table: SortedTable, growth: Growth, rules: SplitRules, rows: int, workers: int
) -> ExactWorkspace:
    columns, size = table.columns, len(table.entries)
    count = min(size // _BLOCK_ENTRIES + 1, max(_BLOCKS, _BLOCKS_PER_THREAD * workers))
    firsts = columns["start"].searchsorted(np.arange(count) * size // count)
    blocks = np.union1d(firsts, [len(columns)]).astype(np.int64)
    widest = int((columns["stop"][blocks[1:] - 1] - columns["start"][blocks[:-1]]).max())
    ranks = columns["end"] - columns["missing"]
    most_levels = int(ranks[columns["levels"] >= 0].max(initial=0))
    listed = min(most_levels, growth.max_cat_threshold)
    leaves = min(rows, growth.max_leaves, 2 ** min(growth.max_depth, 31))
    channels, places = max(1, rules.classes), int(ranks.max()) + 2 * LANES
    spare = max(widest, rows, len(columns), 3 * (channels + places))
    return ExactWorkspace(
        np.zeros(size + LOOKAHEAD, np.int64),
        blocks,
        aligned((rows, 2), np.int64),
        np.empty(rows, np.int64),
        np.empty(rows, np.uint8),
        np.empty(2 * leaves, GROWING),
        np.empty((2 * leaves, listed), np.uint16),
        np.empty((leaves + 1, len(blocks) - 1, 2), np.int32),
        np.empty(leaves + 3, np.int64),
        np.empty(leaves + 1),
        np.empty(2 * leaves, np.int64),
        np.empty((2, len(columns)), np.uint8),
        np.zeros(rows, np.int32),
        np.empty((2, channels), np.int64),
        aligned((workers, 2), GROWING, zeroed=True),
        np.empty((workers, 2, listed), np.uint16),
        aligned((workers, 3, places), np.int64),
        aligned((workers, spare + LANES), np.int64),
    )
