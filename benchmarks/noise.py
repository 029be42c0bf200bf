"""The AUC that Foldwise reports on pure noise, where an honest score has a mean of 0.5.

python -m benchmarks.noise --rows 100 --tables 200 [run] [tune] [ablate] [--set KEY=VALUE]
"""

import argparse
import io
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pipeline
from benchmarks.held_out import TARGET, Problem, write_folder

_WIDTHS = [10, 20, 50]  # The tables take turns.
_TEST_ROWS = 20
_GROUPS = 5  # that an ablation tests, of one column each

Command = Callable[..., Any]


def noise(rows: int, seed: int) -> Problem:
    random, total = np.random.default_rng([rows, seed]), rows + _TEST_ROWS
    columns = random.normal(size=(total, _WIDTHS[seed % len(_WIDTHS)])).round(4)
    table = pd.DataFrame(columns).add_prefix("x").assign(**{TARGET: random.integers(0, 2, total)})
    return Problem(table, "auc", np.arange(total) >= rows)


def run(command: Command) -> dict[str, float]:
    metrics = command().metrics
    scores = metrics["models"]
    return {"CV score": metrics["cv_score"], **{f"member {n}": s for n, s in scores.items()}}


def tune(command: Command) -> dict[str, float]:
    return _of_search(command(command="tune"))


def ablate(command: Command) -> dict[str, float]:
    names = [f"x{n}" for n in range(_GROUPS)]
    groups = {n: {"step": "derive", "args": {"columns": {f"own_{n}": n}}} for n in names}
    return _of_search(command(command="ablate", features=groups, competition={"drop": names}))


def _of_search(result: Any) -> dict[str, float]:
    return {
        "held-out estimate": result.held_out_score,
        "winner's score": result.best_score,
        "current config": result.current_score,
    }


def measure(
    study: Callable[[Command], dict[str, float]], rows: int, seed: int, overrides: list[str]
) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        (data := Path(name, "data")).mkdir()
        write_folder(noise(rows, seed), data)
        words = ["competition.metric=auc", "cache_gb=0", *overrides]
        command = partial(pipeline.run, "auto", *words, data_dir=data, runs_dir=Path(name, "runs"))
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return study(command)


def main() -> None:
    studies = {study.__name__: study for study in (run, tune, ablate)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.noise")
    parser.add_argument("commands", nargs="*", help=f"default: {', '.join(studies)}")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first table")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    if unknown := set(given.commands) - set(studies):
        parser.error(f"unknown commands: {', '.join(unknown)}")
    print("| command | rows | tables | score | mean AUC | standard error |\n" + "| --- " * 6 + "|")
    for name in given.commands or studies:
        scores = pd.DataFrame(
            measure(studies[name], given.rows, seed, given.set)
            for seed in range(given.seed, given.seed + given.tables)
        )
        for label, values in scores.items():
            cells = f"{name} | {given.rows:,} | {values.count()} | {label}"
            print(f"| {cells} | {values.mean():.4f} | {values.sem():.4f} |", flush=True)


if __name__ == "__main__":
    main()
