"""Histogram trees on the CPU, as the boosters see them."""

import numpy as np

from boosting.arrays import WORD, Array, word_count
from boosting.data.binning import WeightedCuts
from boosting.data.dataset import Features
from boosting.growers.binned_predictor import route
from boosting.growers.fixed_point import FixedPoint, fixed_point_for
from boosting.growers.gradients import NOT_FINITE, as_floats
from boosting.growers.hist.tree_building import grow_trees
from boosting.growers.hist.workspace import DIVERGED, TOO_FEW_SLOTS, HistJob, allocate
from boosting.growers.params import growth_of
from boosting.jit.team import Team
from boosting.trees.forest import Forest, copy_nodes
from boosting.trees.predictor import Predictor


class HistogramBackend:
    """Trees on bins that are cut once."""

    def __init__(self, features: list[Features]) -> None:
        training, *others = features
        self._grower = Grower(training)
        self._cuts = training.cuts
        self._columns = [training.columns, *(each.with_cuts(self._cuts).columns for each in others)]

    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        return self._grower.grow(team, pairs, first_tree)

    def leaves(self, team: Team, trees: Forest) -> Array:
        return self._grower.leaves

    def add(self, team: Team, trees: Forest, table: int, margins: Array) -> None:
        scratch = np.empty(len(trees.nodes), np.int64)
        route(team, self._columns[table], self._cuts, trees, scratch, margins)


class RawRouting:
    """For back ends whose thresholds are not on one set of cuts."""

    def __init__(self, features: list[Features]) -> None:
        self.features = features

    def add(self, team: Team, trees: Forest, table: int, margins: Array) -> None:
        Predictor(trees).add_to(margins, self.features[table].table, team.size)

    def leaves(self, team: Team, trees: Forest) -> Array:
        numbers = np.arange(len(trees.nodes))
        numbers -= np.repeat(trees.node_starts[:-1], np.diff(trees.node_starts))
        found = np.zeros((trees.tree_count, word_count(self.features[0].rows) * WORD))
        self.add(team, trees.with_values(numbers), 0, found)
        return found.astype(np.int32)


class ReweightedBackend(RawRouting):
    """`approx`: the bins are cut again for each tree, at percentiles of its hessians."""

    def __init__(self, features: list[Features]) -> None:
        super().__init__(features)
        own = features[0]
        self._cuts = WeightedCuts(
            own.table, own.schema.level_counts, own.params.max_bin, own.threads
        )
        self._last: tuple[Array, Grower] | None = None

    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        training, trees = self.features[0], []
        for output in range(len(pairs)):
            hessians = as_floats(pairs)[output, : training.rows, 1].astype(np.float64)
            if not np.isfinite(hessians.sum()):
                raise ValueError(NOT_FINITE)
            if self._last is None or not np.array_equal(hessians, self._last[0]):
                cuts = self._cuts.find(hessians)
                self._last = hessians, Grower(training.with_cuts(cuts))
            own = pairs[output : output + 1].copy()
            trees.append(self._last[1].grow(team, own, first_tree + output))
        return Forest.join(trees)


class Grower:
    """Owns the kernel's memory, which starts small and grows when a tree needs more."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._layout, self._rows = features.by_rows
        self._growth = growth_of(features.params, bool(features.directions.any()))
        self._nodes_per_tree, self._slots_per_thread = 512, 12
        self._memory: tuple[HistJob, Forest] | None = None

    @property
    def leaves(self) -> Array:
        """Each row's leaf in the newest trees."""
        assert self._memory
        return self._memory[0].work.leaves

    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        job, harvest = self._memory or self._allocate(team, fixed_point_for(pairs))
        if pairs is not job.fixed.pairs:
            job.fixed.pairs[:] = pairs
        while lacking := grow_trees(team, job, first_tree, harvest):
            if lacking >= DIVERGED:
                raise ValueError(NOT_FINITE)
            self._slots_per_thread *= 2 if lacking >= TOO_FEW_SLOTS else 1
            self._nodes_per_tree *= 4 if lacking % TOO_FEW_SLOTS else 1
            job, harvest = self._allocate(team, job.fixed)
        nodes, levels, node_starts, level_starts = harvest
        return Forest(
            copy_nodes(nodes[: node_starts[-1]]),
            levels[: level_starts[-1]].copy(),
            node_starts.copy(),
            level_starts.copy(),
        )

    def _allocate(self, team: Team, fixed: FixedPoint) -> tuple[HistJob, Forest]:
        features, outputs = self._features, len(fixed.scales)
        nodes, slots = self._nodes_per_tree * outputs, self._slots_per_thread * team.size
        sizes = features.rows, outputs, team.size, nodes, slots
        work, harvest = allocate(self._layout, self._growth, *sizes)
        job = HistJob(
            features.columns, self._rows, self._layout, features.cuts, self._growth, fixed, work
        )
        self._memory = job, harvest
        return self._memory
