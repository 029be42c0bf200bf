"""The AUC that Foldwise reports on pure noise, where an honest score has a mean of 0.5.

python -m benchmarks.noise --rows 100 --tables 200 [run] [tune] [ablate] [--set KEY=VALUE]
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import arguments, header, row
from benchmarks.held_out import TARGET, Problem, under_auto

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
    with under_auto(noise(rows, seed), *overrides) as (command, _):
        return study(command)


def main() -> None:
    studies = {study.__name__: study for study in (run, tune, ablate)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.noise")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first table")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = arguments(parser, studies)
    header("command", "rows", "tables", "score", "mean AUC", "standard error")
    for name in given.names:
        scores = pd.DataFrame(
            measure(studies[name], given.rows, seed, given.set)
            for seed in range(given.seed, given.seed + given.tables)
        )
        for label, values in scores.items():
            found = f"{values.mean():.4f}", f"{values.sem():.4f}"
            row(name, f"{given.rows:,}", values.count(), label, *found)


if __name__ == "__main__":
    main()
