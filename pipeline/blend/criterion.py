"""What a blend is fitted for, and the space in which it adds predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from boosting.metrics import Metric
from boosting.metrics.metric import BuiltIn
from pipeline.errors import UserError
from pipeline.evaluation.metric_kinds import KAPPA, metric_kind
from pipeline.evaluation.scores import Scorer
from pipeline.settings import Settings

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


@dataclass(frozen=True, eq=False)
class Criterion:
    settings: Settings
    metric: Metric
    is_never_negative: bool  # of the target
    ratings: np.ndarray | None  # In order: all that may be submitted, where numbers are decisions.

    @classmethod
    def of(cls, scorer: Scorer, settings: Settings) -> "Criterion":
        labels = scorer.target.values
        criterion = cls(settings, scorer.metric, bool(labels.min() >= 0), None)
        if criterion.has_classes or criterion.kind != "decision":
            return criterion
        return replace(
            criterion, ratings=np.unique(labels) if criterion.is_kappa else np.arange(2.0)
        )

    @property
    def sign(self) -> int:
        """The metric times this is a loss."""
        return -1 if self.metric.maximize else 1

    @property
    def is_kappa(self) -> bool:
        return self.kind == "decision" and self.metric.name in KAPPA

    @property
    def task(self) -> str:
        return self.settings.competition.task

    @property
    def has_classes(self) -> bool:
        return self.task in ("binary", "multiclass")

    @property
    def kind(self) -> str:
        """Of the metric: as `metric_kind` says, or "own" for a user's function."""
        return metric_kind(self.metric.name) if isinstance(self.metric, BuiltIn) else "own"

    @property
    def log_space(self) -> Space:
        if self.has_classes:
            return LOGIT if self.task == "binary" else SOFTMAX
        if self.kind == "rmsle" or self.settings.competition.transform == "log1p":
            return COUNTS if self.is_never_negative else LOG1P
        return LOG

    @property
    def space(self) -> Space:
        """In which weights apply."""
        if (chosen := self.settings.blend.space) == "auto":
            suits_logs = self.kind != "squared" if self.has_classes else self.kind == "rmsle"
            return self.log_space if suits_logs else PLAIN
        return self.log_space if chosen == "log" else PLAIN
