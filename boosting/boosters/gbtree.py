"""Gradient boosted trees."""

from typing import Protocol

import numpy as np

from boosting.arrays import Array
from boosting.boosters.base import Booster, Problem
from boosting.growers.hist.grower import HistogramBackend, ReweightedBackend
from boosting.growers.leaves import add_leaves
from boosting.growers.line_search import leaf_quantiles
from boosting.jit.team import Team
from boosting.objectives import derivatives
from boosting.objectives.base import OBJECTIVES, setting_of
from boosting.trees.forest import Forest


class Backend(Protocol):
    def grow(self, team: Team, pairs: Array, first_tree: int) -> Forest:
        """A tree for each output. May overwrite `pairs`; `first_tree` seeds column sampling."""

    def leaves(self, team: Team, trees: Forest) -> Array:
        """Each training row's leaf in the trees just grown: int32 (tree, padded row)."""

    def add(self, team: Team, trees: Forest, table: int, margins: Array) -> None:
        """Add trees that `grow` made to margins of one of the problem's tables."""


def backend_for(problem: Problem) -> Backend:
    if problem.params.tree_method in ("exact", "local"):
        from boosting.growers.exact.grower import SortedBackend

        return SortedBackend(problem.features, problem.training)
    kind = ReweightedBackend if problem.params.tree_method == "approx" else HistogramBackend
    return kind(problem.features)


class GradientBoosting(Booster):
    def __init__(self, problem: Problem, margins: list[Array]) -> None:
        super().__init__(problem, margins)
        if self.params.device != "cuda":  # There, all folds make their rounds together.
            self.backend = backend_for(problem)
        self.rounds: list[Forest] = []
        self.leaves: list[Array] = []  # In this round's trees, for each batch of outputs.
        loss = None if self.params.obj else OBJECTIVES[self.params.objective].loss
        self._searches_leaves = loss in (derivatives.ABSOLUTE, derivatives.QUANTILE)

    def step(self, team: Team, iteration: int) -> None:
        self.end_round(team, self.grow(team, self.begin_round(team, iteration), iteration))

    def begin_round(self, team: Team, iteration: int) -> Array:
        """The margins that this round's trees are to improve on."""
        return self.margins[0]

    def end_round(self, team: Team, trees: Forest) -> None:
        """Add the round's trees to all margins."""
        batch = len(self.gradients.pairs)
        for first, leaves in zip(range(0, self.outputs, batch), self.leaves, strict=True):
            own = trees.slice(first, min(first + batch, self.outputs)) if first else trees
            add_leaves(team, own, leaves, self.margins[0][first : first + batch])
        for table, margins in enumerate(self.margins[1:], 1):
            self.backend.add(team, trees, table, margins)

    def body(self, rounds: int) -> Forest:
        return Forest.join(self.rounds[:rounds])

    def grow(self, team: Team, margins: Array, iteration: int) -> Forest:
        """Fit and keep a round's trees."""
        first_tree, batches = (self.problem.first_round + iteration) * self.outputs, []
        self.leaves = []
        for output in range(0, self.outputs, len(self.gradients.pairs)):
            pairs = self.gradients.at(team, margins, iteration, output)
            sampled = np.flatnonzero(pairs[0]) if self._searches_leaves else None
            trees = self.backend.grow(team, pairs, first_tree + output)
            leaves = self.backend.leaves(team, trees)
            is_last = output + len(pairs) >= self.outputs  # Or the next batch takes this memory.
            self.leaves.append(leaves if is_last else leaves.copy())
            if sampled is not None:
                trees = self._search_leaves(team, trees, margins[0], sampled)
            batches.append(trees)
        self.rounds.append(Forest.join(batches).slice(0, self.outputs) if batches[1:] else trees)
        return self.rounds[-1]

    def _search_leaves(self, team: Team, tree: Forest, margins: Array, rows: Array) -> Forest:
        """These losses have no curvature, so each leaf takes the quantile of its residuals."""
        values = leaf_quantiles(
            team,
            tree,
            self.leaves[0][0],
            rows,
            self.problem.labels.y - margins[: len(self.problem.training)],
            self.gradients.weight,
            setting_of(self.params),
            self.problem.features[0].directions,
        )
        limit = self.params.max_delta_step or np.inf
        return tree.with_values(self.params.eta * np.clip(values, -limit, limit))
