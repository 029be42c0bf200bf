"""From a name, or a user's function, to a metric."""

import difflib
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from boosting.metrics import classification, curves, ranks, regression
from boosting.metrics.metric import BuiltIn, Metric


class _Plain(NamedTuple):
    function: Callable[..., float]
    maximize: bool = False
    takes_classes: bool = False


class _Tuned(NamedTuple):
    """A loss whose name may end in @ and a number."""

    function: Callable[..., float]
    default: float
    wanted: str
    accepts: Callable[[float], bool]


_PLAIN = {
    "rmse": _Plain(regression.rmse),
    "rmsle": _Plain(regression.rmsle),
    "mae": _Plain(regression.mae),
    "mape": _Plain(regression.mape),
    "smape": _Plain(regression.smape),
    "r2": _Plain(regression.r2, maximize=True),
    "poisson-nloglik": _Plain(regression.poisson),
    "gamma-deviance": _Plain(regression.gamma_deviance),
    "logloss": _Plain(classification.logloss, takes_classes=True),
    "mlogloss": _Plain(classification.logloss, takes_classes=True),
    "error": _Plain(classification.error, takes_classes=True),
    "merror": _Plain(classification.error, takes_classes=True),
    "accuracy": _Plain(classification.accuracy, maximize=True, takes_classes=True),
    "f1": _Plain(classification.f1, maximize=True, takes_classes=True),
    "mcc": _Plain(classification.mcc, maximize=True, takes_classes=True),
    "kappa": _Plain(classification.quadratic_kappa, maximize=True, takes_classes=True),
    "auc": _Plain(curves.auc, maximize=True, takes_classes=True),
    "aucpr": _Plain(curves.aucpr, maximize=True, takes_classes=True),
}
_TUNED = {
    "error": _Tuned(classification.error_at, 0.5, "a threshold", math.isfinite),
    "quantile": _Tuned(regression.quantile, 0.5, "a number from 0 to 1", lambda x: 0 <= x <= 1),
    "mphe": _Tuned(regression.pseudo_huber, 1.0, "a slope above 0", lambda x: 0 < x < math.inf),
    "tweedie-nloglik": _Tuned(regression.tweedie, 1.5, "a power in [1, 2)", lambda x: 1 <= x < 2),
}
_RANKING = {"ndcg": ranks.EXPONENTIAL, "ndcg_linear": ranks.LINEAR, "map": ranks.PRECISION}
_ALIASES = {"qwk": "kappa", "quadratic_kappa": "kappa"}
_NAMES = sorted({*_PLAIN, *_TUNED, *_RANKING, *_ALIASES})


def get_metric(metric: str | Callable[..., Any]) -> Metric:
    """The metric for a name such as "ndcg@10", or for a function `f(y_true, prediction)`."""
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        return _from_name(metric)
    if callable(metric):
        return _from_function(metric)
    raise ValueError(f"A metric is a name or a function, not {metric!r}")


def _from_function(function: Callable[..., Any]) -> Metric:
    inner = _inner(function)
    name = getattr(inner, "__name__", type(inner).__name__)
    is_score = has_direction(function) and name.endswith(("_score", "_corrcoef"))
    return Metric(name, function, is_score)


def has_direction(metric: str | Callable[..., Any]) -> bool:
    """False for a user's bare function, whose `maximize` is only a default."""
    module = str(getattr(_inner(metric), "__module__", ""))
    return isinstance(metric, str | Metric) or module.startswith("sklearn.")


def _inner(function: Any) -> Any:
    return function.func if isinstance(function, partial) else function


def _from_name(name: str) -> Metric:
    if plain := _PLAIN.get(_ALIASES.get(name, name)):
        return BuiltIn(name, plain.function, plain.maximize, (), plain.takes_classes)
    stem, at, depth = name.removesuffix("-").partition("@")
    if stem in _RANKING:
        if at and not (depth.isdecimal() and int(depth)):
            raise ValueError(f"Metric {name!r} needs a whole number above 0 after the @")
        settings = _RANKING[stem], int(depth) if at else math.inf, float(not name.endswith("-"))
        return BuiltIn(name, ranks.share_of_ideal, True, settings)
    stem, at, number = name.partition("@")
    if tuned := _TUNED.get(stem):
        setting = _number(number) if at else tuned.default
        if not tuned.accepts(setting):
            raise ValueError(f"Metric {name!r} needs {tuned.wanted} after the @")
        return BuiltIn(name, tuned.function, False, (setting,))
    nearest = difflib.get_close_matches(stem.lower(), _NAMES, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The metrics are {', '.join(_NAMES)}"
    raise ValueError(f"Unknown metric {name!r}. {hint}")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
