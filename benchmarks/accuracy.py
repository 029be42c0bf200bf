"""python -m benchmarks.accuracy --suite FOLDER --systems A,B [--results FILE] [TASK ...]

Held-out error and CPU time on the suite's reported tasks, relative to the first system's. Each fit
has one thread, in a process of its own.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn import metrics

from benchmarks.harness import RUN, THREADS, header, python, row, scratch_folder
from benchmarks.held_out import ID, TARGET, Problem, write_folder
from benchmarks.suite import read_suite

_PEER = str(Path(__file__).with_name("autogluon_peer.py"))
_PEER_SECONDS = 150
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Result(NamedTuple):
    error: float
    cpu_seconds: float


def error_of(predicted: pd.DataFrame, answers: pd.Series, metric: str) -> float:
    """1 - AUC, log loss or RMSE. The last column of a binary task is the positive class's."""
    if metric == "auc":
        return 1 - float(metrics.roc_auc_score(answers, predicted.iloc[:, -1]))
    if metric == "rmse":
        return float(metrics.root_mean_squared_error(answers, predicted.iloc[:, -1]))
    shares = predicted.rename(columns=int).sort_index(axis=1).div(predicted.sum(axis=1), axis=0)
    return float(metrics.log_loss(answers, shares, labels=list(shares.columns)))


def _command(problem: Problem, output: str, *words: str, program: str = sys.executable) -> Result:
    """A whole process, from reading the files to writing the submission."""
    with scratch_folder():
        answers, before = write_folder(problem), os.times()
        python(*words, program=program, **_ONE_THREAD)
        seconds = sum(os.times()[2:4]) - sum(before[2:4])
        predicted = pd.read_csv(output, index_col=ID).loc[answers.index]
        return Result(error_of(predicted, answers, problem.metric), seconds)


def _auto(preset: str, problem: Problem, given: argparse.Namespace) -> Result:
    words = ["competition=auto", "data_dir=data", "output_dir=run", "n_jobs=1", f"preset={preset}"]
    words += [f"competition.metric={problem.metric}", *given.set]
    return _command(problem, "run/submission.csv", RUN, *words)


def _autogluon(problem: Problem, given: argparse.Namespace) -> Result:
    if given.peer_python is None:
        sys.exit("AutoGluon needs --peer-python.")
    words = ["-I", _PEER, "data", problem.metric, str(_PEER_SECONDS), "1"]
    return _command(problem, "submission.csv", *words, program=str(given.peer_python))


def _estimator(estimator: Any, table: pd.DataFrame, problem: Problem) -> Result:
    """Fit and prediction alone."""
    is_test, labels, start = problem.is_test, problem.table[TARGET], time.process_time()
    estimator.fit(table[~is_test], labels[~is_test])
    if problem.metric == "rmse":
        predicted = pd.DataFrame(estimator.predict(table[is_test]))
    else:
        predicted = pd.DataFrame(estimator.predict_proba(table[is_test]), None, estimator.classes_)
    seconds = time.process_time() - start
    return Result(error_of(predicted, labels[is_test], problem.metric), seconds)


def _auto_gbt(problem: Problem, _: argparse.Namespace) -> Result:
    import boosting

    kind = boosting.AutoGBTRegressor if problem.metric == "rmse" else boosting.AutoGBTClassifier
    return _estimator(kind(n_jobs=1), problem.table.drop(columns=TARGET), problem)


def _catboost(problem: Problem, _: argparse.Namespace) -> Result:
    import catboost

    table = problem.table.drop(columns=TARGET)
    texts = list(table.select_dtypes(exclude=["number", "bool"]))
    table[texts] = table[texts].astype(object).fillna("").astype(str)
    kind = catboost.CatBoostRegressor if problem.metric == "rmse" else catboost.CatBoostClassifier
    estimator = kind(cat_features=texts, thread_count=1, verbose=False, allow_writing_files=False)
    return _estimator(estimator, table, problem)


SYSTEMS: dict[str, Callable[[Problem, argparse.Namespace], Result]] = {
    "autogluon": _autogluon,
    "catboost": _catboost,
    "AutoGBT": _auto_gbt,
    **{preset: partial(_auto, preset) for preset in ("quick", "standard", "best")},
}


def _measure(tasks: dict[str, Problem], given: argparse.Namespace) -> dict[str, list[Result]]:
    """Each system's results, in the order of the tasks."""
    file = given.results
    kept = json.loads(file.read_text()) if file and file.exists() else {}
    with ProcessPoolExecutor(given.at_once) as pool:
        running = {
            pool.submit(SYSTEMS[system], problem, given): key
            for system in given.systems
            for name, problem in tasks.items()
            if (key := f"{system}, {name}") not in kept
        }
        for done in as_completed(running):
            kept[running[done]] = done.result()
            if file:
                file.write_text(json.dumps(kept, indent=2) + "\n")
    return {each: [Result(*kept[f"{each}, {name}"]) for name in tasks] for each in given.systems}


def _show(tasks: dict[str, Problem], results: dict[str, list[Result]]) -> None:
    (peer_name, peer), *others = results.items()
    ratios = [
        [ours.error / theirs.error for ours, theirs in zip(each, peer, strict=True)]
        for _, each in others
    ]
    header("task", "rows", f"error of {peer_name}", *(name for name, _ in others))
    for (name, problem), theirs, *ours in zip(tasks.items(), peer, *ratios, strict=True):
        rows = f"{(~problem.is_test).sum():,}"
        row(name, rows, f"{theirs.error:.4g}", *(f"{ratio:.3f}" for ratio in ours))
    row("geometric mean", "", "", *(f"{statistics.geometric_mean(each):.3f}" for each in ratios))
    seconds = (sum(result.cpu_seconds for result in each) for each in results.values())
    row("CPU seconds in all", "", *(f"{total:,.0f}" for total in seconds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy")
    parser.add_argument("names", nargs="*", help="tasks; by default the reported third")
    parser.add_argument("--suite", type=Path, default=Path("data/suite"))
    parser.add_argument("--systems", type=lambda text: text.split(","), default=list(SYSTEMS))
    parser.add_argument("--results", type=Path, help="a JSON file that keeps results between calls")
    parser.add_argument("--peer-python", type=lambda text: Path(text).absolute())
    parser.add_argument("--at-once", type=int, default=THREADS, help="how many fits run together")
    parser.add_argument("--set", action="append", default=[], help="an override for Foldwise")
    given = parser.parse_intermixed_args()
    suite = read_suite(given.suite)
    known = suite.development | suite.reported
    if unknown := (set(given.names) - set(known)) | (set(given.systems) - set(SYSTEMS)):
        parser.error(f"unknown names: {', '.join(unknown)}")
    tasks = {name: known[name] for name in given.names} or suite.reported
    _show(tasks, _measure(tasks, given))


if __name__ == "__main__":
    main()
