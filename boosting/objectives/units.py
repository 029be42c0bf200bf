"""What keeps a model the same whatever the unit of its target.

Squared error needs nothing: its hessians count rows, and so do `lambda` and `min_child_weight`.
Pseudo-Huber's slope and a kink's width are in the target's unit, and the hessians of Poisson and
Tweedie grow with it.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.data.dataset import Labels
from boosting.objectives import derivatives
from boosting.objectives.base import OBJECTIVES, setting_of
from boosting.params import Params

SHARP = 1e-300
_KINK_SHARE = 0.01  # Of the labels' spread.
_LEAST_RANGE = 1e-30  # Gradients are float32, and must keep their digits as errors shrink.
_MOST_STEPS = 16  # In a typical label. Finer steps than that are no longer counts.


class Calibration(NamedTuple):
    params: Params  # With a `huber_slope`, if the objective needs one.
    loss_weight: float = 1.0  # Multiplies every row's loss, and so weakens every penalty.
    kink_width: float = SHARP  # See `losses.derivatives`.


def has_units(params: Params) -> bool:
    """Whether `calibrate` has anything to do."""
    return OBJECTIVES[params.objective].loss not in (
        derivatives.LOGISTIC,
        derivatives.SOFTMAX,
        derivatives.GIVEN,
    )


def calibrate(params: Params, sample: Labels) -> Calibration:
    """`sample` holds the training labels of `cuts.sample_rows`."""
    loss = OBJECTIVES[params.objective].loss
    if loss in (derivatives.SQUARED, derivatives.HUBER) and 0 < np.ptp(sample.y) < _LEAST_RANGE:
        raise ValueError(f"y varies by less than {_LEAST_RANGE:g}: multiply it by a constant")
    if loss in (derivatives.ABSOLUTE, derivatives.QUANTILE):
        found = Calibration(params, kink_width=_KINK_SHARE * spread(sample, [0.5])[0])
    elif loss == derivatives.HUBER:
        usual, large = spread(sample, [0.5, 0.9])
        slope = params.huber_slope or usual
        # Nine rows in ten then start with a hessian of 1 or more, however small the slope.
        found = Calibration(replace(params, huber_slope=slope), math.hypot(1, large / slope))
    elif loss in (derivatives.POISSON, derivatives.TWEEDIE):
        power = setting_of(params) if loss == derivatives.TWEEDIE else 1.0
        found = Calibration(params, _count_unit(sample) ** (power - 2))
    else:
        return Calibration(params)
    return Calibration(found.params) if params.obj else found


def spread(labels: Labels, levels: list[float]) -> list[float]:
    """Quantiles of the labels' distances from their median, ties with it apart."""
    y = labels.y if labels.base_margin is None else labels.y - labels.base_margin
    median = np.quantile(y, 0.5, weights=labels.weight, method="inverted_cdf")
    return _positive_quantiles(np.abs(y - median), labels.weight, levels)


def _count_unit(labels: Labels) -> float:
    """What stands for one event: the step between labels, which for small counts is 1."""
    (typical,) = _positive_quantiles(labels.y, labels.weight, [0.5])
    steps = np.diff(np.unique(np.append(labels.y, 0.0)))
    return max(float(steps.min(initial=typical)), typical / _MOST_STEPS)


def _positive_quantiles(values: Array, weight: Array | None, levels: list[float]) -> list[float]:
    if not (kept := values > 0).any():
        return [1.0] * len(levels)
    weight = None if weight is None else weight[kept]
    return list(
        map(float, np.quantile(values[kept], levels, weights=weight, method="inverted_cdf"))
    )
