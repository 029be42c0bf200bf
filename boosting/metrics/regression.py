"""Metrics of one predicted number a row."""

import math

import numpy as np

from boosting.arrays import Array
from boosting.metrics.truth import Truth

TINY = 1e-16  # Stands in for a predicted mean of zero or less.


def _squared_error(y: Array, prediction: Array) -> Array:
    error = y - prediction
    return np.multiply(error, error, out=error)  # type: ignore[no-any-return]


def rmse(truth: Truth, prediction: Array) -> float:
    return math.sqrt(truth.mean(_squared_error, truth.y, prediction))


def rmsle(truth: Truth, prediction: Array) -> float:
    truth.require(truth.lowest > -1, "above -1")
    floor = min(truth.lowest, 0.0)  # One prediction below -1 would leave the score undefined.

    def loss(y: Array, p: Array) -> Array:
        return _squared_error(np.log1p(y), np.log1p(np.maximum(p, floor)))

    return math.sqrt(truth.mean(loss, truth.y, prediction))


def mae(truth: Truth, prediction: Array) -> float:
    return truth.mean(lambda y, p: abs(y - p), truth.y, prediction)


def mape(truth: Truth, prediction: Array) -> float:
    smallest = np.finfo(np.float64).eps
    return truth.mean(lambda y, p: abs(y - p) / np.where(y, abs(y), smallest), truth.y, prediction)


def smape(truth: Truth, prediction: Array) -> float:
    def loss(y: Array, p: Array) -> Array:
        return np.where(y == p, 0.0, 2 * abs(y - p) / (abs(y) + abs(p)))

    return truth.mean(loss, truth.y, prediction)


def _variance(truth: Truth) -> float:
    centre = truth.mean(lambda y: y, truth.y)
    return truth.mean(lambda y: (y - centre) ** 2, truth.y)


def r2(truth: Truth, prediction: Array) -> float:
    return share_explained(truth.mean(_squared_error, truth.y, prediction), truth)


def share_explained(error: float, truth: Truth) -> float:
    if truth.lowest == truth.highest:
        return float(error == 0)
    return 1 - error / truth.remember(_variance)


def quantile(truth: Truth, prediction: Array, alpha: float) -> float:
    return truth.mean(lambda y, p: (y - p) * (alpha - (y < p)), truth.y, prediction)


def pseudo_huber(truth: Truth, prediction: Array, slope: float) -> float:
    def loss(y: Array, p: Array) -> Array:
        square = _squared_error(y, p)  # slope^2 (root - 1), in a form that does not cancel.
        return np.asarray(square / (np.sqrt(1 + square / slope**2) + 1))

    return truth.mean(loss, truth.y, prediction)


def mean_log_factorial(truth: Truth) -> float:
    from scipy.special import gammaln

    return truth.mean(lambda y: gammaln(y + 1), truth.y)


def poisson(truth: Truth, prediction: Array) -> float:
    return tweedie(truth, prediction, 1.0) + truth.remember(mean_log_factorial)


def tweedie(truth: Truth, prediction: Array, power: float) -> float:
    truth.require(truth.lowest >= 0, "0 or more")

    def loss(y: Array, p: Array) -> Array:
        p = np.where(p <= 0, TINY, p)
        if power == 1:
            return np.asarray(p - y * np.log(p))
        return np.asarray(p ** (1 - power) * (p / (2 - power) - y / (1 - power)))

    return truth.mean(loss, truth.y, prediction)


def gamma_deviance(truth: Truth, prediction: Array) -> float:
    truth.require(truth.lowest > 0, "above 0")

    def loss(y: Array, p: Array) -> Array:
        ratio = y / np.where(p <= 0, TINY, p)
        return np.asarray(ratio - np.log(ratio) - 1)

    return 2 * truth.mean(loss, truth.y, prediction)
