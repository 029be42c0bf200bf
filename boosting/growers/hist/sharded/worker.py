"""A worker's half of growing trees: it keeps each node's rows, and sums their gradients."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import BLOCK_ROWS, WORD, Array, aligned
from boosting.data.binned_columns import BinnedColumns
from boosting.data.binned_rows import LANES, BinnedRows, HistogramLayout
from boosting.data.dataset import Features
from boosting.growers.fixed_point import (
    FixedPoint,
    fixed_point_for,
    measure,
    round_rows,
    widen_rows,
)
from boosting.growers.hist.histogram import add_rows, part_count
from boosting.growers.leaves import NODE_SUMS, sum_remainders
from boosting.growers.partition import bin_test, partition
from boosting.growers.sampling import is_sampled, tree_key
from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import pointer, widen
from boosting.jit.team import Team, assemble, tasks
from boosting.jit.vectors import lane_numbers, load, store, where
from boosting.threads import in_parallel
from boosting.trees.forest import Forest


class Splits(NamedTuple):
    """Nodes whose rows are to be parted."""

    numbers: Array
    nodes: Array  # GROWING
    levels: Array  # uint16 (node, level)
    built: Array  # For each, the child whose histogram is wanted.


class ShardHistograms:
    def __init__(self, features: Features, pairs: Array, blocks: Array) -> None:
        """`pairs` is where gradients arrive. `blocks` numbers our blocks in the whole table."""
        self.leaves: list[Array] = []  # Each row's, in each batch of trees since this was cleared.
        self._features, self._fixed = features, fixed_point_for(pairs, blocks)
        self._row_sets: dict[int, Array] = {}  # By node: (word, 2), as in `growers.partition`.
        self._wanted = np.empty((0, 0), np.uint8)

    def measure(self, team: Team, first_tree: int, subsample: float) -> Array:
        """Sample the rows of fresh gradients, and return their TOTALS (output, block)."""
        seed = self._features.params.seed
        _sample_and_measure(team, self._fixed, seed, first_tree, subsample)
        return self._fixed.totals

    def build_roots(self, scales: Array, wanted: Array) -> tuple[Array, Array, Array]:
        """The roots' (row counts, census, histograms). `wanted` has each tree's lanes."""
        self._fixed.scales[:], self._wanted = scales, wanted
        with assemble(self._features.threads) as team:
            _round(team, self._fixed)
        return self._roots()

    def widen(self, scales: Array) -> tuple[Array, Array, Array]:
        """Build the roots again, now that some of the trees go wide."""
        self._fixed.scales[:] = scales
        with assemble(self._features.threads) as team:
            _widen(team, self._fixed)
        return self._roots()

    def sum_leaves(self, trees: Forest) -> tuple[Array]:
        """Note each row's leaf in the finished trees, and sum the remainders: (node, 2)."""
        own, count = self._features, len(trees.nodes)
        leaves = np.empty(self._fixed.pairs.shape, np.int32)
        sums = np.empty((own.threads, count, NODE_SUMS), np.int64)
        scratch = np.empty(count, np.int64)
        with assemble(own.threads) as team:
            _sum_remainders(team, own.columns, own.cuts, trees, self._fixed, scratch, leaves, sums)
        self.leaves.append(leaves)
        return (sums[0, :, :2].copy(),)

    def _roots(self) -> tuple[Array, Array, Array]:
        fixed, self._row_sets = self._fixed, {}
        for output, masks in enumerate(fixed.masks):
            words = np.flatnonzero(masks)
            self._row_sets[output] = np.column_stack([words * WORD, masks[words]])
        roots = list(range(len(fixed.scales)))
        counts = np.bitwise_count(fixed.masks.view(np.uint64)).sum(axis=1, dtype=np.int64)
        return counts, fixed.census.sum(axis=1), self._build(roots, roots)

    def split(self, splits: Splits) -> tuple[Array, Array]:
        """(How many rows go left, the histograms of the built children)."""

        def part(place: int) -> int:
            rows, left = self._row_sets.pop(splits.numbers[place]), splits.nodes["left"][place]
            moved, node = np.empty_like(rows), splits.nodes[place : place + 1]
            left_words, right_words, left_rows = _partition(
                self._features.columns, node, splits.levels[place], rows, moved
            )
            self._row_sets[left] = rows[:left_words].copy()
            self._row_sets[left + 1] = moved[:right_words].copy()
            return left_rows

        counts = in_parallel(part, self._features.threads, range(len(splits.numbers)))
        return np.array(counts), self._build(splits.built.tolist(), splits.nodes["output"].tolist())

    def _build(self, nodes: list[int], outputs: list[int]) -> Array:
        """(node, plane, cell). While nodes are few, each thread takes a share of one's rows."""
        layout, table = self._features.by_rows
        fixed, threads = self._fixed, self._features.threads
        shares, wide = -(-2 * (threads - 1) // len(nodes)) or 1, fixed.scales["wide"]
        shape = shares, len(nodes), 2 if wide.any() else 1, layout.cells
        sums = aligned(shape, np.int64, zeroed=True)

        def build(task: int) -> None:
            place, share = divmod(task, shares)
            output, rows = outputs[place], self._row_sets[nodes[place]]
            rows = rows[len(rows) * share // shares : len(rows) * (share + 1) // shares]
            for plane, gradients in enumerate((fixed.pairs, fixed.second)[: 1 + wide[output]]):
                histogram = sums[share, place, plane]
                _add(table, layout, self._wanted[output], gradients[output], rows, histogram)

        in_parallel(build, threads, range(len(nodes) * shares))
        return np.asarray(sums.sum(axis=0) if shares > 1 else sums[0])


@tasks
def _sample(task: int, worker: int, pairs: Array, blocks: Array, key: int, share: float) -> None:
    """A row is drawn by its number in the whole table."""
    shift = (blocks[task] - task) * BLOCK_ROWS
    for row in range(task * BLOCK_ROWS, min(len(pairs), (task + 1) * BLOCK_ROWS), LANES):
        kept = is_sampled(key, lane_numbers(np.int64, LANES) + (row + shift), share)
        store(pairs, row, where(kept, load(pairs, row, LANES), 0))


@kernel
def _sample_and_measure(
    team: Team, fixed: FixedPoint, seed: int, first_tree: int, subsample: float
) -> None:
    blocks = fixed.blocks
    for output in range(len(fixed.scales)):
        if subsample < 1:
            key = tree_key(seed, first_tree + output)
            _sample(team, len(blocks), (fixed.pairs[output], blocks, key, subsample))
        measure(team, len(blocks), (fixed, output))


@kernel
def _round(team: Team, fixed: FixedPoint) -> None:
    for output in range(len(fixed.scales)):
        round_rows(team, len(fixed.blocks), (fixed, output))


@kernel
def _widen(team: Team, fixed: FixedPoint) -> None:
    for output in range(len(fixed.scales)):
        if fixed.scales[output].wide:
            widen_rows(team, len(fixed.blocks), (fixed, output))


_sum_remainders = kernel(sum_remainders)


@kernel
def _partition(
    columns: BinnedColumns, nodes: Array, levels: Array, rows: Array, moved: Array
) -> tuple[int, int, int]:
    test = bin_test(nodes[0], widen(nodes[0].last_bin), pointer(levels, 0))
    parts = partition(columns, test, pointer(rows, 0), len(rows), pointer(moved, 0))
    return parts.left_words, parts.right_words, parts.left_rows


@kernel
def _add(
    table: BinnedRows,
    layout: HistogramLayout,
    wanted: Array,
    gradients: Array,
    rows: Array,
    histogram: Array,
) -> None:
    lanes, amounts, cells = pointer(wanted, 0), pointer(gradients, 0), pointer(histogram, 0)
    for part in range(part_count(table)):
        add_rows(table, layout, part, 0, lanes, amounts, pointer(rows, 0), len(rows), cells)
