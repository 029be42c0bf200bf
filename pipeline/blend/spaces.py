"""The scales on which a blend may add predictions, such as their logits."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.errors import UserError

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
