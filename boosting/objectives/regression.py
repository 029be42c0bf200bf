"""Objectives for a numeric target."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.jit.compiler import inline
from boosting.jit.vectors import Vector, square_root, where
from boosting.metrics import Metric
from boosting.metrics.domain import POSITIVE, Domain
from boosting.objectives.derivatives import Pair, exp
from boosting.objectives.objective import Link, Objective, Units
from boosting.table.labels import Labels

_KINK_SHARE = 0.01  # Of the labels' spread.
_LEAST_RANGE = 1e-30  # Gradients are float32, and must keep their digits as errors shrink.
_MOST_STEPS = 16  # In a typical label. Finer steps than that are no longer counts.
_COUNTS = Domain("of 0 or more", 0)


class SquaredError(Objective):
    name, aliases, metric, xgboost_group = "reg:squarederror", ("reg:linear",), "rmse", "reg_loss"

    @staticmethod
    @inline
    def derivatives(margin: Vector, y: Vector, setting: float, kink_width: float) -> Pair:
        return margin - y, y * 0.0 + 1.0

    def measure_units(self, sample: Labels) -> Units:
        _check_range(sample.y)
        return Units()


class _Kinked(Objective):
    has_kink = True

    def best_margins(self, y: Array, weight: Array | None, outputs: int) -> Array:
        return np.array([quantile(y, self.setting, weight)])

    def measure_units(self, sample: Labels) -> Units:
        return Units(kink_width=_KINK_SHARE * spread(sample, [0.5])[0])

    def reweighted(self, errors: Array, width: float, weight: Array) -> tuple[Array, Array]:
        hessians = 0.5 / np.maximum(np.abs(errors), width)
        return weight * (errors * hessians + 0.5 - self.setting), weight * hessians


class AbsoluteError(_Kinked):
    """Twice the quantile loss of the median."""

    name, metric, xgboost_group, setting = "reg:absoluteerror", "mae", "reg_loss", 0.5

    @staticmethod
    @inline
    def derivatives(margin: Vector, y: Vector, setting: float, kink_width: float) -> Pair:
        return _side(margin - y, kink_width), y * 0.0 + 1.0

    def reweighted(self, errors: Array, width: float, weight: Array) -> tuple[Array, Array]:
        return super().reweighted(errors, width, weight * 2)


@dataclass(frozen=True, kw_only=True)
class QuantileError(_Kinked):
    quantile_alpha: float

    name, metric, xgboost_group = "reg:quantileerror", "quantile", "quantile_loss"

    @staticmethod
    @inline
    def derivatives(margin: Vector, y: Vector, alpha: float, kink_width: float) -> Pair:
        error, one = margin - y, y * 0.0 + 1.0
        return _side(error, kink_width) * where(error > 0.0, one - alpha, one * alpha), one

    def xgboost_parameters(self, outputs: int) -> dict[str, Any]:
        return {"quantile_alpha": [self.setting]}


@inline
def _side(error: Vector, kink_width: float) -> Vector:
    """Bare signs could not tell rows that are tied, or all but fitted, from the others on their
    side. No split would part them, and the same tree would grow for ever."""
    return max(min(error / kink_width, 1.0), -1.0)


@dataclass(frozen=True, kw_only=True)
class PseudoHuberError(Objective):
    huber_slope: float | None

    name, metric, xgboost_group = "reg:pseudohubererror", "mphe", "pseudo_huber"

    @staticmethod
    @inline
    def derivatives(margin: Vector, y: Vector, slope: float, kink_width: float) -> Pair:
        """The true hessian all but vanishes at large errors, where Newton's steps stall or
        diverge. This is that of the parabola which touches the loss and lies above it."""
        ratio = (margin - y) / slope
        hessian = 1.0 / square_root(ratio * ratio + 1.0)
        return (margin - y) * hessian, hessian

    @property
    def setting(self) -> float:
        return self.huber_slope or 1.0

    def default_metric(self) -> Metric:
        """Folds differ in slope, so the name leaves it out."""
        return replace(super().default_metric(), name=self.metric)

    def best_margins(self, y: Array, weight: Array | None, outputs: int) -> Array:
        """Iteratively reweighted means, from the median."""
        centre = quantile(y, 0.5, weight)
        for _ in range(30):
            pull = (1.0 if weight is None else weight) / np.hypot(self.setting, y - centre)
            step = float(np.average(y - centre, weights=pull))
            centre += step
            if abs(step) < 1e-6 * self.setting:
                break
        return np.array([centre])

    def measure_units(self, sample: Labels) -> Units:
        _check_range(sample.y)
        usual, large = spread(sample, [0.5, 0.9])
        slope = self.huber_slope or usual
        # Nine rows in ten then start with a hessian of 1 or more, however small the slope.
        return Units(math.hypot(1, large / slope), parameters={"huber_slope": slope})

    def reweighted(self, errors: Array, width: float, weight: Array) -> tuple[Array, Array]:
        """A small slope is as good as a kink."""
        sizes, weight = np.hypot(errors, self.setting), weight * self.setting
        return weight * (errors / sizes), weight / np.maximum(sizes, width)


class Gamma(Objective):
    """Tweedie's loss, whose power is the setting, at a power of 2."""

    name, metric, xgboost_group = "reg:gamma", "gamma-deviance", "reg_loss"
    link, labels, setting = Link.LOG, POSITIVE, 2.0

    @staticmethod
    @inline
    def derivatives(margin: Vector, y: Vector, setting: float, kink_width: float) -> Pair:
        observed, expected = y * exp(margin * (1.0 - setting)), exp(margin * (2.0 - setting))
        return expected - observed, expected * (2.0 - setting) - observed * (1.0 - setting)


@dataclass(frozen=True, kw_only=True)
class Tweedie(Objective):
    tweedie_variance_power: float

    name, metric, xgboost_group = "reg:tweedie", "tweedie-nloglik", "tweedie_regression"
    link, labels, derivatives = Link.LOG, _COUNTS, staticmethod(Gamma.derivatives)

    def measure_units(self, sample: Labels) -> Units:
        return Units(_count_unit(sample) ** (self.setting - 2))


@dataclass(frozen=True, kw_only=True)
class Poisson(Objective):
    max_delta_step: float

    name, metric, xgboost_group = "count:poisson", "poisson-nloglik", "poisson_regression"
    link, labels, defaults = Link.LOG, _COUNTS, {"max_delta_step": 0.7}

    @staticmethod
    @inline
    def derivatives(margin: Vector, y: Vector, damping: float, kink_width: float) -> Pair:
        """`max_delta_step` inflates the hessian, to damp the first steps."""
        return exp(margin) - y, exp(margin + damping)

    def measure_units(self, sample: Labels) -> Units:
        return Units(_count_unit(sample) ** -1.0)


def _check_range(y: Array) -> None:
    if 0 < np.ptp(y) < _LEAST_RANGE:
        raise ValueError(f"y varies by less than {_LEAST_RANGE:g}: multiply it by a constant")


def quantile(values: Array, level: float, weight: Array | None) -> float:
    return float(np.quantile(values, level, weights=weight, method="inverted_cdf"))


def spread(labels: Labels, levels: list[float]) -> list[float]:
    """Quantiles of the labels' distances from their median, ties with it apart."""
    y = labels.y if labels.base_margin is None else labels.y - labels.base_margin
    return _positive_quantiles(np.abs(y - quantile(y, 0.5, labels.weight)), labels.weight, levels)


def _count_unit(labels: Labels) -> float:
    """What stands for one event: the step between labels, which for small counts is 1."""
    (typical,) = _positive_quantiles(labels.y, labels.weight, [0.5])
    steps = np.diff(np.unique(np.append(labels.y, 0.0)))
    return max(float(steps.min(initial=typical)), typical / _MOST_STEPS)


def _positive_quantiles(values: Array, weight: Array | None, levels: list[float]) -> list[float]:
    if not (kept := values > 0).any():
        return [1.0] * len(levels)
    weight = None if weight is None else weight[kept]
    return list(np.quantile(values[kept], levels, weights=weight, method="inverted_cdf").tolist())
