"""python -m benchmarks.portfolio PRESET --suite FOLDER --results FOLDER [--write]

Chooses the members of a preset. Each of its candidates in candidates.yaml is cross-validated under
auto on the suite's development tasks. Members are then added one at a time: the next is the one
that most lowers the blend's held-out error, as a geometric mean over the tasks, for its cost.
`standard` starts from `gbt`, and `best` from the members of `standard`.
"""

import argparse
import heapq
import math
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd
import yaml
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import error_of
from benchmarks.harness import THREADS, header, row, scratch_folder
from benchmarks.held_out import Problem, write_folder
from benchmarks.suite import read_suite
from pipeline.blend.criterion import Criterion
from pipeline.blend.cross_fit import OofPool
from pipeline.blend.weights import weights
from pipeline.cache.fingerprints import digest
from pipeline.config import compose
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import Scorer
from pipeline.experiment import Experiment, prepare
from pipeline.models.race import stopping_at, work_of
from pipeline.models.specs import MAIN_MODEL, choose_models, read_model
from pipeline.models.stage import suitable_models, train_model
from pipeline.resolve import resolve
from pipeline.settings.models import ModelKeys

_CANDIDATES = Path(__file__).with_name("candidates.yaml")
_PRESETS = Path(__file__).parents[1] / "conf" / "preset"
_STARTS = {"standard": "quick", "best": "standard"}  # whose members each preset starts from
_MOST_ROWS = 4000  # of a task's training rows


class Fit(NamedTuple):
    predictions: Predictions
    rounds: int | None
    seconds: float  # of the processor
    expected: float  # by its learner's formula


class Judge(NamedTuple):
    """What it takes to blend one task's fits and to score the result."""

    scorer: Scorer
    criterion: Criterion
    answers: pd.Series
    metric: str

    def error(self, fits: list[Fit]) -> float:
        pool = OofPool([fit.predictions for fit in fits], self.scorer, self.criterion)
        return error_of(pd.DataFrame(weights(pool.for_test()).test), self.answers, self.metric)


class Task(NamedTuple):
    judge: Judge
    fits: dict[str, Fit]  # of the candidates that suit it


def measure(
    preset: str, candidates: dict[str, ModelKeys], results: Path, name: str, problem: Problem
) -> Task:
    """Whatever `results` holds is not made again."""
    is_kept = problem.is_test | (problem.table.index < _MOST_ROWS)
    problem = problem._replace(table=problem.table[is_kept], is_test=problem.is_test[is_kept])

    def kept(label: str, make: Callable[[], tuple[Any, ...] | None]) -> tuple[Any, ...]:
        if not (path := results / f"{preset}-{name}-{label}.pickle").exists():
            path.write_bytes(pickle.dumps(tuple(make() or ())))
        return tuple(pickle.loads(path.read_bytes()))

    @cache
    def prepared() -> tuple[Experiment, pd.Series]:
        answers = write_folder(problem)
        words = ["competition=auto", "data_dir=data", f"competition.metric={problem.metric}"]
        words += [f"preset={preset}", "n_jobs=1", "cache_gb=0"]
        return prepare(resolve(compose(words))), answers

    def judge() -> Judge:
        experiment, answers = prepared()
        criterion = Criterion(experiment.scorer, experiment.settings)
        return Judge(experiment.scorer, criterion, answers, problem.metric)

    def fit(keys: ModelKeys) -> Fit | None:
        return _fit(prepared()[0], keys, fits[MAIN_MODEL].rounds if fits else None)

    fits: dict[str, Fit] = {}
    with scratch_folder(), threadpool_limits(1):
        for label, keys in candidates.items():
            if found := kept(digest(keys), partial(fit, keys)):
                fits[label] = Fit(*found)
        return Task(Judge(*kept("judge", judge)), fits)


def _fit(experiment: Experiment, keys: ModelKeys, main_rounds: int | None) -> Fit | None:
    [spec] = choose_models(replace(experiment.settings, model={"one": read_model(keys)})).values()
    data = experiment.dataset(spec.groups)
    if not suitable_models({"one": replace(spec, is_optional=True, is_raced=True)}, data):
        return None
    start = time.process_time()
    model = train_model("one", spec, data, experiment.cache)
    seconds = time.process_time() - start
    expected = work_of(stopping_at(spec, main_rounds or model.rounds), data)
    return Fit(model.predictions, model.rounds, seconds, expected)


def log_error(tasks: list[Task], members: list[str]) -> float:
    blends = ((task.judge, [task.fits[n] for n in members if n in task.fits]) for task in tasks)
    return fmean(math.log(judge.error(fits)) for judge, fits in blends)


def mean_seconds(tasks: list[Task], name: str) -> float:
    return fmean(task.fits[name].seconds for task in tasks if name in task.fits)


def greedy(tasks: list[Task], start: list[str], names: list[str]) -> Iterator[tuple[str, float]]:
    """Each next member, and the log error with it. The main model stands for all of `start`. Gains
    shrink as the blend grows, so a candidate is tried again only while its last would be best."""
    members = list(start)
    yield MAIN_MODEL, (error := log_error(tasks, members))
    waiting = [(-math.inf, name, 0, error) for name in names if name not in start]
    while waiting:
        worth, name, tried_with, then = heapq.heappop(waiting)
        if tried_with < len(members):
            then = log_error(tasks, [*members, name])
            worth = (then - error) / mean_seconds(tasks, name)
            heapq.heappush(waiting, (worth, name, len(members), then))
        elif worth < 0:
            members.append(name)
            yield name, (error := then)


def _without_cost(keys: ModelKeys) -> ModelKeys:
    return {key: value for key, value in keys.items() if key != "cost"}


def _write(path: Path, members: dict[str, ModelKeys]) -> None:
    """In place of the file's last key, `models`."""
    flat = partial(yaml.dump, default_flow_style=True, sort_keys=False, width=math.inf)
    lines = (f"  {name}: {flat(keys)}" for name, keys in members.items())
    path.write_text("".join([*path.read_text().partition("models:\n")[:2], *lines]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.portfolio")
    parser.add_argument("preset", choices=list(_STARTS))
    parser.add_argument("--suite", type=Path, default=Path("data/suite"))
    parser.add_argument("--results", type=Path, required=True, help="keeps each fit")
    parser.add_argument("--write", action="store_true", help="replace the preset's members")
    given = parser.parse_args()
    given.results.mkdir(parents=True, exist_ok=True)
    start = yaml.safe_load((_PRESETS / f"{_STARTS[given.preset]}.yaml").read_text())["models"]
    candidates = {name: _without_cost(keys) for name, keys in start.items()}
    candidates |= yaml.safe_load(_CANDIDATES.read_text())[given.preset]
    problems = read_suite(given.suite).development
    with ProcessPoolExecutor(THREADS) as pool:
        on_one = partial(measure, given.preset, candidates, given.results.absolute())
        tasks = list(pool.map(on_one, problems, problems.values()))
    header("member", "CPU seconds a task", "error of the blend")
    members, alone = {}, log_error(tasks, [MAIN_MODEL])
    for name, error in greedy(tasks, list(start), list(candidates)):
        fits = [task.fits[name] for task in tasks if name in task.fits]
        cost = sum(fit.seconds for fit in fits) / sum(fit.expected for fit in fits)
        members[name] = candidates[name] | {"cost": float(f"{cost:.2g}")}
        row(name, f"{mean_seconds(tasks, name):.2f}", f"{math.exp(error - alone):.4f}")
    if given.write:
        _write(_PRESETS / f"{given.preset}.yaml", members)


if __name__ == "__main__":
    main()
