"""python -m benchmarks.gpu [--data FOLDER] [CASE ...]: beside XGBoost, both with device=cuda."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import CASES
from benchmarks.contenders import Foldwise, XGBoost
from benchmarks.harness import THREADS, arguments, duration, header, row, timed
from benchmarks.task import Task

FOLDS = 5
GOALS = {"otto": 5, "dense_1m": 2, "dense_10m": 2}  # Speed-ups. Only Otto is cross-validated.

Result = tuple[float, Any]  # Seconds, and predictions of held-out rows.


def _fit(contender: Foldwise | XGBoost, train: Task, valid: Task) -> Result:
    seconds, model = timed(contender.model, train, THREADS)
    if isinstance(contender, Foldwise):
        return seconds, model.predict(valid.X)
    return seconds, _predict_xgboost(model, valid)


def _predict_xgboost(model: Any, valid: Task) -> Any:
    import xgboost

    return model.predict(xgboost.DMatrix(valid.X, enable_categorical=True))


def _cv(contender: Foldwise | XGBoost, task: Task) -> Result:
    folds = task.folds(FOLDS)
    if isinstance(contender, Foldwise):
        return timed(contender.cv, task, folds, THREADS)

    def fold_by_fold() -> Any:
        parts = [
            _predict_xgboost(contender.model(task.take(train), THREADS), task.take(valid))
            for train, valid in folds
        ]
        return np.concatenate(parts)[np.concatenate([valid for _, valid in folds]).argsort()]

    return timed(fold_by_fold)


def _race(name: str, task: Task) -> bool:
    """Print a row, and say whether two runs gave the same bits."""
    train, valid = (task, task) if name == "otto" else task.split()
    run: Callable[[Any], Result] = (
        partial(_cv, task=task) if name == "otto" else partial(_fit, train=train, valid=valid)
    )
    # The first run of each compiles or loads its kernels.
    first, ours, _, theirs = map(run, (Foldwise(), Foldwise(), XGBoost(), XGBoost()))
    is_repeatable = bool(first[1].tobytes() == ours[1].tobytes())
    loss, their_loss = valid.loss(ours[1]), valid.loss(theirs[1])
    row(
        name,
        duration(ours[0]),
        duration(theirs[0]),
        f"{theirs[0] / ours[0]:.1f}x",
        f"{GOALS[name]}x" if name in GOALS else "",
        f"{loss:.4g}",
        f"{loss / their_loss - 1:+.2%}",
        "yes" if is_repeatable else "NO",
    )
    return is_repeatable


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("--data", type=Path, default=Path("data"), help="holds otto/train.csv.gz")
    given = arguments(parser, GOALS)
    import xgboost

    if not xgboost.build_info()["USE_CUDA"]:
        parser.error("this XGBoost has no CUDA code; `make gpu` installs one that has")
    header(
        "case", "Foldwise", "XGBoost", "speed-up", "goal", "loss", "against XGBoost", "repeatable"
    )
    repeatable = []
    for name in given.names:
        try:
            task = CASES[name].task(given.data)
        except FileNotFoundError as error:
            row(name, f"skipped: no {error.filename}")
            continue
        repeatable.append(_race(name, task.with_params(device="cuda")))
    if not all(repeatable):
        raise SystemExit("Two runs with the same seed differed.")


if __name__ == "__main__":
    main()
