"""Whether a user's metric rises or falls as predictions improve, found by trying it."""

import math
import warnings

import numpy as np

from boosting.arrays import Array
from boosting.metrics.metric import Metric
from boosting.metrics.truth import Truth

_DOUBT = 1e-6  # Keeps ideal predictions off 0 and 1, where a logarithm would fail.
_TIE = 1e-4  # A lead of this share of the largest may be rounding, or come from that doubt.


def ideal_predictions(y: Array, classes: int = 0) -> Array:
    """All but right: (row, class) probabilities if there are `classes`, or else one number a row,
    which for labels of 0 and 1 is a probability too."""
    if classes:
        return np.asarray((y[:, None] == np.arange(classes)) * (1 - _DOUBT) + _DOUBT / classes)
    return np.asarray(y + _DOUBT * (y.mean() - y))


def maximize_by_trial(metric: Metric, y: Array, ideal: Array, weight: Array | None) -> bool | None:
    """Whether `ideal` predictions of `y` score above poor ones. None if the trials do not agree,
    as for a signed bias, or if none tells them apart."""
    truth, order = Truth(y, weight), np.argsort(y, kind="stable")
    mirrored = np.empty_like(order)
    mirrored[order] = order[::-1]
    shuffled = np.random.default_rng(0).permutation(len(y))
    constants = (np.full(len(y), row) for row in (order[0], order[-1]))
    best, *poor = (
        _attempt(metric, truth, ideal[rows])
        for rows in (np.arange(len(y)), mirrored, shuffled, *constants)
    )
    leads = [best - score for score in poor]
    tie = _TIE * max((abs(lead) for lead in leads if math.isfinite(lead)), default=0.0)
    votes = {lead > 0 for lead in leads if abs(lead) > tie}
    return votes.pop() if len(votes) == 1 else None


def _attempt(metric: Metric, truth: Truth, prediction: Array) -> float:
    """NaN where the metric is undefined, as a correlation is for constant predictions."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return metric.score(truth, prediction)
        except (ArithmeticError, ValueError):
            return math.nan
