"""Scores of out-of-fold predictions."""

import math
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from boosting.metrics import Metric, get_metric
from boosting.metrics.direction import ideal_predictions
from pipeline.data.target import Target
from pipeline.errors import UserError, blaming
from pipeline.evaluation.direction import settle_direction
from pipeline.evaluation.predictions import Predictions, class_shares
from pipeline.folds.plan import FoldPlan
from pipeline.settings import Settings
from pipeline.user_code.functions import name_or_function

Part = tuple[int, ...]  # Validated splits that are scored as one. It is usually a single fold.

_TILT = 1e-9


@dataclass(frozen=True)
class Score:
    folds: list[float]  # one for each of `Scorer.parts`
    pooled: float  # of all the validated rows at once; the mean over repeats
    test: float | None = None

    @property
    def cv(self) -> float:
        # The mean of folds, not the pooled value: each fold's model has a scale of its own.
        return float(np.mean(self.folds))

    @property
    def spread(self) -> float:
        return float(np.std(self.folds))


@dataclass(frozen=True, eq=False)
class Scorer:
    metric: Metric
    target: Target  # Over the models' table: on its own scale, with the metric's weights.
    plan: FoldPlan
    test_target: Target | None = None
    _defined: dict[Part, bool] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, predictions: Predictions) -> Score:
        valid, test = predictions.valid, None
        repeats = self._by_repeat(range(len(self.plan.folds)))
        pooled = [self.on_part(part, valid) for part in repeats if self._is_defined(part)]
        if self.test_target is not None and is_defined(self.metric, self.test_target):
            test = self._score(self.test_target, predictions.test)
        folds = self.fold_scores(valid)
        return Score(folds, float(np.mean(pooled or folds)), test)

    def settled(self, settings: Settings) -> "Scorer":
        """With its metric's direction. A metric that does not suit the data fails here."""
        self.naive()
        return replace(self, metric=settle_direction(self.metric, settings, self.target))

    def parts(self, splits: Iterable[int] | None = None) -> list[Part]:
        """What gives one score each, of these splits or else of all folds.

        A fold may have no score, as without a positive row. AUC does not depend on the classes'
        shares, so it can leave that fold out. Any other metric would miss the fold's false
        alarms, and scores all folds of a repeat together.
        """
        chosen = range(len(self.plan.folds)) if splits is None else splits
        parts: list[Part] = self._by_repeat(chosen) if self._is_pooled else [(n,) for n in chosen]
        defined = list(filter(self._is_defined, parts))
        return parts if splits is None and not defined else defined  # whose scores then say why

    def fold_scores(self, valid: Sequence[np.ndarray]) -> list[float]:
        return [self.on_part(part, valid) for part in self.parts()]

    def on_part(self, part: Part, valid: Sequence[np.ndarray]) -> float:
        return self.on_rows(self.rows(part), joined(part, valid))

    def on_rows(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        return self._score(self.target.take(rows), predicted)

    def rows(self, part: Part) -> np.ndarray:
        return joined(part, [fold.valid for fold in self.plan.validated])

    def naive(self, baseline: np.ndarray | None = None) -> float:
        """The CV score of the baseline if there is one, and else of each fold's best constant."""
        guesses = [
            self._constant(fold.train, len(fold.valid))
            if baseline is None
            else baseline[fold.valid]
            for fold in self.plan.folds
        ]
        return float(np.mean(self.fold_scores(guesses)))

    @cached_property
    def _is_pooled(self) -> bool:
        defined = [self._is_defined((split,)) for split in range(len(self.plan.folds))]
        return not (any(defined) if self.metric.ignores_prevalence else all(defined))

    def _is_defined(self, part: Part) -> bool:
        if part not in self._defined:
            self._defined[part] = is_defined(self.metric, self.target.take(self.rows(part)))
        return self._defined[part]

    def _by_repeat(self, splits: Iterable[int]) -> list[Part]:
        repeats: dict[int, Part] = {}
        for split in splits:
            repeat = split * self.plan.repeats // len(self.plan.folds)
            repeats[repeat] = (*repeats.get(repeat, ()), split)
        return list(repeats.values())

    def _constant(self, rows: np.ndarray, count: int) -> np.ndarray:
        known = self.target.take(rows)
        if known.weight is not None and not known.weight.any():
            known = replace(known, weight=None)
        if known.classes is None:
            constant = np.asarray(self.metric.best_constant(known.values, known.weight))
        else:
            constant = class_shares(known) if known.prediction_shape else class_shares(known)[1]
        return np.full((count, *known.prediction_shape), constant, np.float64)

    def _score(self, actual: Target, predicted: np.ndarray) -> float:
        if not self.metric.is_built_in and (predicted == predicted[0]).all():
            # A correlation has no value for a constant, and a sort would follow the file's order.
            tilt = np.random.default_rng(0).uniform(-_TILT, _TILT, predicted.shape)
            predicted = predicted + tilt * (abs(predicted).max() or 1)
        failure = f"competition.metric={self.metric.name} cannot score this target"
        try:
            score = float(self.metric(actual.values, predicted, actual.weight, actual.query))
        except ValueError as error:
            raise UserError(f"{failure}: {error}") from error
        if not np.isfinite(score):
            raise UserError(f"{failure}: it gives {score}.")
        return score


def joined(part: Part, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Of an array for each validated split, those of this part."""
    return arrays[part[0]] if len(part) == 1 else np.concatenate([arrays[n] for n in part])


def is_defined(metric: Metric, actual: Target) -> bool:
    """Whether right predictions of these rows get a score, and under F1 or MCC one above 0."""
    ideal, score = ideal_predictions(actual.values, *actual.prediction_shape), math.nan
    with suppress(ArithmeticError, ValueError), warnings.catch_warnings(action="ignore"):
        score = metric(actual.values, ideal, actual.weight, actual.query)
    return score > 0 if metric.judges == "decisions" and metric.maximize else math.isfinite(score)


def find_metric(name: str) -> Metric:
    given = name_or_function("competition.metric", name)
    with blaming("competition.metric"):
        return get_metric(given)
