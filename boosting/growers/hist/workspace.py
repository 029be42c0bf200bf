"""The settings and scratch memory of the histogram grower."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import WORD, Array, Record, aligned, word_count
from boosting.data.binned_columns import BinnedColumns
from boosting.data.binned_rows import CATEGORICAL, LANES, BinnedRows, HistogramLayout
from boosting.data.binning import Cuts
from boosting.growers.finalize import blank_forest
from boosting.growers.fixed_point import FixedPoint
from boosting.growers.hist.small_nodes import tall_cells
from boosting.growers.leaves import NODE_SUMS
from boosting.growers.nodes import NODE_FIELDS
from boosting.growers.params import Growth, Variation
from boosting.jit.compiler import inline
from boosting.jit.intrinsics import Pointer, atomic_add, pointer, row_of, widen
from boosting.trees.forest import Forest

# A node while its tree grows. Its rows and its histogram each occupy a slot.
GROWING = np.dtype(
    NODE_FIELDS
    + [(name, np.int64) for name in ("left_g", "left_h")]
    + [(name, np.int32) for name in ("output", "depth", "left", "rows", "words")]
    + [(name, np.int32) for name in ("row_slot", "histogram_slot")]
    + [(name, np.int32) for name in ("feature", "last_bin", "level_count")]
    + [("missing_left", np.bool_), ("direction", np.int8)],  # Its children's monotone constraint.
    align=True,
)

# Places in `HistWorkspace.counters`, a cache line apart.
NODES_USED, SLOTS_USED, OVERFLOW, MAILBOX, UNFINISHED = range(0, 40, 8)
_BATCHED_CELLS = 2**15
TOO_FEW_NODES, TOO_FEW_SLOTS, DIVERGED = 1, 2**20, 2**40  # Added up in the OVERFLOW counter.


class HistWorkspace(NamedTuple):
    """Arrays with a `worker` axis give each thread a row of its own."""

    nodes: Array  # GROWING: the roots, then all other nodes in the order of their birth.
    levels: Array  # uint16 (node, level): the left levels of categorical splits.
    offers: Array  # GROWING (worker, child): the best split that a worker has seen.
    offered_levels: Array  # uint16 (worker, child, level)
    histograms: Array  # int64 (plane, slot, cell). The first slots hold workers' partial sums.
    roots: Array  # int64 (batch of classes, share of rows, cell, class)
    row_sets: Array  # int64 (slot, 2 x word)
    free_slots: Array  # int32 (worker, entry, 2): a count, then (row slot, histogram slot) pairs.
    open_nodes: Array  # int64 (worker, entry)
    lanes: Array  # uint8 (worker, 3, group): features allowed to each child, and to the tree.
    scratch: Array  # int64 (worker, entry)
    pooled: Array  # int64 (worker, entry): what a set of nodes adds up to, in one group.
    last_bins: Array  # int64 per finished node
    remainders: Array  # int64 (worker, finished node, NODE_SUMS)
    leaves: Array  # int32 (output, row)
    queue: Array  # int64: numbers of nodes, for the leader's use.
    counters: Array
    tall_cells: int  # See `small_nodes`.


class HistJob(NamedTuple):
    """Everything that growing a round's trees reads and writes."""

    columns: BinnedColumns
    rows: BinnedRows
    layout: HistogramLayout
    cuts: Cuts
    growth: Growth
    fixed: FixedPoint
    work: HistWorkspace
    variation: Variation | None = None


def allocate(
    layout: HistogramLayout,
    growth: Growth,
    rows: int,
    outputs: int,
    workers: int,
    nodes: int,
    slots: int,
    shares_splits: bool = False,
) -> tuple[HistWorkspace, Forest]:
    """Scratch memory, and room for the finished trees of one round."""
    categorical = layout.groups["lines"][layout.groups["kind"] == CATEGORICAL]
    longest = int(categorical.max(initial=0)) * LANES
    listed = min(longest, growth.max_cat_threshold)
    # A batch needs half its lanes filled to pay, and a histogram that stays near the core.
    batches = (outputs + LANES // 2) // LANES if layout.cells <= _BATCHED_CELLS else 0

    tallest = int(layout.groups["lines"].max() + 1) * LANES

    def by_worker(size: int, dtype: type) -> Array:
        return aligned((workers, -(-size // 64) * 64), dtype)  # Whole cache lines for each.

    work = HistWorkspace(
        aligned(nodes, GROWING),
        aligned((nodes, listed), np.uint16),
        aligned((workers, 4), GROWING),  # Two are spacers, so that workers share no cache line.
        aligned((workers, 2, listed), np.uint16),
        aligned((2, slots, layout.cells), np.int64),
        aligned((batches, workers, layout.cells, LANES), np.int64),
        aligned((slots, 2 * word_count(rows) + LANES), np.int64),
        by_worker(2 * slots + 2, np.int32).reshape(workers, -1, 2),
        by_worker(slots, np.int64),
        aligned((workers, 3, -(-len(layout.groups) // 64) * 64), np.uint8),
        by_worker(max(len(layout.places), tallest), np.int64),
        by_worker(2 * tallest * shares_splits, np.int64),
        aligned(nodes, np.int64),
        aligned((workers, nodes, NODE_SUMS), np.int64),
        aligned((outputs, word_count(rows) * WORD), np.int32),
        aligned(nodes, np.int64),
        aligned(40, np.int64),
        0 if shares_splits else tall_cells(layout),
    )
    return work, blank_forest(outputs, nodes, nodes * listed)


@inline
def histogram_at(work: HistWorkspace, slot: int) -> Pointer:
    return pointer(work.histograms, slot * work.histograms.shape[2])


@inline
def plane_distance(work: HistWorkspace, scale: Record) -> int:
    return work.histograms.shape[1] * work.histograms.shape[2] if scale.wide else 0


@inline
def take_slots(work: HistWorkspace, worker: int) -> tuple[int, int]:
    """A (row slot, histogram slot), the most recently freed first; -1 if memory has run out."""
    free = row_of(work.free_slots, worker)
    if free[0]:
        free[0] -= 1
        return widen(free[2 * free[0] + 2]), widen(free[2 * free[0] + 3])
    slot = atomic_add(pointer(work.counters, SLOTS_USED), 1)
    if slot >= len(work.row_sets):
        atomic_add(pointer(work.counters, OVERFLOW), TOO_FEW_SLOTS)
        return -1, -1
    return slot, slot


@inline
def release_slots(work: HistWorkspace, worker: int, node: Record) -> None:
    free = row_of(work.free_slots, worker)
    free[2 * free[0] + 2], free[2 * free[0] + 3] = node.row_slot, node.histogram_slot
    free[0] += 1


@inline
def release_all_slots(work: HistWorkspace) -> None:
    work.counters[SLOTS_USED] = len(work.free_slots) - 1
    for worker in range(len(work.free_slots)):
        row_of(work.free_slots, worker)[0] = 0
