"""Metrics of class probabilities, shaped (row,) for class 1 of two or (row, class)."""

import math

import numpy as np

from boosting.arrays import Array
from boosting.jit.compiler import kernel
from boosting.jit.vectors import where
from boosting.metrics.truth import Truth

LEAST_PROBABILITY = 1e-15


def _log(probability: Array) -> Array:
    """Overwrites its argument."""
    probability.clip(LEAST_PROBABILITY, 1.0, out=probability)
    return np.log(probability, out=probability)  # type: ignore[no-any-return]


def _hard_likelihood(y: Array, p: Array) -> Array:
    """p or 1 - p by arithmetic, since a choice between them would be mispredicted."""
    likelihood = y - 1
    likelihood += p.clip(0.0, 1.0)
    return _log(np.abs(likelihood, out=likelihood))


def _soft_likelihood(y: Array, p: Array) -> Array:
    return np.asarray(y * _log(p.copy()) + (1 - y) * _log(1 - p))


def _label_positions(truth: Truth, classes: int, by_class: bool) -> Array:
    """Where each row's own class is in the flattened predictions."""
    labels, rows = truth.classes(classes), np.arange(len(truth.y))
    return np.asarray(labels * len(rows) + rows if by_class else rows * classes + labels)


def logloss(truth: Truth, prediction: Array) -> float:
    if prediction.ndim == 2:
        by_class = prediction.flags.f_contiguous
        flat = prediction.ravel("F" if by_class else "C")
        positions = truth.remember(_label_positions, prediction.shape[1], by_class)
        return 0.0 - truth.mean(lambda at: _log(flat.take(at)), positions)
    truth.require_binary()
    likelihood = _hard_likelihood if truth.is_whole else _soft_likelihood
    return 0.0 - truth.mean(likelihood, truth.y, prediction)


@kernel
def _fill_likeliest(prediction: Array, chosen: Array) -> None:
    """NumPy's argmax would copy a table that is stored by class, and pay a call for each row."""
    for row in range(len(chosen)):
        best, highest = 0, prediction[row, 0]
        for label in range(1, prediction.shape[1]):
            best = where(prediction[row, label] > highest, label, best)
            highest = max(highest, prediction[row, label])
        chosen[row] = best


def _likeliest(prediction: Array) -> Array:
    if prediction.ndim == 1:
        return prediction > 0.5
    chosen = np.empty(len(prediction), np.int64)
    _fill_likeliest(prediction, chosen)
    return chosen


def error(truth: Truth, prediction: Array) -> float:
    if prediction.ndim == 1:
        return error_at(truth, prediction, 0.5)
    return truth.mean(np.not_equal, truth.classes(prediction.shape[1]), _likeliest(prediction))


def error_at(truth: Truth, prediction: Array, threshold: float) -> float:
    truth.require_binary()
    if truth.is_whole:
        return truth.mean(lambda y, p: (y > 0) != (p > threshold), truth.y, prediction)
    return truth.mean(lambda y, p: abs(y - (p > threshold)), truth.y, prediction)


def accuracy(truth: Truth, prediction: Array) -> float:
    return 1 - error(truth, prediction)


def _class_totals(truth: Truth, prediction: Array) -> tuple[Array, Array, Array]:
    """For each class, the weight of the rows that are in it, are put in it, and both."""
    count = prediction.shape[1] if prediction.ndim == 2 else 2
    actual, chosen = truth.classes(count), _likeliest(prediction)
    weight = np.ones(len(actual)) if truth.weight is None else truth.weight
    return (
        np.bincount(actual, weight, count),
        np.bincount(chosen, weight, count),
        np.bincount(actual, weight * (actual == chosen), count),
    )


def f1(truth: Truth, prediction: Array) -> float:
    actual, chosen, right = _class_totals(truth, prediction)
    scores = 2 * right / (actual + chosen)
    return float(np.nan_to_num(scores[1]) if len(scores) == 2 else np.nanmean(scores))


def mcc(truth: Truth, prediction: Array) -> float:
    actual, chosen, right = _class_totals(truth, prediction)
    if min(np.count_nonzero(actual), np.count_nonzero(chosen)) == 1:
        return 0.0
    actual, chosen, right = (each / truth.total_weight for each in (actual, chosen, right))
    spread = (actual * (1 - actual)).sum() * (chosen * (1 - chosen)).sum()
    return float((right.sum() - (actual * chosen).sum()) / np.sqrt(spread))


def quadratic_kappa(truth: Truth, prediction: Array) -> float:
    if prediction.ndim == 2:
        actual, chosen = truth.classes(prediction.shape[1]), _likeliest(prediction)
    else:
        truth.require(truth.is_whole, "whole numbers")
        actual, chosen = truth.y, np.rint(prediction).clip(truth.lowest, truth.highest)
    # Paired at random, two ratings differ by their spreads about any one of their means.
    centre = truth.mean(lambda rating: rating, actual)
    by_chance = truth.mean(lambda a, b: (a - centre) ** 2 + (b - centre) ** 2, actual, chosen)
    observed = truth.mean(lambda a, b: (a - b) ** 2, actual, chosen)
    return 1 - observed / by_chance if by_chance else math.nan
