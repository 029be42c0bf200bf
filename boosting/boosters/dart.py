"""DART: each round is fitted without a random few of the earlier trees, which then shrink."""

import numpy as np

from boosting.arrays import Array
from boosting.boosters.gbtree import GradientBoosting
from boosting.growers.base import TreeGrower
from boosting.growers.dropout import Dropout
from boosting.jit.team import Team
from boosting.problem import Problem
from boosting.trees.forest import Forest


class Dart(GradientBoosting):
    def __init__(self, problem: Problem, grower: TreeGrower) -> None:
        super().__init__(problem, grower)
        self._dropout = Dropout(problem)
        self._shares: list[Array] = []  # What this round's dropped trees add to each table.

    def begin_round(self, team: Team) -> Array:
        dropped, weights, _, _ = self._dropout.draw()
        if not len(dropped):
            return self.margins[0]
        # Only the dropped trees are evaluated again; the margins already hold all the others.
        self._shares = shares = [np.zeros_like(margins) for margins in self.margins]
        for output in np.unique(dropped % self.outputs):
            own = dropped % self.outputs == output
            rounds = [self._rounds[n] for n in dropped[own] // self.outputs]
            trees = Forest.join([each.slice(output, output + 1) for each in rounds])
            trees = trees.scaled(weights[own])
            for table, share in enumerate(shares):
                self._grower.add(team, trees, table, share[output : output + 1])
        return np.asarray(self.margins[0] - shares[0])

    def body(self, rounds: int) -> Forest:
        return super().body(rounds).scaled(self._dropout.weights(rounds))

    def _add_to_margins(self, team: Team, trees: Forest, leaves: list[Array]) -> None:
        drop, shares, self._shares = self._dropout.drops[-1], self._shares, []
        if shares:
            trees = trees.scaled(np.full(self.outputs, drop.fresh))
            for margins, share in zip(self.margins, shares, strict=True):
                margins -= (1 - drop.kept) * share
        super()._add_to_margins(team, trees, leaves)
