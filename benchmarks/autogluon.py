"""python -m benchmarks.autogluon --data FOLDER --peer-python PATH [--peer-results FILE] [NAME ...]

`competition=auto` against AutoGluon, on held-out rows of data sets that played no part in choosing
auto's defaults. Each side is one new process that reads the folder and writes its predictions.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn import metrics

from benchmarks.harness import (
    RUN,
    THREADS,
    arguments,
    duration,
    header,
    python,
    row,
    scratch_folder,
)
from benchmarks.held_out import ID, PROBLEMS, TARGET, Problem, write_folder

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


def race(problem: Problem, output: str, *words: str, program: str = sys.executable) -> Result:
    with scratch_folder():
        answers, seconds = write_folder(problem), python(*words, program=program)
        return Result(error_of(Path(output), answers, problem.metric), seconds)


def compare(name: str, problem: Problem, given: argparse.Namespace) -> tuple[Result, Result]:
    file, metric = given.peer_results, problem.metric
    kept = json.loads(file.read_text()) if file and file.exists() else {}
    words = ["competition=auto", "data_dir=data", "output_dir=run", f"competition.metric={metric}"]
    ours = race(problem, "run/submission.csv", RUN, *words, *given.set)
    if (key := f"{name}, {given.time_limit} s, {THREADS} threads") not in kept:
        if given.peer_python is None:
            sys.exit(f"There is no stored result for {key}. Give --peer-python.")
        words = ["-I", _PEER, "data", metric, str(given.time_limit), str(THREADS)]
        kept[key] = race(problem, "submission.csv", *words, program=given.peer_python.absolute())
        if file:
            file.write_text(json.dumps(kept, indent=2) + "\n")
    return ours, Result(*kept[key])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.autogluon")
    parser.add_argument("--data", type=Path, default=Path("data"), help="a folder for each set")
    parser.add_argument("--peer-python", type=Path, help="a Python that has autogluon.tabular")
    parser.add_argument("--peer-results", type=Path, help="a JSON file that keeps its results")
    parser.add_argument("--time-limit", type=int, default=60, help="AutoGluon's, in seconds")
    parser.add_argument("--set", action="append", default=[], help="an override for Foldwise")
    given = arguments(parser, PROBLEMS)
    header("data set", "rows", "error", "Foldwise", "AutoGluon", "Foldwise time", "AutoGluon time")
    results = []
    for name in given.names:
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
