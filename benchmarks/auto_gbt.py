"""python -m benchmarks.auto_gbt --suite FOLDER --kept FOLDER

Chooses the portfolio of `AutoGBT*` on the suite's development tasks, cut to 6,000 training rows.
Each candidate is drafted and refitted once on each task. The best comes first, and then whichever
most lowers the blend's held-out loss for its work. The second folder keeps the fits, so that a new
candidate costs only its own.
"""

import argparse
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import header, row
from benchmarks.held_out import TARGET, Problem
from benchmarks.suite import read_suite
from boosting import Bins, Params
from boosting.arrays import Array
from boosting.auto import race
from boosting.auto.blend import Judge, blended
from boosting.auto.course import Course
from boosting.auto.folds import race_rows
from boosting.auto.portfolio import (
    ARITHMETIC,
    CROSSES,
    DEPTHWISE,
    LINEAR_LEAVES,
    RANDOM,
    SCORES,
    STATISTICS,
    SYMMETRIC,
    Configuration,
)
from boosting.metrics import Truth
from boosting.table.labels import Labels

_ROWS, _TEST_ROWS = 6000, 8000
_LEAST_GAIN = 0.0005
_OBJECTIVES = {"auc": "binary:logistic", "logloss": "multi:softprob", "rmse": "reg:squarederror"}
_HALF: Configuration = {"colsample_bynode": 0.5}
_SEPARATE: Configuration = {"multi_strategy": "one_output_per_tree"}

CANDIDATES: dict[str, Configuration] = {
    "additive": {"booster": "additive"},
    "symmetric": SYMMETRIC,
    "shallow": SYMMETRIC | _SEPARATE | {"max_depth": 3, "eta": 0.2},
    "deep": DEPTHWISE | {"max_depth": 9, "colsample_bynode": 0.4},
    "deep random": SYMMETRIC | RANDOM | {"max_depth": 8},
    "linear leaves": SYMMETRIC | LINEAR_LEAVES,
    "depthwise": DEPTHWISE | {"linear_tree": True, "colsample_bynode": 0.6},
    "plain arithmetic": SYMMETRIC | ARITHMETIC,
    "arithmetic": SYMMETRIC | LINEAR_LEAVES | ARITHMETIC,
    "random arithmetic": SYMMETRIC | RANDOM | ARITHMETIC | SCORES | {"colsample_bynode": 1},
    "random scores": SYMMETRIC | RANDOM | SCORES,
    "linear scores": SYMMETRIC | LINEAR_LEAVES | RANDOM | SCORES,
    "statistics": SYMMETRIC | STATISTICS,
    "symmetric crosses": SYMMETRIC | CROSSES | _HALF,
    "depthwise crosses": DEPTHWISE | CROSSES | {"max_depth": 5, "colsample_bynode": 0.4},
    "many crosses": SYMMETRIC | RANDOM | CROSSES | _HALF | {"target_crosses": 24},
    "crosses": SYMMETRIC | RANDOM | CROSSES,
}


class _Fit(NamedTuple):
    drafted: Array  # Margins out of fold ...
    held_out: Array  # ... and of the refit, for the held-out rows.
    work: Array  # A draft's share of all that is allowed.


class _Task:
    def __init__(self, name: str, problem: Problem, kept: Path) -> None:
        rows, self._test = problem.table[~problem.is_test][:_ROWS], problem.table[problem.is_test]
        labels, self._test = Labels(rows[TARGET].to_numpy(float)), self._test[:_TEST_ROWS]
        settings: Configuration = {"objective": _OBJECTIVES[problem.metric], "nthread": 1}
        if problem.metric == "logloss":
            settings["num_class"] = int(labels.y.max()) + 1
        folds = race_rows(None, None, labels, problem.metric != "rmse", 0)[1]
        self._course = course = Course(Bins(rows.drop(columns=TARGET)), labels, settings, folds)
        self._folds = 2 if course.outputs > 10 else race.needed_folds(course)
        params = Params.parse(settings)
        self._inner = race.judge_of(course, params, params.metrics[-1], range(self._folds))
        self._outer = Judge(params.metrics[-1], params.loss, Truth(self._test[TARGET]))
        self.fits = {
            key: self._kept(each, kept / f"{name}-{_digest(each)}.npz")
            for key, each in CANDIDATES.items()
        }

    def log_loss(self, names: list[str]) -> float:
        """The logarithm of the held-out loss of these candidates' blend."""
        weights = self._inner.weights([self.fits[name].drafted for name in names])
        margins = blended(weights, [self.fits[name].held_out for name in names])
        return float(np.log(self._outer.loss(margins)))

    def _kept(self, configuration: Configuration, file: Path) -> _Fit:
        if not file.exists():
            course = self._course
            draft = course.continued(course.heat(course.params(configuration)), self._folds)
            work = race.refit_work(course, 1) / 2
            model = course.fit(race.refit_params(draft, course, course, work))
            held_out = model.margins(model.schema.encode(self._test))
            np.savez(
                file, np.hstack(draft.margins), held_out, draft.work / race.allowance(course, 1)
            )
        return _Fit(*np.load(file).values())


def _digest(configuration: Configuration) -> str:
    return hashlib.sha256(json.dumps(configuration, sort_keys=True).encode()).hexdigest()[:12]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.auto_gbt")
    parser.add_argument("--suite", type=Path, default=Path("data/suite"))
    parser.add_argument("--kept", type=Path, required=True, help="a folder for the fits")
    given = parser.parse_args()
    given.kept.mkdir(parents=True, exist_ok=True)
    tasks = [_Task(*each, given.kept) for each in read_suite(given.suite).development.items()]
    work = {name: np.mean([task.fits[name].work for task in tasks]) for name in CANDIDATES}
    chosen, losses = list[str](), list[float]()
    header("configuration", "loss over the first's", "work of a fold")
    while len(chosen) < len(CANDIDATES):
        offers = {
            name: float(np.mean([task.log_loss([*chosen, name]) for task in tasks]))
            for name in CANDIDATES
            if name not in chosen
        }
        if not chosen:
            best = min(offers, key=offers.__getitem__)
        elif gains := {
            n: losses[-1] - x for n, x in offers.items() if losses[-1] - x > _LEAST_GAIN
        }:
            best = max(gains, key=lambda name: gains[name] / work[name])
        else:
            break
        chosen.append(best)
        losses.append(offers[best])
        row(best, f"{np.exp(losses[-1] - losses[0]):.4f}", f"{work[best]:.1%}")


if __name__ == "__main__":
    main()
