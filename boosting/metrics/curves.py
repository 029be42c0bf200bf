"""Areas under the ROC and precision-recall curves.

Positives and negatives are sorted apart, since sorting values is much quicker than sorting rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import count_bits, pointer
from boosting.jit.vectors import load, to_bits
from boosting.metrics.domain import BINARY
from boosting.metrics.truth import Truth

_LANES = 16


class _Side(NamedTuple):
    """The positive rows, or the negative ones. A soft label puts a share of its row in each."""

    rows: Array
    weight: Array | None

    def ranked(self, scores: Array) -> "_Ranked":
        padded = np.empty(len(self.rows) + _LANES)
        values, padded[-_LANES:] = padded[:-_LANES], np.nan
        scores.take(self.rows, out=values, mode="clip")  # The default mode would buffer `out`.
        if self.weight is None:
            values.sort()
            return _Ranked(padded, None)
        order = values.argsort()
        values[:] = values[order]
        return _Ranked(padded, np.concatenate([[0.0], self.weight[order].cumsum()]))


class _Ranked(NamedTuple):
    padded: Array  # Rising scores, and then a vector of NaN.
    cumulative: Array | None  # The weight of the lowest 0, 1, 2, ... rows.

    @property
    def scores(self) -> Array:
        return self.padded[:-_LANES]

    @property
    def total(self) -> float:
        return float(len(self.scores) if self.cumulative is None else self.cumulative[-1])

    def weight_below(self, limits: Array) -> Array:
        """Two rows: the weight below each of the rising limits, and the weight up to it."""
        counts = np.empty((2, len(limits)), np.int64)
        _count_below(self.padded, limits, counts)
        return counts if self.cumulative is None else self.cumulative[counts]


@kernel
def _count_below(padded: Array, limits: Array, counts: Array) -> None:
    below = up_to = 0
    for at in range(len(limits)):
        limit = pointer(limits, 0)[at]
        while True:
            lower = count_bits(to_bits(load(padded, below, _LANES) < limit))
            not_higher = count_bits(to_bits(load(padded, up_to, _LANES) <= limit))
            below, up_to = below + lower, up_to + not_higher
            if max(lower, not_higher) < _LANES:
                break
        pointer(counts, 0)[at], pointer(counts, len(limits))[at] = below, up_to


def _sides(truth: Truth, shares: Array) -> tuple[_Side, _Side]:
    """`shares` says how positive each row is."""

    def side(share: Array) -> _Side:
        rows = np.flatnonzero(share > 0)
        if truth.weight is None:
            return _Side(rows, None if truth.is_whole else share[rows])
        return _Side(rows, share[rows] * truth.weight[rows])

    return side(shares), side(1 - shares)


def _binary_sides(truth: Truth) -> tuple[_Side, _Side]:
    truth.require_within(BINARY)
    return _sides(truth, truth.y)


def _area(
    truth: Truth, prediction: Array, area: Callable[[_Ranked, _Ranked], float], by_weight: bool
) -> float:
    """Of class 1; or the mean of each class against the rest, plain or by the classes' weights."""
    if prediction.ndim == 1 or prediction.shape[1] == 2:
        scores = prediction if prediction.ndim == 1 else prediction[:, 1]
        positive, negative = (side.ranked(scores) for side in truth.remember(_binary_sides))
        return area(positive, negative) if positive.total and negative.total else math.nan
    labels = truth.classes(prediction.shape[1])
    if truth.lowest == truth.highest:
        return math.nan
    weights = np.bincount(labels, truth.weight)
    present = np.flatnonzero(weights)
    areas = [
        area(*(side.ranked(prediction[:, label]) for side in _sides(truth, labels == label)))
        for label in present
    ]
    return float(np.average(areas, weights=weights[present] if by_weight else None))


def _roc_area(positive: _Ranked, negative: _Ranked) -> float:
    if len(positive.scores) > len(negative.scores):  # The work is in proportion to the first.
        return 1 - _roc_area(negative, positive)
    beaten = negative.weight_below(positive.scores)
    if positive.cumulative is not None:
        beaten = beaten * np.diff(positive.cumulative)
    return float(beaten.sum()) / 2 / positive.total / negative.total


def _precision_area(positive: _Ranked, negative: _Ranked) -> float:
    """Across a tie both counts grow evenly, and precision is integrated along that line."""
    scores = positive.scores
    limits = scores[np.append(True, scores[1:] != scores[:-1])]
    hits_after, hits = positive.total - positive.weight_below(limits)
    misses_after, misses = negative.total - negative.weight_below(limits)
    new_hits, passed = hits_after - hits, hits + misses
    new_rows = new_hits + misses_after - misses
    rate = np.where(new_rows > 0, new_hits / new_rows, 0.0)
    bend = np.where(passed > 0, (hits - rate * passed) * np.log1p(new_rows / passed), 0.0)
    return float((rate * (new_hits + bend)).sum()) / positive.total


def auc(truth: Truth, prediction: Array) -> float:
    return _area(truth, prediction, _roc_area, by_weight=True)


def aucpr(truth: Truth, prediction: Array) -> float:
    return _area(truth, prediction, _precision_area, by_weight=False)
