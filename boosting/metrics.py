"""Metrics by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[..., float]
    maximize: bool = False

    def __call__(self, y: Any, prediction: Any, weight: Any = None, qid: Any = None) -> float:
        return float(self.function(np.asarray(y), np.asarray(prediction), weight))


def _logloss(y: Any, p: Any, weight: Any) -> Any:
    p = p[np.arange(len(y)), y.astype(int)] if p.ndim == 2 else np.where(y == 1, p, 1 - p)
    return -np.average(np.log(np.maximum(p, 1e-15)), weights=weight)


def get_metric(name: Any) -> Metric:
    if name == "rmse":
        return Metric(name, lambda y, p, w: np.sqrt(np.average((y - p) ** 2, weights=w)))
    return Metric(name, _logloss)
