"""Histogram trees on the CPU, as the boosters see them."""

import numpy as np

from boosting.arrays import Array, block_sums
from boosting.cpu import fixed_point
from boosting.cpu.fixed_point import WIDE_RANGE, FixedPoint, fixed_point_for
from boosting.cpu.gradients import NOT_FINITE, as_floats
from boosting.cpu.grower import grow_trees
from boosting.cpu.predict import Predictor
from boosting.cpu.routing import route
from boosting.cpu.workspace import DIVERGED, TOO_FEW_SLOTS, Job, allocate
from boosting.cuts import WeightedCuts
from boosting.dataset import Features
from boosting.growth import growth_of
from boosting.jit.team import Team
from boosting.objectives import OBJECTIVES
from boosting.params import Params
from boosting.trees import Forest, copy_nodes

_WEAK_PENALTY = 0.05


class HistogramBackend:
    """Trees on bins that are cut once."""

    def __init__(self, features: list[Features], weight: Array | None) -> None:
        """`weight` holds the weights of the training rows."""
        training, *others = features
        policy = width_policy(training.params, weight_sums(weight), training.rows)
        self._grower = Grower(training, policy)
        self._cuts = training.cuts
        self._columns = [training.columns, *(each.with_cuts(self._cuts).columns for each in others)]

    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        return self._grower.grow(team, pairs, first_tree)

    def add(self, team: Team, trees: Forest, table: int, margins: Array) -> None:
        scratch = np.empty(len(trees.nodes), np.int64)
        route(team, self._columns[table], self._cuts, trees, scratch, margins)


class RawRouting:
    """For back ends whose thresholds are not on one set of cuts."""

    def __init__(self, features: list[Features]) -> None:
        self.features = features

    def add(self, team: Team, trees: Forest, table: int, margins: Array) -> None:
        Predictor(trees).add_to(margins, self.features[table].table, team.size)


class ReweightedBackend(RawRouting):
    """`approx`: the bins are cut again for each tree, at percentiles of its hessians."""

    def __init__(self, features: list[Features], weight: Array | None) -> None:
        super().__init__(features)
        own = features[0]
        self._policy = width_policy(own.params, weight_sums(weight), own.rows)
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
                self._last = hessians, Grower(training.with_cuts(cuts), self._policy)
            own = pairs[output : output + 1].copy()
            trees.append(self._last[1].grow(team, own, first_tree + output))
        return Forest.join(trees)


class Grower:
    """Owns the kernel's memory, which starts small and grows when a tree needs more."""

    def __init__(self, features: Features, policy: int) -> None:
        self._features, self._policy = features, policy
        self._layout, self._rows = features.by_rows
        self._growth = growth_of(features.params, bool(features.directions.any()))
        self._nodes_per_tree, self._slots_per_thread = 512, 12
        self._memory: tuple[Job, Forest] | None = None

    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        job, harvest = self._memory or self._allocate(team, fixed_point_for(pairs, self._policy))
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

    def _allocate(self, team: Team, fixed: FixedPoint) -> tuple[Job, Forest]:
        features, outputs = self._features, len(fixed.scales)
        nodes, slots = self._nodes_per_tree * outputs, self._slots_per_thread * team.size
        sizes = features.rows, outputs, team.size, nodes, slots
        work, harvest = allocate(self._layout, self._growth, *sizes)
        job = Job(
            features.columns, self._rows, self._layout, features.cuts, self._growth, fixed, work
        )
        self._memory = job, harvest
        return self._memory


def weight_sums(weight: Array | None) -> Array:
    """For each block of rows, the sums of its weights and of their logarithms, if there are any."""
    if weight is None:
        return np.empty((0, 2))
    return np.column_stack([block_sums(weight), block_sums(np.log(weight))])


def width_policy(params: Params, sums: Array, rows: int) -> int:
    """Well-fitted rows of a bounded loss have tiny gradients that need no bits; weights decide."""
    if params.obj or not OBJECTIVES[params.objective].has_bounded_gradient:
        return fixed_point.WIDE_IF_NEEDED
    total, logarithms = sums.sum(axis=0) if len(sums) else (rows, 0.0)
    usual = np.exp(logarithms / rows)
    # Without a penalty, a leaf of such rows is a ratio of two tiny sums, and every bit counts.
    is_unpenalised = max(params.reg_lambda, params.min_child_weight) < _WEAK_PENALTY * min(usual, 1)
    is_starved = total / usual > 2.0 ** (WIDE_RANGE - 1)
    return fixed_point.ALWAYS_WIDE if is_starved or is_unpenalised else fixed_point.NEVER_WIDE
