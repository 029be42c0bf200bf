"""Gradient boosted trees."""

import numpy as np

from boosting.arrays import Array
from boosting.boosters.base import Booster
from boosting.growers.base import TreeGrower
from boosting.growers.leaves import add_leaves_kernel
from boosting.growers.line_search import leaf_quantiles
from boosting.jit.team import Team
from boosting.problem import Problem
from boosting.trees.forest import Forest


class GradientBoosting(Booster):
    """A cluster's worker calls `begin_round` and `end_round` itself, with the driver's trees."""

    def __init__(self, problem: Problem, grower: TreeGrower) -> None:
        super().__init__(problem)
        self._grower = grower
        self._rounds: list[Forest] = []

    def step(self, team: Team, iteration: int) -> None:
        margins, batches, leaves = self.begin_round(team), [], []
        for output in range(0, self.outputs, len(self.gradients.pairs)):
            pairs = self.gradients.at(team, margins, iteration, output)
            sampled = np.flatnonzero(pairs[0]) if self.problem.loss.searches_leaves else None
            trees = self._grower.grow(team, pairs, self.problem.first_tree(iteration) + output)
            found = self._grower.leaves(team, trees)
            is_last = output + len(pairs) >= self.outputs  # Or the next batch takes this memory.
            leaves.append(found if is_last else found.copy())
            if sampled is not None:
                trees = self._search_leaves(team, trees, found[0], margins[0], sampled)
            batches.append(trees)
        trees = Forest.join(batches).slice(0, self.outputs) if batches[1:] else trees
        self.end_round(team, trees, leaves)

    def begin_round(self, team: Team) -> Array:
        """The margins that this round's trees are to improve on."""
        return self.margins[0]

    def end_round(self, team: Team, trees: Forest, leaves: list[Array]) -> None:
        """Keep the round's trees. `leaves` has each row's leaf, for each batch of outputs."""
        self._rounds.append(trees)
        self._add_to_margins(team, trees, leaves)

    def body(self, rounds: int) -> Forest:
        return Forest.join(self._rounds[:rounds])

    def _add_to_margins(self, team: Team, trees: Forest, leaves: list[Array]) -> None:
        batch = len(self.gradients.pairs)
        for first, found in zip(range(0, self.outputs, batch), leaves, strict=True):
            own = trees.slice(first, min(first + batch, self.outputs)) if first else trees
            add_leaves_kernel(team, own, found, self.margins[0][first : first + batch])
        for table, margins in enumerate(self.margins[1:], 1):
            self._grower.add(team, trees, table, margins)

    def _search_leaves(
        self, team: Team, tree: Forest, leaves: Array, margins: Array, rows: Array
    ) -> Forest:
        """These losses have no curvature, so each leaf takes the quantile of its residuals."""
        problem, level = self.problem, self.problem.loss.setting
        residuals = problem.labels.y - margins[: len(problem.training)]
        weight, directions = problem.weight, problem.features[0].directions
        values = leaf_quantiles(team, tree, leaves, rows, residuals, weight, level, directions)
        limit = self.params.max_delta_step or np.inf
        return tree.with_values(self.params.eta * np.clip(values, -limit, limit))
