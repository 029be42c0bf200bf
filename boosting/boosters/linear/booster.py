"""A linear model with an elastic net penalty, fitted by coordinate descent."""

from weakref import WeakKeyDictionary

import numpy as np

from boosting.arrays import Array, aligned
from boosting.boosters.base import Treeless
from boosting.boosters.linear.coordinate_descent import BLOCK, Descent, descend
from boosting.boosters.linear.design_matrix import DesignMatrix, build_design, column_means
from boosting.data.dataset import Features
from boosting.growers.gradients import NOT_FINITE
from boosting.jit.team import Team
from boosting.linear import Linear, design_starts
from boosting.objectives.regression import spread
from boosting.problem import Problem

# The folds of a cross-validation share one table, and so one design.
_designs: WeakKeyDictionary[Features, DesignMatrix] = WeakKeyDictionary()


class CoordinateDescent(Treeless):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        params, features = self.params, problem.features[0]
        levels = features.schema.level_counts
        if features not in _designs:
            _designs[features] = build_design(features.table, levels, features.threads)
        self._design, self._starts = _designs[features], design_starts(levels)
        self._means = column_means(self._design, self.weight)
        self._order = np.arange(len(self._means))
        weights = np.zeros((self.outputs, len(self._means) + 1))
        if isinstance(problem.earlier, Linear):
            weights[:, :-1] = problem.earlier.weights_at(self._starts).T
        given = problem.labels.weight  # XGBoost leaves scale_pos_weight out of this total.
        total = float(self.training_rows if given is None else given[problem.training].sum())
        l2 = params.reg_lambda * total
        if l2 and problem.loss.searches_leaves:
            # These losses grow with the target's unit, but the penalty with its square.
            l2 /= spread(problem.labels.take(problem.training), [0.5])[0]
        self._descent = Descent(
            params.eta,
            params.reg_alpha * total,
            l2,
            self.training_rows,
            weights,
            aligned(self.margins[0].shape, np.float64),
            np.empty((self.outputs, -(-self.margins[0].shape[1] // BLOCK), 2)),
        )
        self._history = [weights.copy()]

    def step(self, team: Team, iteration: int) -> None:
        order, weights = self._order, self._descent.weights
        if self.params.feature_selector == "shuffle":
            key = [self.params.seed % 2**64, self.problem.first_round + iteration]
            order = np.random.default_rng(key).permutation(order)
        pairs = self.derivatives(team, self.margins[0], iteration)
        descend(team, self._design, self._descent, order, pairs)
        if not np.isfinite(weights).all():
            raise ValueError(NOT_FINITE)
        self.margins[0] += self._descent.moved
        for features, margins in zip(self.problem.features[1:], self.margins[1:], strict=True):
            self._model(weights - self._history[-1]).add_to(margins, features.table, team.size)
        self._history.append(weights.copy())

    def body(self, rounds: int) -> Linear:
        return self._model(self._history[rounds] - self._history[0])

    def _model(self, weights: Array) -> Linear:
        return Linear(weights[:, :-1].T.copy(), weights[:, -1].copy(), self._starts, self._means)
