"""Gradient boosting with XGBoost's parameters, compiled by Numba. See docs/engine.md."""

from boosting.crossval import CVResult, cv
from boosting.loop import Progress
from boosting.model import Model
from boosting.params import Params
from boosting.training import EvalSet, train

__all__ = ["CVResult", "EvalSet", "Model", "Params", "Progress", "cv", "train"]
