"""python -m benchmarks.gpu [--data FOLDER] [CASE ...]: beside XGBoost, both with device=cuda."""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import CASES
from benchmarks.contenders import Foldwise, XGBoost
from benchmarks.harness import THREADS, arguments, duration, header, row, timed
from benchmarks.task import Task

FOLDS = 5
FEW_CORES = min(2, THREADS)  # As a hosted notebook has.
RACES = {"otto": "cv", "flight_delays": "cv", "higgs_small": "cv"}
RACES |= dict.fromkeys(["covertype", "missing", "wide", "dense_1m", "dense_10m"], "fit")

Result = tuple[float, Any]  # Seconds, and predictions of held-out rows.


def _ours(train: Task, valid: Task, device: str, threads: int) -> Result:
    task = train.with_params(device=device)
    if valid is train:
        return timed(Foldwise().cv, task, task.folds(FOLDS), threads)
    seconds, model = timed(Foldwise().model, task, threads)
    return seconds, model.predict(valid.X)


def _theirs(train: Task, valid: Task) -> Result:
    """At its best. It bins on the GPU only what is there already, and folds may run at once."""
    task = train.with_params(device="cuda")
    if valid is train:
        return min((timed(_xgboost_cv, task, at_once) for at_once in (1, FOLDS)), key=_seconds)
    seconds, model = timed(lambda: XGBoost().model(_sent(task), THREADS))
    return seconds, _xgboost_predict(model, _sent(valid))


def _seconds(result: Result) -> float:
    return result[0]


def _sent(task: Task) -> Task:
    if not isinstance(task.X, np.ndarray):
        return task
    import cupy

    return replace(task, X=cupy.asarray(task.X))


def _xgboost_predict(model: Any, valid: Task) -> Any:
    import xgboost

    return model.predict(xgboost.DMatrix(valid.X, enable_categorical=True))


def _xgboost_cv(task: Task, at_once: int) -> Any:
    folds, task = task.folds(FOLDS), _sent(task)

    def fit(fold: tuple[Any, Any]) -> Any:
        model = XGBoost().model(task.take(fold[0]), max(1, THREADS // at_once))
        return _xgboost_predict(model, task.take(fold[1]))

    with ThreadPoolExecutor(at_once) as pool:
        parts = list(pool.map(fit, folds))
    return np.concatenate(parts)[np.concatenate([valid for _, valid in folds]).argsort()]


def _race(name: str, task: Task) -> bool:
    """Print a row, and say whether the GPU gave the CPU's predictions."""
    train, valid = (task, task) if RACES[name] == "cv" else task.split()
    runs: list[Callable[[Task, Task], Result]] = [
        partial(_ours, device="cuda", threads=THREADS),
        _theirs,
        *(partial(_ours, device="cpu", threads=count) for count in (THREADS, FEW_CORES)),
    ]
    trial = task.take(slice(None, None, len(task.y) // 3000)).with_params(num_round=1)
    XGBoost().model(_sent(trial.with_params(device="cuda")), THREADS)
    for device in "cuda", "cpu":  # To compile or load the kernels.
        Foldwise().model(trial.with_params(device=device), THREADS)
    ours, theirs, *on_cpu = (run(train, valid) for run in runs)
    is_same = bool(ours[1].tobytes() == on_cpu[0][1].tobytes())
    row(
        f"{name}, {RACES[name]}",
        *map(duration, (ours[0], theirs[0])),
        f"{theirs[0] / ours[0]:.1f}x",
        f"{valid.loss(ours[1]) / valid.loss(theirs[1]) - 1:+.2%}",
        *(duration(seconds) for seconds, _ in on_cpu),
        "yes" if is_same else "NO",
    )
    return is_same


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("--data", type=Path, default=Path("data"), help="a folder for each set")
    given = arguments(parser, RACES)
    import xgboost

    if not xgboost.build_info()["USE_CUDA"] or not find_spec("cupy"):
        parser.error("this needs CuPy, and an XGBoost with CUDA code; `make gpu` installs both")
    on_cpu = (f"on {count} cores" for count in (THREADS, FEW_CORES))
    header("case", "Foldwise", "XGBoost", "speed-up", "loss against XGBoost", *on_cpu, "same bits")
    agree = []
    for name in given.names:
        try:
            task = CASES[name].task(given.data)
        except FileNotFoundError as error:
            row(name, f"skipped: no {error.filename}")
            continue
        agree.append(_race(name, task))
    if not all(agree):
        raise SystemExit("The GPU's predictions differed from the CPU's.")


if __name__ == "__main__":
    main()
