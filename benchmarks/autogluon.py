"""python -m benchmarks.autogluon --data FOLDER --peer-python PATH [--peer-results FILE] [NAME ...]

`competition=auto` against AutoGluon, on held-out rows of data sets that played no part in choosing
auto's defaults. Each side is one new process that reads the folder and writes its predictions.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn import metrics

from benchmarks.held_out import ID, PROBLEMS, TARGET, Problem, write_folder
from benchmarks.timing import THREADS, duration, header, row

_RUN = str(Path(__file__).parents[1] / "run.py")
_PEER = str(Path(__file__).with_name("autogluon_peer.py"))
_ERRORS = {"auc": "1 - AUC", "logloss": "log loss", "rmse": "RMSE"}


class Result(NamedTuple):
    error: float
    seconds: float


def error_of(submission: Path, answers: pd.Series, metric: str) -> float:
    predicted = pd.read_csv(submission, index_col=ID).loc[answers.index]
    if metric == "auc":
        return 1 - float(metrics.roc_auc_score(answers, predicted[TARGET]))
    if metric == "rmse":
        return float(metrics.root_mean_squared_error(answers, predicted[TARGET]))
    classes = sorted(predicted.columns)
    shares = predicted[classes].div(predicted.sum(axis=1), axis=0)
    return float(metrics.log_loss(answers, shares, labels=classes))


def race(command: list[str], output: str, answers: pd.Series, metric: str) -> Result:
    """In an empty working directory, so with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if finished.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{finished.stderr}")
        return Result(error_of(Path(folder, output), answers, metric), seconds)


def compare(name: str, problem: Problem, given: argparse.Namespace) -> tuple[Result, Result]:
    file, metric = given.peer_results, problem.metric
    kept = json.loads(file.read_text()) if file and file.exists() else {}
    key = f"{name}, {given.time_limit} s, {THREADS} threads"
    with tempfile.TemporaryDirectory() as folder:
        answers = write_folder(problem, Path(folder))
        command = [sys.executable, _RUN, "competition=auto", f"data_dir={folder}", "output_dir=run"]
        command += [f"competition.metric={metric}", *given.set]
        ours = race(command, "run/submission.csv", answers, metric)
        if key not in kept:
            if given.peer_python is None:
                sys.exit(f"There is no stored result for {key}. Give --peer-python.")
            command = [str(given.peer_python.absolute()), "-I", _PEER, folder, metric]
            command += [str(given.time_limit), str(THREADS)]
            kept[key] = race(command, "submission.csv", answers, metric)
            if file:
                file.write_text(json.dumps(kept, indent=2) + "\n")
    return ours, Result(*kept[key])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.autogluon")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(PROBLEMS)}")
    parser.add_argument("--data", type=Path, default=Path("data"), help="a folder for each set")
    parser.add_argument("--peer-python", type=Path, help="a Python that has autogluon.tabular")
    parser.add_argument("--peer-results", type=Path, help="a JSON file that keeps its results")
    parser.add_argument("--time-limit", type=int, default=60, help="AutoGluon's, in seconds")
    parser.add_argument("--set", action="append", default=[], help="an override for Foldwise")
    given = parser.parse_intermixed_args()
    if unknown := set(given.names) - set(PROBLEMS):
        parser.error(f"unknown data sets: {', '.join(unknown)}")

    header("data set", "rows", "error", "Foldwise", "AutoGluon", "Foldwise time", "AutoGluon time")
    results = []
    for name in given.names or PROBLEMS:
        problem = PROBLEMS[name](given.data)
        results.append(both := compare(name, problem, given))
        title = f"{name} (side tables)" if problem.sides else name
        errors, times = [f"{r.error:.4f}" for r in both], [duration(r.seconds) for r in both]
        row(title, f"{(~problem.is_test).sum():,}", _ERRORS[problem.metric], *errors, *times)
    errors_ratio = statistics.geometric_mean(ours.error / peer.error for ours, peer in results)
    ours, peers = (sum(result.seconds for result in side) for side in zip(*results, strict=True))
    print(f"\nFoldwise's error is {errors_ratio:.3f} of AutoGluon's (geometric mean),")
    print(f"in {ours / peers:.2f} of its time ({duration(ours)} against {duration(peers)}).")


if __name__ == "__main__":
    main()
