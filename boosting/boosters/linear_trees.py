"""Boosted trees with linear leaves. The splits are those that constant leaves would choose."""

from typing import Any

import numpy as np

from boosting.boosters.base import Booster
from boosting.growers.base import TreeGrower
from boosting.growers.leaf_inputs import leaf_inputs
from boosting.growers.slopes import fit_slopes, prepare_fit, with_room_for_terms
from boosting.jit.references import Pinned
from boosting.jit.team import Team
from boosting.problem import Problem
from boosting.trees.forest import Forest
from boosting.trees.linear_forest import LinearForest, copy_terms
from boosting.trees.linear_predictor import add_linear_leaves
from boosting.trees.topology import with_numbered_nodes


class LinearTreeBoosting(Booster):
    def __init__(self, problem: Problem, grower: TreeGrower) -> None:
        super().__init__(problem)
        self._inputs = leaf_inputs(problem.features[0], problem.training, problem.weight)
        self._grower, self._pairs = grower, np.empty_like(self.gradients.pairs)
        self._fit: Pinned | None = None
        self._batches: list[LinearForest] = []

    def step(self, team: Team, iteration: int) -> None:
        for first in range(0, self.outputs, len(self._pairs)):
            # Softmax keeps the round's normalisers, so earlier batches cannot disturb later ones.
            pairs = self.gradients.at(team, self.margins[0], iteration, first)
            self._pairs[:] = pairs
            forest = self._grower.grow(team, pairs, self.problem.first_tree(iteration) + first)
            leaves, outputs = self._grower.leaves(team, forest), slice(first, first + len(pairs))
            margins = self.margins[0][outputs]
            if len(margins) < len(pairs):
                forest = forest.slice(0, len(margins))
            trees, fit = with_room_for_terms(forest), self._memory(team, forest)
            fit_slopes(team, fit, trees, 0, leaves, self._pairs, margins)
            self._batches.append(trees := copy_terms(trees))
            for table, own in enumerate(self.margins[1:], 1):
                found = np.zeros_like(own[outputs])
                self._grower.add(team, with_numbered_nodes(forest), table, found)
                add_linear_leaves(trees, found, self.problem.features[table].table, own[outputs])

    def body(self, rounds: int) -> LinearForest:
        return LinearForest.join(self._batches[: rounds * -(-self.outputs // len(self._pairs))])

    def _memory(self, team: Team, forest: Forest) -> Any:
        """A `Pinned` `SlopeFit`, with room for these trees."""
        if self._fit is None or len(self._fit.value.ends) < len(forest.nodes):
            nodes = 4 * len(forest.nodes)
            self._fit = Pinned(prepare_fit(self.params, self._inputs, team.size, nodes))
        return self._fit
