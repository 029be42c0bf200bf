"""Scores of out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boosting.metrics import Metric, get_metric
from boosting.metrics.metric import BuiltIn
from pipeline.errors import UserError
from pipeline.folds.plan import Plan
from pipeline.functions import name_or_function
from pipeline.predictions import Predictions
from pipeline.target import Target


@dataclass(frozen=True)
class Score:
    folds: list[float]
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
    plan: Plan
    test_target: Target | None = None

    def __call__(self, predictions: Predictions) -> Score:
        folds, valid = self.plan.folds, predictions.valid
        per_repeat = len(folds) // self.plan.repeats
        pooled = [
            self.on_rows(
                np.concatenate([fold.valid for fold in folds[start : start + per_repeat]]),
                np.concatenate(valid[start : start + per_repeat]),
            )
            for start in range(0, len(folds), per_repeat)
        ]
        test = None if self.test_target is None else self._score(self.test_target, predictions.test)
        return Score(self.fold_scores(valid), float(np.mean(pooled)), test)

    def fold_scores(self, valid: Sequence[np.ndarray]) -> list[float]:
        pairs = zip(self.plan.folds, valid, strict=False)  # An inner split is not scored.
        return [self.on_rows(fold.valid, prediction) for fold, prediction in pairs]

    def on_rows(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        return self._score(self.target.take(rows), predicted)

    def naive(self, baseline: np.ndarray | None = None) -> float:
        """The CV score of the baseline if there is one, and else of each fold's best constant."""
        guesses = [
            self._constant(fold.train, len(fold.valid))
            if baseline is None
            else baseline[fold.valid]
            for fold in self.plan.folds
        ]
        return float(np.mean(self.fold_scores(guesses)))

    def check(self) -> None:
        """So that a metric that does not suit the folds fails before training."""
        for fold in self.plan.validated:
            self.on_rows(fold.valid, self._constant(fold.train, len(fold.valid)))

    def _constant(self, rows: np.ndarray, count: int) -> np.ndarray:
        known = self.target.take(rows)
        values, weight = known.values, known.weight
        if weight is not None and not weight.any():
            weight = None
        if known.prediction_shape:
            shares = np.bincount(values, weight, *known.prediction_shape)
            constant = shares / shares.sum()
        elif self.metric.name == "mae":
            constant = np.quantile(values, 0.5, method="inverted_cdf", weights=weight)
        elif self.metric.name == "rmsle" and values.min() > -1:
            constant = np.expm1(np.average(np.log1p(values), weights=weight))
        else:
            constant = np.average(values, weights=weight)
        # A correlation, say, has no value for a constant, so a user's function gets a slight tilt.
        tilt = 0.0 if isinstance(self.metric, BuiltIn) else 1e-9
        return np.random.default_rng(0).permutation(
            np.linspace(constant - tilt, constant + tilt, count)
        )

    def _score(self, actual: Target, predicted: np.ndarray) -> float:
        failure = f"competition.metric={self.metric.name} cannot score this target"
        try:
            score = float(self.metric(actual.values, predicted, actual.weight, actual.query))
        except ValueError as error:
            raise UserError(f"{failure}: {error}") from error
        if not np.isfinite(score):
            raise UserError(f"{failure}: it gives {score}.")
        return score


def find_metric(name: str) -> Metric:
    try:
        return get_metric(name_or_function("competition.metric", name))
    except ValueError as error:
        raise UserError(f"competition.metric: {error}") from error
