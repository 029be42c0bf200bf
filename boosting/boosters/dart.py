"""DART: each round is fitted without a random few of the earlier trees, which then shrink."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.boosters.base import Problem
from boosting.boosters.gbtree import GradientBoosting
from boosting.jit.team import Team
from boosting.trees.forest import Forest


class Drop(NamedTuple):
    """The trees that a round leaves out, and the factors that it ends with."""

    trees: Array
    weights: Array  # Of those trees, so far.
    kept: float  # For them ...
    fresh: float  # ... and for the round's own.


class Dart(GradientBoosting):
    def __init__(self, problem: Problem, margins: list[Array]) -> None:
        super().__init__(problem, margins)
        self._weights = np.empty(0)
        self._history: list[tuple[Array, float, float]] = []  # Each round's `_reweight` arguments.
        self._drop: Drop  # The trees that this round goes without ...
        self._shares: list[Array] = []  # ... and what they add to each table's margins.

    def begin_round(self, team: Team, iteration: int) -> Array:
        self._drop = self.drop(iteration)
        dropped, weights = self._drop.trees, self._drop.weights
        if not len(dropped):
            return self.margins[0]
        # Only the dropped trees are evaluated again; the margins already hold all the others.
        self._shares = shares = [np.zeros_like(margins) for margins in self.margins]
        for output in np.unique(dropped % self.outputs):
            own = dropped % self.outputs == output
            trees = Forest.join([self._tree(tree) for tree in dropped[own]]).scaled(weights[own])
            for table, share in enumerate(shares):
                self.backend.add(team, trees, table, share[output : output + 1])
        return np.asarray(self.margins[0] - shares[0])

    def end_round(self, team: Team, trees: Forest) -> None:
        (dropped, _, kept, fresh), shares, self._shares = self._drop, self._shares, []
        if len(dropped):
            trees = trees.scaled(np.full(self.outputs, fresh))
            for margins, share in zip(self.margins, shares, strict=True):
                margins -= (1 - kept) * share
        super().end_round(team, trees)

    def drop(self, iteration: int) -> Drop:
        """Draw the next round's trees, and note the weights that it leaves."""
        dropped = self._draw(iteration)
        count, rate = len(dropped), self.params.eta / self.outputs
        if not count:
            kept = fresh = 1.0
        elif self.params.normalize_type == "forest":
            kept = fresh = 1 / (1 + rate)
        else:
            kept, fresh = count / (count + rate), 1 / (count + rate)
        drop = Drop(dropped, self._weights[dropped], kept, fresh)
        self._record(dropped, kept, fresh)
        return drop

    def body(self, rounds: int) -> Forest:
        weights = np.empty(0)
        for change in self._history[:rounds]:
            weights = self._reweight(weights, *change)
        return super().body(rounds).scaled(weights)

    def _tree(self, tree: int) -> Forest:
        iteration, output = divmod(tree, self.outputs)
        return self.rounds[iteration].slice(output, output + 1)

    def _draw(self, iteration: int) -> Array:
        params, weights = self.params, self._weights
        random = np.random.default_rng([params.seed % 2**64, self.problem.first_round + iteration])
        if not len(weights) or random.random() < params.skip_drop:
            return np.empty(0, np.intp)
        odds = (
            weights / weights.mean() if params.sample_type == "weighted" else np.ones(len(weights))
        )
        dropped = np.flatnonzero(random.random(len(weights)) < params.rate_drop * odds)
        if params.one_drop and not len(dropped):
            return random.choice(len(weights), 1, p=odds / odds.sum())
        return dropped

    def _record(self, dropped: Array, kept: float, fresh: float) -> None:
        self._history.append((dropped, kept, fresh))
        self._weights = self._reweight(self._weights, dropped, kept, fresh)

    def _reweight(self, weights: Array, dropped: Array, kept: float, fresh: float) -> Array:
        weights = np.append(weights, np.full(self.outputs, fresh))
        weights[dropped] *= kept
        return weights
