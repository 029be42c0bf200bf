"""Which trees each round of DART goes without, and their weights. No data has a say in either."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.problem import Problem


class Drop(NamedTuple):
    """The trees that a round leaves out, and the factors that it ends with."""

    trees: Array
    weights: Array  # Of those trees, so far.
    kept: float  # For them ...
    fresh: float  # ... and for the round's own.


class Dropout:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._weights = problem, np.empty(0)
        self.drops: list[Drop] = []  # Of each round so far.

    def draw(self) -> Drop:
        """The next round's."""
        params, dropped = self._problem.params, self._choose()
        count, rate = len(dropped), params.eta / self._problem.outputs
        if not count:
            kept = fresh = 1.0
        elif params.normalize_type == "forest":
            kept = fresh = 1 / (1 + rate)
        else:
            kept, fresh = count / (count + rate), 1 / (count + rate)
        self.drops.append(drop := Drop(dropped, self._weights[dropped], kept, fresh))
        self._weights = self._reweight(self._weights, drop)
        return drop

    def weights(self, rounds: int) -> Array:
        """Each tree's, as they stood after so many rounds."""
        return reduce(self._reweight, self.drops[:rounds], np.empty(0))

    def _choose(self) -> Array:
        params, weights = self._problem.params, self._weights
        iteration = self._problem.first_round + len(self.drops)
        random = np.random.default_rng([params.seed % 2**64, iteration])
        if not len(weights) or random.random() < params.skip_drop:
            return np.empty(0, np.intp)
        is_weighted = params.sample_type == "weighted"
        odds = weights / weights.mean() if is_weighted else np.ones(len(weights))
        dropped = np.flatnonzero(random.random(len(weights)) < params.rate_drop * odds)
        if params.one_drop and not len(dropped):
            return random.choice(len(weights), 1, p=odds / odds.sum())
        return dropped

    def _reweight(self, weights: Array, drop: Drop) -> Array:
        weights = np.append(weights, np.full(self._problem.outputs, drop.fresh))
        weights[drop.trees] *= drop.kept
        return weights
