"""A table on which configurations are drafted or fitted, and what that is expected to cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.auto.portfolio import SHARED, Configuration
from boosting.data.dataset import Bins, Features
from boosting.model.model import Model
from boosting.params import Params, idle_keys
from boosting.table.encoding import is_sparse
from boosting.table.labels import Labels
from boosting.training.cross_validation import FoldTrainer
from boosting.training.derivation import MANY_LEVELS, SCREENED_ROWS
from boosting.training.early_stopping import boost
from boosting.training.splits import Fold
from boosting.work import tree_work

_DRAFT_ROUNDS, _PATIENCE = 400, 20
_ADDITIVE_ROUNDS, _ADDITIVE_PATIENCE = 30, 3
_QUICK_CLASSES = 5  # With more, drafts take fewer and longer steps.
_ROUND_SECONDS, _FIT_SECONDS = 25e-6, 4e-3


class Draft(NamedTuple):
    """A configuration at a high learning rate, on the first few folds."""

    params: Params
    curves: list[Array]  # For each fold, the loss after each round ...
    margins: list[Array]  # ... and its rows' margins, shaped (output, row).
    work: float  # For one fold.

    def best_rounds(self, folds: Sequence[int]) -> int:
        longest = max(len(self.curves[fold]) for fold in folds)
        curves = [np.pad(self.curves[n], (0, longest - len(self.curves[n])), "edge") for n in folds]
        return int(np.argmin(np.sum(curves, axis=0))) + 1


@dataclass(frozen=True, eq=False)
class Course:
    bins: Bins
    labels: Labels
    settings: Mapping[str, Any]  # What the task fixes, such as the objective.
    folds: Sequence[Fold] = ()

    @cached_property
    def outputs(self) -> int:
        return int(self.settings.get("num_class", 1))

    @cached_property
    def plain_work(self) -> float:
        """Of an ordinary tree on all rows."""
        return tree_work(len(self.labels.y), len(self._features.schema), 6)

    def params(self, configuration: Configuration) -> Params:
        """For a draft, and without what this task or table leaves no room for."""
        given = {**SHARED, **configuration, **self.settings}
        unfit = set(idle_keys(given))
        if is_sparse(self._features.take(slice(1))):
            unfit |= {"linear_tree", "linear_lambda"}
        if self._features.schema.level_counts.max() < MANY_LEVELS:
            unfit.add("target_statistics")
        params = Params.parse({key: given[key] for key in given if key not in unfit})
        if not params.grows_trees:
            return replace(
                params, num_round=_ADDITIVE_ROUNDS, early_stopping_rounds=_ADDITIVE_PATIENCE
            )
        pace = min(2.5, max(1.0, math.sqrt(self.outputs / _QUICK_CLASSES)))
        rounds, patience = (
            round(given.get("num_round", _DRAFT_ROUNDS) / pace),
            round(_PATIENCE / pace),
        )
        return replace(
            params, eta=params.eta * pace, num_round=rounds, early_stopping_rounds=patience
        )

    def heat(self, params: Params) -> Draft:
        """A draft on the first fold."""
        return self.continued(Draft(params, [], [], 0.0), 1)

    def continued(self, draft: Draft, folds: int) -> Draft:
        """On so many folds in all. Each is predicted after the rounds that its judges choose."""
        done, params = len(draft.curves), draft.params
        if done == folds:
            return draft
        trainer = FoldTrainer(params, self.labels, self.folds[done:folds], self.bins, None)
        scored = len(boost(trainer.backend).history)
        curves = [np.array(each[:scored])[:, -1] for each in trainer.backend.scores]
        draft = draft._replace(curves=draft.curves + curves)
        rounds = [draft.best_rounds(self.judges(n, folds) or [n]) for n in range(done, folds)]
        margins = [trainer.valid_margins(n, min(each, scored)) for n, each in enumerate(rounds)]
        return draft._replace(margins=draft.margins + margins, work=self.work(params, scored))

    def judges(self, fold: int, folds: int) -> list[int]:
        """Those of the first `folds` that may choose for this one, as they score other rows."""
        is_own = np.zeros(len(self.labels.y), bool)
        is_own[self.folds[fold].valid] = True
        return [n for n in range(folds) if not is_own[self.folds[n].valid].any()]

    def fit(self, params: Params) -> Model:
        """On all rows."""
        rows = np.arange(len(self.labels.y))
        trainer = FoldTrainer(params, self.labels, [Fold(rows, rows[:0])], self.bins, None)
        return trainer.model(0, boost(trainer.backend).kept_rounds, 0, None)

    def work(self, params: Params, rounds: float) -> float:
        """Of one fit, in the seconds of `tree_work`."""
        rows, levels = len(self.labels.y), self._features.schema.level_counts
        if not params.grows_trees:
            return _FIT_SECONDS + rounds * self.outputs * len(levels) * (rows * 3e-9 + 10e-6)
        statistics = (
            params.target_crosses + params.target_statistics * (levels >= MANY_LEVELS).sum()
        )
        derived = params.arithmetic_columns + params.linear_scores * min(self.outputs, 32)
        derived += statistics * (min(self.outputs, 5) + 1)
        columns = len(levels) + derived + levels.clip(0).sum() // 256
        tree = tree_work(rows, columns, params.max_depth) * (1.5 if params.linear_tree else 1)
        screened = bool(params.arithmetic_columns) + bool(params.target_crosses) * min(
            self.outputs, 2
        )
        preparation = _FIT_SECONDS + 50e-9 * rows * derived
        preparation += screened * (10e-3 + 5e-6 * min(rows, SCREENED_ROWS))
        return float(preparation + rounds * (_ROUND_SECONDS + self.outputs * tree))

    @cached_property
    def _features(self) -> Features:
        return self.bins.features(Params.parse({**SHARED, **self.settings}))
