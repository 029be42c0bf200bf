"""What a blend is fitted for, and the space in which it adds predictions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.errors import UserError
from pipeline.evaluation.scores import Scorer
from pipeline.settings import Settings
from pipeline.submission import decision_point

LEAST_PROBABILITY = 1e-7  # Neighbours and forests predict exact zeros.


class Space(NamedTuple):
    enter: Callable[[np.ndarray], np.ndarray]
    leave: Callable[[np.ndarray], np.ndarray]


def _logit(probability: np.ndarray) -> np.ndarray:
    inside = np.clip(probability, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return np.asarray(np.log(inside / (1 - inside)))


def _sigmoid(margin: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-np.maximum(margin, -700))))


def _softmax(margins: np.ndarray) -> np.ndarray:
    by_class = np.array(margins.T, order="C")  # NumPy is slow to reduce many short rows.
    by_class -= by_class.max(axis=0)
    np.exp(by_class, out=by_class)
    by_class /= by_class.sum(axis=0)
    return by_class.T


def _log_of_positive(values: np.ndarray) -> np.ndarray:
    if (values <= 0).any():
        raise UserError(
            "blend=geometric and blend.space=log need positive predictions, "
            f"and a model predicts {values.min():.4g}."
        )
    return np.asarray(np.log(values))


PLAIN = Space(np.asarray, np.asarray)
LOGIT = Space(_logit, _sigmoid)
SOFTMAX = Space(lambda shares: np.log(np.maximum(shares, LEAST_PROBABILITY)), _softmax)
LOG = Space(_log_of_positive, np.exp)
LOG1P = Space(lambda values: np.log1p(np.maximum(values, -1 + LEAST_PROBABILITY)), np.expm1)
COUNTS = Space(lambda values: np.log1p(np.maximum(values, 0)), np.expm1)


class Criterion:
    """It follows from the task and from the metric's traits."""

    def __init__(self, scorer: Scorer, settings: Settings) -> None:
        metric, labels, competition = scorer.metric, scorer.target.values, settings.competition
        self.settings, self.metric = settings, metric
        self.task, self.has_classes = competition.task, competition.has_classes
        self.is_never_negative = bool(labels.min() >= 0)  # of the target
        self.is_log_loss = self.has_classes and metric.judges == "probabilities"
        self.is_scale_free = self.task == "ranking" and metric.judges == "order"
        self.scores_decisions = metric.judges == "decisions"
        # In order: all that may be submitted, where numbers are decisions.
        self.ratings: np.ndarray | None = None
        if self.scores_decisions and not self.has_classes:
            self.ratings = np.unique(labels) if metric.is_ordinal else np.arange(2.0)

    @property
    def log_space(self) -> Space:
        if self.has_classes:
            return LOGIT if self.task == "binary" else SOFTMAX
        if self.metric.on_log_scale or self.settings.competition.transform == "log1p":
            return COUNTS if self.is_never_negative else LOG1P
        return LOG

    @property
    def space(self) -> Space:
        """In which weights apply."""
        metric, chosen = self.metric, self.settings.blend.space
        suits_logs = metric.on_log_scale or (self.has_classes and not metric.is_squared_error)
        return self.log_space if chosen == "log" or (chosen == "auto" and suits_logs) else PLAIN

    @property
    def stacking_space(self) -> Space:
        return self.log_space if self.has_classes else self.space

    def decided(self, values: np.ndarray) -> np.ndarray:
        """Numbers as the decisions that the metric takes them for. Classes stay probabilities."""
        if (ratings := self.ratings) is None:
            return values
        borders = (ratings[1:] + ratings[:-1]) / 2
        if not self.metric.is_ordinal:
            borders = np.array([decision_point(self.metric)])
        return np.asarray(ratings[borders.searchsorted(values)], np.float64)
