"""The growers on sorted columns: of the `exact` and `local` methods, and of decision trees."""

import numpy as np

from boosting.arrays import Array
from boosting.data.dataset import Features
from boosting.growers.base import TreeGrower
from boosting.growers.exact.sorted_columns import SortedTable, sort_table
from boosting.growers.exact.tree_building import grow_tree
from boosting.growers.exact.workspace import (
    ExactJob,
    ExactWorkspace,
    IntegerScale,
    SplitRules,
    allocate,
)
from boosting.growers.finalize import blank_forest, write_splits_kernel, write_values_kernel
from boosting.growers.fixed_point import units_for
from boosting.growers.gradients import NOT_FINITE, as_floats
from boosting.growers.params import Growth, growth_of
from boosting.jit.compiler import kernel
from boosting.jit.team import Team
from boosting.trees.forest import Forest

_UNIT_BITS = 61  # Sums of two sums of absolute values still fit an int64.
_NO_LABELS = np.empty(0)


class ExactGrower(TreeGrower):
    """`exact`: each distinct value is a candidate. `local`: each node finds its own percentiles."""

    def __init__(self, features: list[Features], training: Array) -> None:
        super().__init__(features, training)
        own, params = features[0], features[0].params
        rows, levels = np.flatnonzero(training), own.schema.level_counts
        self._grower = SortedGrower(
            sort_table(own.table, rows, levels, own.directions, own.threads),
            growth_of(params, bool(own.directions.any())),
            SplitRules(max_bin=params.max_bin) if params.tree_method == "local" else SplitRules(),
        )

    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        outputs = enumerate(as_floats(pairs)[:, : self.features[0].rows], first_tree)
        return Forest.join([self._grower.grow(team, own, number) for number, own in outputs])


class SortedGrower:
    """Owns the kernel's memory, from one tree to the next."""

    def __init__(self, table: SortedTable, growth: Growth, rules: SplitRules) -> None:
        self._table, self._growth, self._rules = table, growth, rules
        self._work: ExactWorkspace | None = None

    def grow(self, team: Team, pairs: Array, number: int, labels: Array = _NO_LABELS) -> Forest:
        """One tree from (row, 2) gradients and hessians. Rows with two zeros take no part."""
        if self._work is None or len(self._work.offers) < team.size:
            self._work = allocate(self._table, self._growth, self._rules, len(pairs), team.size)
        scale = IntegerScale(*_to_integers(pairs, self._work.statistics))
        if not scale.gradient:
            raise ValueError(NOT_FINITE)
        job = ExactJob(self._table, self._growth, self._rules, scale, labels, self._work)
        count, work = grow_tree(team, job, number), self._work
        grown = work.nodes[:count]
        tree = blank_forest(1, count, grown["level_count"][grown["left"] != 0].sum())
        remainders = np.zeros((count, 2), np.int64)  # The units are fine enough without any.
        nodes = self._growth, (scale,), grown
        write_splits_kernel(*nodes, count, work.levels, work.queue, tree)
        write_values_kernel(*nodes, work.queue, remainders, tree)
        return tree.slice(0, 1)


@kernel
def _to_integers(pairs: Array, statistics: Array) -> tuple[float, float]:
    """Fill `statistics` and return their `IntegerScale`, or zeros if a sum is not finite."""
    gradient = hessian = 0.0
    for row in range(len(pairs)):
        gradient, hessian = gradient + abs(pairs[row, 0]), hessian + abs(pairs[row, 1])
    if not gradient + hessian < np.inf:
        return 0.0, 0.0
    gradient, hessian = units_for(gradient, _UNIT_BITS), units_for(hessian, _UNIT_BITS)
    for row in range(len(pairs)):
        statistics[row, 0] = np.rint(pairs[row, 0] * gradient)
        statistics[row, 1] = np.rint(pairs[row, 1] * hessian)
    return gradient, hessian
