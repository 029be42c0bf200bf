"""How margins, which trees add up, become predictions."""

from enum import Enum, auto

import numpy as np

from boosting.arrays import Array


def by_row(values: Array) -> Array:
    """From (output, row) to what users get: (row,) for one output, and else (row, output)."""
    return np.asarray(values[0] if len(values) == 1 else values.T)


class Link(Enum):
    IDENTITY = auto()
    LOGIT = auto()
    LOG = auto()
    SOFTMAX = auto()

    def transform(self, margins: Array) -> Array:
        """Predictions, shaped as `by_row` gives them, from margins shaped (output, row)."""
        if self is Link.SOFTMAX:
            powers = np.exp(margins - margins.max(axis=0))
            powers /= powers.sum(axis=0)
            return by_row(powers)
        if self is Link.IDENTITY:
            return by_row(margins)
        with np.errstate(over="ignore"):
            return by_row(np.exp(margins) if self is Link.LOG else 1 / (1 + np.exp(-margins)))

    def to_margin(self, score: float) -> float:
        """The inverse of `transform`, for `base_score`. Under softmax that is a margin already."""
        if self in (Link.IDENTITY, Link.SOFTMAX):
            return score
        if score <= 0 or (self is Link.LOGIT and score >= 1):
            raise ValueError(f"base_score={score} is outside what this objective can predict")
        return float(np.log(score / (1 - score) if self is Link.LOGIT else score))
