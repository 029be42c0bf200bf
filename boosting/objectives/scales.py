"""Measures of the labels' scale, from which objectives find their `Units`."""

import numpy as np

from boosting.arrays import Array
from boosting.table.labels import Labels

_LEAST_RANGE = 1e-30  # Gradients are float32, and must keep their digits as errors shrink.
_MOST_STEPS = 16  # In a typical label. Finer steps than that are no longer counts.


def check_range(y: Array) -> None:
    if 0 < np.ptp(y) < _LEAST_RANGE:
        raise ValueError(f"y varies by less than {_LEAST_RANGE:g}: multiply it by a constant")


def quantile(values: Array, level: float, weight: Array | None) -> float:
    return float(np.quantile(values, level, weights=weight, method="inverted_cdf"))


def spread(labels: Labels, levels: list[float]) -> list[float]:
    """Quantiles of the labels' distances from their median, ties with it apart."""
    y = labels.y if labels.base_margin is None else labels.y - labels.base_margin
    return _positive_quantiles(np.abs(y - quantile(y, 0.5, labels.weight)), labels.weight, levels)


def count_unit(labels: Labels) -> float:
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
