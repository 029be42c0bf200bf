"""Metrics of class probabilities, shaped (row,) for class 1 of two or (row, class)."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from boosting.arrays import Array
from boosting.jit.compiler import kernel
from boosting.jit.vectors import where
from boosting.metrics import curves
from boosting.metrics.domain import BINARY, Domain
from boosting.metrics.metric import BuiltIn, RowLoss, RowMean, Values
from boosting.metrics.truth import Truth

_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True, kw_only=True)
class ClassMean(RowMean):
    """A mean that also takes a column for each class. `class_loss` is then given the probability
    of each row's own class, or, if it `decides`, whether that class is the likeliest."""

    class_loss: RowLoss
    decides: bool = False
    hard_loss: RowLoss  # Equal to `loss` where labels are 0 or 1, and quicker on a CPU.
    labels: Domain = BINARY

    @property
    def formulas(self) -> tuple[RowLoss, ...]:
        return self.loss, self.class_loss

    def mean(self, truth: Truth, prediction: Array, setting: float) -> float:
        if prediction.ndim == 1:
            truth.require_within(self.labels)
            loss = self.hard_loss if truth.is_whole else self.loss
            return truth.mean(lambda y, p: loss(y, p, setting), truth.y, prediction)
        loss = self.class_loss
        if self.decides:
            is_right = truth.classes(prediction.shape[1]) == _likeliest(prediction)
            return truth.mean(lambda y, p: loss(y, p, setting), truth.y, is_right)
        by_class = prediction.flags.f_contiguous
        flat = prediction.ravel("F" if by_class else "C")
        places = truth.remember(_label_positions, prediction.shape[1], by_class)
        return truth.mean(lambda y, at: loss(y, flat.take(at), setting), truth.y, places)


def _label_positions(truth: Truth, classes: int, by_class: bool) -> Array:
    """Where each row's own class is in the flattened predictions."""
    labels, rows = truth.classes(classes), np.arange(len(truth.y))
    return np.asarray(labels * len(rows) + rows if by_class else rows * classes + labels)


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


def _log_likelihood(_: Values, likelihood: Values, __: float) -> Values:
    """Overwrites its argument."""
    return np.log(np.clip(likelihood, _LEAST_PROBABILITY, 1.0, likelihood), likelihood)


def _hard_likelihood(y: Values, p: Values, _: float) -> Values:
    """p or 1 - p by arithmetic, since a choice between them would be mispredicted."""
    likelihood = y - 1
    likelihood += np.clip(p, 0.0, 1.0)
    return _log_likelihood(y, np.abs(likelihood, likelihood), _)


def _soft_likelihood(y: Values, p: Values, _: float) -> Values:
    return y * _log_likelihood(y, p * 1.0, _) + (1 - y) * _log_likelihood(y, 1 - p, _)


def _hard_error(y: Values, p: Values, threshold: float) -> Values:
    return (y > 0) != (p > threshold)


def _soft_error(y: Values, p: Values, threshold: float) -> Values:
    return abs(y - (p > threshold))


def _class_error(_: Values, is_right: Values, __: float) -> Values:
    return np.logical_not(is_right)


def _negated(mean: float) -> float:
    return 0.0 - mean


def _complement(mean: float) -> float:
    return 1 - mean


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


logloss = ClassMean(
    _soft_likelihood, _negated, hard_loss=_hard_likelihood, class_loss=_log_likelihood
)
error = ClassMean(_soft_error, hard_loss=_hard_error, class_loss=_class_error, decides=True)
accuracy = replace(error, finish=_complement)
error_at = error  # Pickles of 0.2.0 may name it.

_metric = partial(BuiltIn, task="classification")  # For two classes only.
_multiclass = partial(_metric, takes_classes=True)
METRICS = (
    _multiclass("logloss", logloss, judges="probabilities", aliases=("mlogloss",)),
    _multiclass("auc", curves.auc, maximize=True, judges="order", ignores_prevalence=True),
    _multiclass("aucpr", curves.aucpr, maximize=True, judges="order"),
    _multiclass(
        "error",
        error,
        judges="decisions",
        aliases=("merror",),
        argument=Domain("a threshold", ends="()"),
        settings=(0.5,),
    ),
    _multiclass("accuracy", accuracy, maximize=True, judges="decisions", settings=(0.5,)),
    _multiclass("f1", f1, maximize=True, judges="decisions"),
    _multiclass("mcc", mcc, maximize=True, judges="decisions"),
    _multiclass(
        "kappa",
        quadratic_kappa,
        maximize=True,
        judges="decisions",
        is_ordinal=True,
        aliases=("qwk", "quadratic_kappa"),
    ),
)
