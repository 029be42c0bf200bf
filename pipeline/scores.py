"""Scores of out-of-fold predictions."""

from dataclasses import dataclass

import numpy as np

from boosting.metrics import Metric, get_metric
from boosting.metrics.metric import BuiltIn
from pipeline.errors import UserError
from pipeline.folds import Fold
from pipeline.functions import name_or_function
from pipeline.predictions import Predictions
from pipeline.target import Target


@dataclass(frozen=True)
class Score:
    folds: list[float]
    test: float | None

    @property
    def cv(self) -> float:
        # The mean of folds, not one pooled value: each fold's model has a scale of its own.
        return float(np.mean(self.folds))


@dataclass(frozen=True)
class Scorer:
    metric: Metric
    target: Target
    folds: list[Fold]
    test_target: Target | None = None

    def __call__(self, predictions: Predictions) -> Score:
        oof = predictions.oof
        folds = [self._score(self.target.take(rows), oof[rows]) for _, rows in self.folds]
        if self.test_target is None:
            return Score(folds, None)
        return Score(folds, self._score(self.test_target, predictions.test))

    def check(self) -> None:
        """Score a constant, so that a metric that does not suit the folds fails before training."""
        actual = self.target.values
        shape = self.target.prediction_shape
        constant = np.bincount(actual) / len(actual) if shape else actual.mean()
        # A correlation, say, has no value for a constant, so a user's function gets a slight tilt.
        tilt = 0.0 if isinstance(self.metric, BuiltIn) else 1e-9
        for _, rows in self.folds:
            guess = np.linspace(constant - tilt, constant + tilt, len(rows))
            self._score(self.target.take(rows), guess)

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
