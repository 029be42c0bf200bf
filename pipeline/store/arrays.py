"""Predictions, folds and labels as NumPy archives, which are read without pickle."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boosting.metrics import Metric
from pipeline.data.target import Target
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import Scorer
from pipeline.folds.plan import Fold, FoldPlan


def write_predictions(path: Path, predictions: Predictions) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, *predictions.valid, test=predictions.test)


def read_predictions(path: Path) -> Predictions:
    arrays = _read(path)
    return Predictions([arrays[f"arr_{n}"] for n in range(len(arrays) - 1)], arrays["test"])


def write_scorer(path: Path, scorer: Scorer) -> None:
    """What scoring needs: no training rows, and no labels of test."""
    plan, target = scorer.plan, scorer.target
    arrays: dict[str, Any] = {
        "valid": np.concatenate([fold.valid for fold in plan.folds]),
        "sizes": [len(fold.valid) for fold in plan.folds],
        "rows": plan.rows,
        "repeats": plan.repeats,
        "is_ordered": plan.is_ordered,
        "groups": plan.groups,
        "labels": target.values,
        "classes": None if target.classes is None else list(map(str, target.classes)),
        "weight": target.weight,
        "query": target.query,
    }
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


def read_scorer(path: Path, metric: Metric) -> Scorer:
    arrays = _read(path)
    parts = np.split(arrays["valid"], np.cumsum(arrays["sizes"])[:-1])
    folds = [Fold(rows[:0], rows) for rows in parts]
    repeats, is_ordered = int(arrays["repeats"]), bool(arrays["is_ordered"])
    plan = FoldPlan(folds, arrays["rows"], repeats, is_ordered, groups=arrays.get("groups"))
    classes = pd.Index(arrays["classes"]) if "classes" in arrays else None
    target = Target(arrays["labels"], classes, arrays.get("weight"), arrays.get("query"))
    return Scorer(metric, target, plan)


def _read(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return dict(archive)
