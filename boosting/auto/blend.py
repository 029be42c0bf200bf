"""Weights for the drafts' margins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boosting.arrays import Array
from boosting.metrics import Metric, Truth
from boosting.objectives.objective import Objective

_VOTES = 8
_SHARPENINGS = 1.0, 0.9, 1.1, 1.2, 1.3


@dataclass(frozen=True)
class Judge:
    """Scores margins, shaped (output, row)."""

    metric: Metric
    objective: Objective
    truth: Truth

    def score(self, margins: Array) -> float:
        return self.metric.score(self.truth, self.objective.transform(margins))

    def loss(self, margins: Array) -> float:
        score = self.score(margins)
        return math.inf if math.isnan(score) else -score if self.metric.maximize else score

    def votes(self, margins: Sequence[Array]) -> list[int]:
        """Places, each of the margins that most improve the mean of those before."""
        votes, total = list[int](), np.zeros(1)
        for count in range(1, _VOTES + 1):
            votes.append(int(np.argmin([self.loss((total + each) / count) for each in margins])))
            total = total + margins[votes[-1]]
        return votes

    def weights(self, margins: Sequence[Array]) -> Array:
        """They add up to 1, but for a temperature: many classes leave a blend too diffident."""
        if len(margins) == 1:
            return np.ones(1)
        weights = np.bincount(self.votes(margins), minlength=len(margins)) / _VOTES
        if not self.objective.is_multiclass:
            return weights
        mean = blended(weights, margins)
        return weights * min(_SHARPENINGS, key=lambda factor: self.loss(factor * mean))


def blended(weights: Array, margins: Sequence[Array]) -> Array:
    return np.asarray(sum(share * each for share, each in zip(weights, margins, strict=True)))
