"""From a name, or a user's function, to a metric."""

import copyreg
import difflib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from boosting.metrics import classification, ranks, regression
from boosting.metrics.metric import BuiltIn, Metric

METRICS: tuple[BuiltIn, ...] = (*regression.METRICS, *classification.METRICS, *ranks.METRICS)
MetricLike = str | Callable[..., Any]  # A name, a `Metric` or a function.


def get_metric(metric: MetricLike) -> Metric:
    """Look a metric up, or make one of a function.

    Args:
        metric: A name such as "ndcg@10", a function `f(y_true, prediction)`, or a `Metric`.

    Raises:
        ValueError: If the name is unknown, or its argument is out of range.
    """
    if isinstance(metric, BuiltIn):  # One from an earlier release's pickle is out of date.
        return find_built_in(metric.name) or metric
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        return _from_function(metric)
    if not isinstance(metric, str):
        raise ValueError(f"A metric is a name or a function, not {metric!r}")
    if found := find_built_in(metric):
        return found
    names = sorted(name for each in METRICS for name in (each.name, *each.aliases))
    nearest = difflib.get_close_matches(metric.partition("@")[0].lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The metrics are {', '.join(names)}"
    raise ValueError(f"Unknown metric {metric!r}. {hint}")


@cache
def find_built_in(name: str) -> BuiltIn | None:
    """The built-in metric of a name.

    Args:
        name: Any text. An unknown one, such as the path of a user's function, gives None.

    Raises:
        ValueError: If the name's argument is out of range.
    """
    return next(filter(None, (each.named(name) for each in METRICS)), None)


def _from_function(function: Callable[..., Any]) -> Metric:
    """Only scikit-learn's functions tell their direction, by their names."""
    inner = function.func if isinstance(function, partial) else function
    name = getattr(inner, "__name__", type(inner).__name__)
    is_known = str(getattr(inner, "__module__", "")).startswith("sklearn.")
    is_score = is_known and name.endswith(("_score", "_corrcoef"))
    return Metric(name, function, is_score, has_direction=is_known)


def _reduce(metric: BuiltIn) -> Any:
    """A pickle holds only the name, so that it opens wherever later releases keep the formulas."""
    is_named = find_built_in(metric.name) == metric
    return (get_metric, (metric.name,)) if is_named else object.__reduce_ex__(metric, 2)


get_metric.__module__ = "boosting.metrics"
for _kind in {type(metric) for metric in METRICS}:
    copyreg.pickle(_kind, _reduce)
