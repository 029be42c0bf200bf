"""Gradient boosting with XGBoost's parameters, compiled by Numba. See docs/engine.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from boosting.data.dataset import Bins
from boosting.model.model import Model, load
from boosting.params import Params
from boosting.training.callbacks import Progress, print_every
from boosting.training.cross_validation import CVResult, cv
from boosting.training.leaf_refit import refit
from boosting.training.single_fit import EvalSet, train

if TYPE_CHECKING:
    from boosting.auto.estimators import AutoGBTClassifier, AutoGBTRegressor
    from boosting.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
    from boosting.distributed import predict_distributed as predict_distributed
    from boosting.distributed import train_distributed as train_distributed
    from boosting.estimators import GBTClassifier, GBTRanker, GBTRegressor

__all__ = [
    "AutoGBTClassifier",
    "AutoGBTRegressor",
    "Bins",
    "CVResult",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "EvalSet",
    "GBTClassifier",
    "GBTRanker",
    "GBTRegressor",
    "Model",
    "Params",
    "Progress",
    "cv",
    "load",
    "print_every",
    "refit",
    "train",
]


def __getattr__(name: str) -> Any:
    """These load on first use, since scikit-learn is slow to import and Dask is optional."""
    if name in ("distributed", "shapes", "storage"):
        return import_module(f"boosting.{name}")
    if name in ("train_distributed", "predict_distributed"):
        return getattr(import_module("boosting.distributed"), name)
    if name not in __all__:
        raise AttributeError(f"module 'boosting' has no attribute {name!r}")
    homes = {"Auto": "auto.estimators", "Decision": "decision_tree", "GBT": "estimators"}
    module = next(home for prefix, home in homes.items() if name.startswith(prefix))
    return getattr(import_module(f"boosting.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
