"""python -m benchmarks.discover [speed] [openfe] --suite FOLDER --peer-python PYTHON

`speed` times the feature search on 100,000 generated rows. `openfe` times and scores it beside
OpenFE, on the narrowest of the suite's reported tasks. One boosted model judges all features, on
held-out rows. Each search is a whole process, from reading the files to writing its result.
"""

import argparse
import re
import resource
import statistics
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import pipeline
from benchmarks.accuracy import error_of
from benchmarks.harness import (
    RUN,
    THREADS,
    arguments,
    duration,
    header,
    once,
    python,
    row,
    scratch_folder,
)
from benchmarks.held_out import ID, TARGET, Problem, write_folder
from benchmarks.suite import read_suite
from features import Labels
from pipeline.data.target import Target
from pipeline.discovery.judge import Judge
from pipeline.discovery.proposals import FAMILIES, Proposer
from pipeline.discovery.sample import SearchRows
from pipeline.discovery.screening import Screen

_PEER = str(Path(__file__).with_name("openfe_peer.py"))
_TASKS = {"auc": "binary", "logloss": "multiclass", "rmse": "regression"}
_ROWS, _TEST_ROWS, _CANDIDATES = 100_000, 1000, 10_000
_SEARCH = [RUN, "competition=task", "command=discover", "output_dir=found"]


def _generated(rows: int) -> pd.DataFrame:
    """Thirty numbers and ten categories, with a product, a ratio, a cross and a group's mean."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.lognormal(0, 0.5, (rows, 30)).round(3)).add_prefix("x")
    codes = random.integers(np.geomspace(4, 2000, 10).astype(int), size=(rows, 10))
    shift = 3 * random.normal(size=2000)[codes[:, 8]]
    signal = table.eval("(x0 - 1) * (x1 - 1) + x2 / x3 + x4") + random.normal(size=rows)
    signal += random.normal(size=(100, 100))[codes[:, 3], codes[:, 4]]
    categories = pd.DataFrame(codes).add_prefix("c").astype("str").radd("level ")
    return table.assign(x4=table["x4"] + shift).join(categories).assign(**{TARGET: signal})


def _lay_out(problem: Problem) -> pd.Series:
    """The files and a config of the table's own columns. Returns test's labels."""
    roles = {"name": "task", "task": _TASKS[problem.metric], "metric": problem.metric}
    config = {
        "competition": roles | {"target": TARGET, "id": ID},
        "data_dir": "data",
        "cv": {"scheme": "plain", "n_folds": 5},
        "gbt": {"subsample": 0.8, "colsample_bynode": 0.5, "min_category_count": 2},
    }
    (path := Path("configs/competition/task.yaml")).parent.mkdir(parents=True)
    path.write_text("# @package _global_\n" + yaml.safe_dump(config))
    return write_folder(problem)


def _screen(table: pd.DataFrame) -> tuple[float, float, int]:
    """The seconds of the out-of-fold residuals and of one screen, and how many it tried."""
    target, everything = table.pop(TARGET).to_numpy(), np.arange(len(table))
    rows = SearchRows(table, table, everything, Target(target), labels=Labels.of(target))
    modelling, verdict = once(lambda: Judge(rows, everything, 3).verdict())

    def screen() -> int:
        proposer = Proposer(table, list(table), FAMILIES, [])
        chosen = np.random.default_rng(0).permutation(proposer.restart())[:_CANDIDATES]
        screen = Screen(proposer.operands, verdict.residuals, verdict.curvature)
        screen.pick(screen.halve(chosen, np.inf), 16)
        return screen.screened

    return modelling, *once(screen)


def speed(_: argparse.Namespace) -> None:
    _screen(_generated(1000))  # so that nothing is left to compile
    table = _generated(_ROWS + _TEST_ROWS)
    with scratch_folder():
        _lay_out(Problem(table, "rmse", np.arange(len(table)) >= _ROWS))
        seconds = python(*_SEARCH, "gbt.eta=0.2")
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        report = Path("found/features.md").read_text()
    modelling, screening, count = _screen(table[:_ROWS].copy())
    header(f"on {_ROWS:,} rows and {THREADS} threads", "time")
    row("the out-of-fold residuals", duration(modelling))
    row(f"screening {count:,} candidates", duration(screening))
    row(f"all of command=discover, in {peak:.1f} GiB at most", duration(seconds))
    print("", *re.findall(r"The search .*? candidates\.|Held out.*?\)\.", report), sep="\n")


def _errors(problem: Problem, given: argparse.Namespace) -> tuple[list[float], list[float]]:
    """Without a search, and after each; and the seconds of each search."""

    def error(name: str = "task", *overrides: str, config_dir: str = "configs") -> float:
        run = pipeline.run(name, "model=gbt", *overrides, config_dir=config_dir)
        predicted = pd.read_csv(run.output_dir / "submission.csv", index_col=ID)
        return error_of(predicted.loc[answers.index], answers, problem.metric)

    with scratch_folder():
        answers, ours = _lay_out(problem), python(*_SEARCH)
        errors = [error(), error("task_discovered", config_dir="found")]
        words = ["-I", _PEER, "data", problem.metric, str(given.features), str(THREADS)]
        theirs = python(*words, program=str(given.peer_python))
        return [*errors, error()], [ours, theirs]


def openfe(given: argparse.Namespace) -> None:
    if given.peer_python is None:
        sys.exit("OpenFE needs --peer-python.")
    suite = read_suite(given.suite)
    narrowest = sorted(suite.reported, key=lambda name: suite.reported[name].table.shape[1])
    header("task", "rows", "error alone", "with discover", "with OpenFE", "discover", "OpenFE")
    ratios, times = [], []
    for name in given.tasks or narrowest[: given.count]:
        whole = (suite.development | suite.reported)[name]
        kept = whole.is_test | (np.arange(len(whole.table)) < given.rows)
        problem = Problem(whole.table[kept], whole.metric, whole.is_test[kept])
        (alone, *errors), seconds = _errors(problem, given)
        ratios.append([error / alone for error in errors])
        times.append(seconds)
        shares = (f"{ratio:.3f}" for ratio in ratios[-1])
        row(name, f"{(~problem.is_test).sum():,}", f"{alone:.4g}", *shares, *map(duration, seconds))
    means = (f"{statistics.geometric_mean(each):.3f}" for each in zip(*ratios, strict=True))
    row("geometric mean, and total", "", "", *means, *map(duration, np.sum(times, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.discover")
    parser.add_argument("--suite", type=Path, default=Path("data/suite"))
    parser.add_argument("--peer-python", type=lambda text: Path(text).absolute())
    parser.add_argument("--tasks", type=lambda text: text.split(","), help="in place of --count")
    parser.add_argument("--count", type=int, default=3, help="of the narrowest reported tasks")
    parser.add_argument("--rows", type=int, default=2000, help="the most training rows of a task")
    parser.add_argument("--features", type=int, default=10, help="how many of OpenFE's are kept")
    studies = {study.__name__: study for study in (speed, openfe)}
    given = arguments(parser, studies)
    for name in given.names:
        studies[name](given)


if __name__ == "__main__":
    main()
