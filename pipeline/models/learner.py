"""What the kinds of learner have in common. Each is a module of this package."""

from dataclasses import dataclass, field
from importlib import import_module
from threading import Event
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.data.target import Target
from pipeline.folds.plan import FoldPlan

_MODULES = {
    "boosting": "boosting.learner",
    "decision_tree": "decision_tree",
    "network": "network.learner",
    "estimator": "estimator",
}


def find_learner(name: str) -> Any:
    """A module with `check(recipe, data)` and `decode(content)`.

    Boosting trains all splits at once. The others have `prepare(recipe)`, which gives a function
    from a `TrainingRows` to a model with `predict(table)`, `importance()` and `encode()`.
    """
    return import_module(f"pipeline.models.learners.{_MODULES[name]}")


class TrainingRows(NamedTuple):
    """All that one fit is shown: the training rows of a split."""

    table: pd.DataFrame
    target: Target
    seed: int
    halt: Event  # Set when the result is no longer wanted.


@dataclass(frozen=True, eq=False)
class SeedResult:
    """The work of one seed, as it is cached. Predictions are on the scale that models learn."""

    valid: list[np.ndarray]
    test: np.ndarray | None = None
    files: dict[int, bytes] = field(default_factory=dict)  # the models, by split
    importance: list[dict[str, float]] = field(default_factory=list)  # of each of them
    seconds: float = 0.0
    rounds: int | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)


def combined(parts: list[SeedResult], seconds: float) -> SeedResult:
    """The work on several splits, as one."""
    tests = [part.test for part in parts if part.test is not None]
    return SeedResult(
        [valid for part in parts for valid in part.valid],
        mean(tests) if tests else None,
        {split: file for part in parts for split, file in part.files.items()},
        [each for part in parts for each in part.importance],
        seconds,
    )


def predicting_splits(plan: FoldPlan) -> list[int]:
    """The places in `plan.splits` of the models that predict test."""
    return list(range(len(plan.folds))) if plan.final is None else [len(plan.validated)]


def mean(predictions: list[np.ndarray]) -> np.ndarray:
    return np.asarray(sum(predictions) / len(predictions))


def predict(model: Any, table: pd.DataFrame, target: Target, **extras: Any) -> np.ndarray:
    """Also where there is no row, which most models refuse."""
    if not len(table):
        return np.empty((0, *target.prediction_shape))
    predicted = np.asarray(model.predict(table, **extras), np.float64)
    if not np.isfinite(predicted).all():
        raise ValueError("some of its predictions are not finite numbers")
    return predicted
