"""The accuracy suite: a folder of Parquet files, each with its features and a `target`.

Defaults and presets are chosen on two thirds of its tasks, and reported on the other third.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.held_out import TARGET, Problem

_MOST_CLASSES = 30
_METRICS = ("auc", "logloss", "rmse")


class Suite(NamedTuple):
    development: dict[str, Problem]
    reported: dict[str, Problem]


def read_suite(folder: Path) -> Suite:
    """In order of kind and name, the second of every three tasks is reported."""
    tasks = {path.stem: _problem(path) for path in sorted(folder.glob("*.parquet"))}
    if not tasks:
        raise SystemExit(f"{folder} holds no Parquet file.")
    names = sorted(tasks, key=lambda name: _METRICS.index(tasks[name].metric))
    reported = {name: tasks.pop(name) for name in names[1::3]}
    return Suite(tasks, reported)


def _problem(path: Path) -> Problem:
    table = pd.read_parquet(path).sample(frac=1, random_state=0).reset_index(drop=True)
    labels = np.unique(table[TARGET])
    has_classes = len(labels) <= _MOST_CLASSES and np.array_equal(labels, range(len(labels)))
    metric = "rmse" if not has_classes else "auc" if len(labels) == 2 else "logloss"
    return Problem(table, metric, np.arange(len(table)) >= 2 * len(table) // 3)
