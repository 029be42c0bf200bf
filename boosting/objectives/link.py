"""How margins, which trees add up, become predictions."""

from enum import Enum, auto

import numpy as np

from boosting.arrays import Array


class Link(Enum):
    IDENTITY = auto()
    LOGIT = auto()
    LOG = auto()
    SOFTMAX = auto()

    def transform(self, margins: Array) -> Array:
        """Predictions, shaped (row,) or (row, class), from margins shaped (output, row)."""
        if self is Link.SOFTMAX:
            powers = np.exp(margins - margins.max(axis=0))
            powers /= powers.sum(axis=0)
            return np.asarray(powers.T)
        if self is Link.IDENTITY:
            return np.asarray(margins[0])
        with np.errstate(over="ignore"):
            return np.asarray(
                np.exp(margins[0]) if self is Link.LOG else 1 / (1 + np.exp(-margins[0]))
            )

    def to_margin(self, score: float) -> float:
        """The inverse of `transform`, for `base_score`. Under softmax that is a margin already."""
        if self in (Link.IDENTITY, Link.SOFTMAX):
            return score
        if score <= 0 or (self is Link.LOGIT and score >= 1):
            raise ValueError(f"base_score={score} is outside what this objective can predict")
        return float(np.log(score / (1 - score) if self is Link.LOGIT else score))
