"""The growers of the `hist` and `approx` methods."""

from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.data.binning import CutFinder, sample_rows
from boosting.data.dataset import Features
from boosting.growers.base import TreeGrower
from boosting.growers.binned_predictor import route
from boosting.growers.finalize import written_part
from boosting.growers.fixed_point import FixedPoint, fixed_point_for
from boosting.growers.gradients import NOT_FINITE, as_floats
from boosting.growers.hist.tree_building import grow_trees_kernel
from boosting.growers.hist.workspace import DIVERGED, TOO_FEW_SLOTS, HistJob, allocate
from boosting.growers.params import growth_of, variation_of
from boosting.jit.references import Pinned
from boosting.jit.team import Team
from boosting.trees.forest import Forest


class HistGrower(TreeGrower):
    """Trees on bins that are cut once. The kernel's memory grows when a tree needs more."""

    def __init__(self, features: list[Features], training: Array) -> None:
        super().__init__(features, training)
        own, *others = features
        self._layout, self._rows = own.by_rows
        self._columns = [own.columns, *(each.with_cuts(own.cuts).columns for each in others)]
        self._growth = growth_of(own.params, bool(own.directions.any()))
        self._nodes_per_tree, self._slots_per_thread = 512, 12
        self._memory: tuple[Any, Forest] | None = None  # The first is a `Pinned` `HistJob`.

    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        job, trees = self.memory(team, pairs)
        if pairs is not job.value.fixed.pairs:
            job.value.fixed.pairs[:] = pairs
        while lacking := grow_trees_kernel(team, job, first_tree, trees):
            job, trees = self.enlarge(team, lacking)
        return written_part(trees)

    def memory(self, team: Team, pairs: Array) -> tuple[Any, Forest]:
        """What `grow_trees` works in, and room for its trees. It adopts the first `pairs`."""
        return self._memory or self._allocate(team, fixed_point_for(pairs))

    def enlarge(self, team: Team, lacking: int) -> tuple[Any, Forest]:
        """New `memory`, with more of what `grow_trees` lacked."""
        assert self._memory
        if lacking >= DIVERGED:
            raise ValueError(NOT_FINITE)
        self._slots_per_thread *= 2 if lacking >= TOO_FEW_SLOTS else 1
        self._nodes_per_tree *= 4 if lacking % TOO_FEW_SLOTS else 1
        return self._allocate(team, self._memory[0].value.fixed)

    def leaves(self, team: Team, trees: Forest) -> Array:
        assert self._memory
        return self._memory[0].value.work.leaves

    def add(self, team: Team, trees: Forest, table: int, margins: Array) -> None:
        scratch = np.empty(len(trees.nodes), np.int64)
        route(team, self._columns[table], self.features[0].cuts, trees, scratch, margins)

    def _allocate(self, team: Team, fixed: FixedPoint) -> tuple[Any, Forest]:
        own, outputs = self.features[0], len(fixed.scales)
        nodes, slots = self._nodes_per_tree * outputs, self._slots_per_thread * team.size
        sizes = own.rows, outputs, team.size, nodes, slots
        variation = variation_of(own.params)
        shares_splits = variation is not None and (variation.by_level or variation.by_output)
        work, trees = allocate(self._layout, self._growth, *sizes, shares_splits)
        table = own.columns, self._rows, self._layout, own.cuts
        job = HistJob(*table, self._growth, fixed, work, variation)
        self._memory = Pinned(job), trees
        return self._memory


class ApproxGrower(TreeGrower):
    """The bins are cut again for each tree, at percentiles of its hessians."""

    def __init__(self, features: list[Features], training: Array) -> None:
        super().__init__(features, training)
        own, levels = features[0], features[0].schema.level_counts
        rows = sample_rows(own.rows)
        self._cuts = CutFinder(own.table, rows, levels, own.params.max_bin, own.threads)
        self._last: tuple[Array, HistGrower] | None = None

    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        own, trees = self.features[0], []
        for output in range(len(pairs)):
            hessians = as_floats(pairs)[output, : own.rows, 1].astype(np.float64)
            if not np.isfinite(hessians.sum()):
                raise ValueError(NOT_FINITE)
            if self._last is None or not np.array_equal(hessians, self._last[0]):
                binned = own.with_cuts(self._cuts.find(hessians))
                self._last = hessians, HistGrower([binned], self.training)
            gradients = pairs[output : output + 1].copy()
            trees.append(self._last[1].grow(team, gradients, first_tree + output))
        return Forest.join(trees)
