"""Metrics of one predicted number a row."""

import math
from functools import partial

import numpy as np

from boosting.arrays import Array
from boosting.metrics.domain import NOT_NEGATIVE, POSITIVE, Domain
from boosting.metrics.metric import BuiltIn, RowMean, Values, weighted_mean
from boosting.metrics.truth import Truth

_TINY = 1e-16  # Stands in for a predicted mean of zero or less.
_EPSILON = 2.0**-52  # Stands in for a label of zero that divides.


def _squared_error(y: Values, p: Values, _: float) -> Values:
    error = y - p
    error *= error
    return error


def _squared_log_error(y: Values, p: Values, floor: float) -> Values:
    return _squared_error(np.log1p(y), np.log1p(np.maximum(p, floor)), 0.0)


def _floor(truth: Truth) -> float:
    """One prediction below -1 would leave the score undefined."""
    return min(truth.lowest, 0.0)


def _absolute_error(y: Values, p: Values, _: float) -> Values:
    return abs(y - p)


def _relative_error(y: Values, p: Values, _: float) -> Values:
    return abs(y - p) / np.where(y != 0, abs(y), _EPSILON)


def _symmetric_error(y: Values, p: Values, _: float) -> Values:
    return np.where(y == p, 0.0, 2 * abs(y - p) / (abs(y) + abs(p)))


def _pinball(y: Values, p: Values, alpha: float) -> Values:
    return (y - p) * (alpha - (y < p))


def _pseudo_huber(y: Values, p: Values, slope: float) -> Values:
    square = _squared_error(y, p, 0.0)  # slope^2 (root - 1), in a form that does not cancel.
    return square / (np.sqrt(1 + square / slope**2) + 1)


def _tweedie(y: Values, p: Values, power: float) -> Values:
    p = np.where(p <= 0, _TINY, p)
    if power == 1:
        return p - y * np.log(p)
    return p ** (1 - power) * (p / (2 - power) - y / (1 - power))


def _log_factorial(y: Array) -> Array:
    from scipy.special import gammaln

    return np.asarray(gammaln(y + 1))


def _gamma_deviance(y: Values, p: Values, _: float) -> Values:
    ratio = y / np.where(p <= 0, _TINY, p)
    return ratio - np.log(ratio) - 1


def _doubled(mean: float) -> float:
    return 2 * mean


class _ShareExplained(RowMean):
    needs_all_labels = True

    def result(self, mean: float, truth: Truth) -> float:
        if truth.lowest == truth.highest:
            return float(mean == 0)
        return 1 - mean / truth.remember(_variance)


def _variance(truth: Truth) -> float:
    centre = truth.mean(lambda y: y, truth.y)
    return truth.mean(lambda y: (y - centre) ** 2, truth.y)


def median(y: Array, weight: Array | None) -> float:
    return float(np.quantile(y, 0.5, method="inverted_cdf", weights=weight))


def _mean_of_logs(y: Array, weight: Array | None) -> float:
    if y.min() <= -1:
        return weighted_mean(y, weight)
    return float(np.expm1(weighted_mean(np.log1p(y), weight)))


rmse = RowMean(_squared_error, math.sqrt)
rmsle = RowMean(_squared_log_error, math.sqrt, Domain("above -1", -1, ends="()"), setting=_floor)
r2 = _ShareExplained(_squared_error)
mae, mape, smape = RowMean(_absolute_error), RowMean(_relative_error), RowMean(_symmetric_error)
quantile, pseudo_huber = RowMean(_pinball), RowMean(_pseudo_huber)
poisson = RowMean(_tweedie, labels=NOT_NEGATIVE, label_loss=_log_factorial)
tweedie = RowMean(_tweedie, labels=NOT_NEGATIVE)
gamma_deviance = RowMean(_gamma_deviance, _doubled, POSITIVE)

_metric = partial(BuiltIn, task="regression", judges="values")
METRICS = (
    _metric("rmse", rmse, is_squared_error=True),
    _metric(
        "rmsle",
        rmsle,
        is_squared_error=True,
        on_log_scale=True,
        best_constant=_mean_of_logs,
        on_residuals="rmse",
    ),
    _metric("r2", r2, maximize=True, is_squared_error=True),
    _metric("mae", mae, best_constant=median, on_residuals="mae", objective="reg:absoluteerror"),
    _metric("mape", mape, on_residuals="mae"),
    _metric("smape", smape, on_residuals="mae"),
    _metric(
        "quantile",
        quantile,
        argument=Domain("a number from 0 to 1", 0, 1, "[]"),
        settings=(0.5,),
        on_residuals="quantile",
    ),
    _metric(
        "mphe",
        pseudo_huber,
        argument=Domain("a slope above 0", 0, ends="()"),
        settings=(1.0,),
        on_residuals="mphe",
    ),
    _metric("poisson-nloglik", poisson, settings=(1.0,)),
    _metric(
        "tweedie-nloglik", tweedie, argument=Domain("a power in [1, 2)", 1, 2), settings=(1.5,)
    ),
    _metric("gamma-deviance", gamma_deviance),
)
