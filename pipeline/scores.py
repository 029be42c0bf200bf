"""Scores of out-of-fold predictions."""

from dataclasses import dataclass

import numpy as np

from boosting.metrics import Metric, get_metric
from pipeline.errors import UserError
from pipeline.folds import Fold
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
    test_target: np.ndarray | None = None

    def __call__(self, predictions: Predictions) -> Score:
        actual = self.target.values
        folds = [self._score(actual[rows], predictions.oof[rows]) for _, rows in self.folds]
        if self.test_target is None:
            return Score(folds, None)
        return Score(folds, self._score(self.test_target, predictions.test))

    def check(self) -> None:
        """Score a constant, so that a metric that does not suit the folds fails before training."""
        actual, classes = self.target.values, self.target.classes
        many = classes is not None and len(classes) > 2
        constant = np.bincount(actual) / len(actual) if many else actual.mean()
        for _, rows in self.folds:
            self._score(actual[rows], np.full((len(rows), *constant.shape), constant))

    def _score(self, actual: np.ndarray, predicted: np.ndarray) -> float:
        failure = f"competition.metric={self.metric.name} cannot score this target"
        try:
            score = float(self.metric(actual, predicted))
        except ValueError as error:
            raise UserError(f"{failure}: {error}") from error
        if not np.isfinite(score):
            raise UserError(f"{failure}: it gives {score}.")
        return score


def find_metric(name: str) -> Metric:
    try:
        return get_metric(name)
    except ValueError as error:
        raise UserError(f"competition.metric: {error}") from error
