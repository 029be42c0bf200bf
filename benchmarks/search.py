"""python -m benchmarks.search ablate|tune [--every N]

The commands on flights, against the same loop written with pandas and LightGBM. LightGBM is handed
Foldwise's feature table and folds, so the time to build them is left out of its side. Foldwise
runs the whole command, with nothing but the features in its cache. LightGBM 4.7 aborts on this
table with quantised gradients, so they are off.
"""

import argparse
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import pipeline
from benchmarks.harness import THREADS, duration, header, once, row
from boosting import Params
from pipeline.config import compose
from pipeline.experiment import prepare
from pipeline.featurize.dataset import Dataset
from pipeline.resolve import resolve
from pipeline.search.subject import SearchedModel
from pipeline.search.tuning_plan import TuningPlan
from pipeline.settings.search import Tuning

_EVERY = {"ablate": 2, "tune": 6}
_GROUPS = 8
_LOADER = """\
from dataclasses import replace
from competitions import flights

def load():
    tables = flights.load()
    return replace(tables, train=tables.train[::{every}].reset_index(drop=True))
"""


@dataclass(frozen=True)
class Peer:
    """A table is binned once for all folds and trials, and each fold stops early on itself."""

    data: Dataset
    at_once: int  # folds that share the cores

    def binned(self, table: pd.DataFrame) -> list[tuple[Any, Any]]:
        options = {"feature_pre_filter": False, "num_threads": THREADS, "verbose": -1}
        whole = lightgbm.Dataset(table, self.data.target.values, params=options).construct()
        folds = sorted(self.data.plan.folds, key=lambda fold: -len(fold.train))
        return [
            (whole.subset(train.tolist()).construct(), whole.subset(valid.tolist()).construct())
            for train, valid in folds
        ]

    def score(self, folds: list[tuple[Any, Any]], params: Params) -> float:
        def fit(fold: tuple[Any, Any]) -> float:
            stop = lightgbm.early_stopping(params.early_stopping_rounds, verbose=False)
            translated = self._translated(params, fold[0].num_data())
            options: dict[str, Any] = {"callbacks": [stop], "keep_training_booster": True}
            model = lightgbm.train(translated, fold[0], params.num_round, [fold[1]], **options)
            return float(model.best_score["valid_0"]["auc"])

        with ThreadPoolExecutor(self.at_once) as pool:
            return float(np.mean(list(pool.map(fit, folds))))

    def _translated(self, params: Params, rows: int) -> dict[str, Any]:
        # LightGBM sets memory aside for every leaf, and a row's hessian is at most 1/4.
        most_leaves = int(rows / 4 / max(params.min_child_weight, 1)) + 2
        return {
            "objective": "binary",
            "metric": "auc",
            "learning_rate": params.eta,
            "max_depth": params.max_depth,
            "num_leaves": min(2**params.max_depth, most_leaves),
            "min_sum_hessian_in_leaf": params.min_child_weight,
            "min_gain_to_split": params.gamma,
            "lambda_l1": params.reg_alpha,
            "lambda_l2": params.reg_lambda,
            "bagging_fraction": params.subsample,
            "bagging_freq": 1,
            "feature_fraction": params.colsample_bytree,
            "feature_fraction_bynode": params.colsample_bylevel,
            "force_col_wise": True,  # or it would time both layouts again in every fit
            "feature_pre_filter": False,
            "num_threads": THREADS // self.at_once,
            "verbose": -1,
        }


class Race:
    def __init__(self, every: int) -> None:
        Path("sample.py").write_text(_LOADER.format(every=every))
        self._overrides = ["competition.loader=sample.py:load", "model=gbt"]
        settings = resolve(
            compose(["competition=flights", *self._overrides], {"cache_dir": "features"})
        )
        self.subject = SearchedModel.of(settings)
        self.params = Params.parse(self.subject.spec.params)
        self.data = prepare(settings).dataset(settings.groups)
        self.table = self.data.features.train.shared
        self.ours("command=tune", "tune.trials=1", "gbt.num_round=2", "tune.max_rounds=2")  # warms
        self.peer = self._quickest_peer()
        print(f"{len(self.table):,} rows, {self.table.shape[1]} columns, {THREADS} threads.")
        print(f"LightGBM: {self.peer.at_once} folds at once.")

    def ours(self, *overrides: str) -> tuple[float, Any]:
        with tempfile.TemporaryDirectory() as cache, redirect_stdout(StringIO()):
            shutil.copytree("features", cache, dirs_exist_ok=True)
            all_overrides = [*self._overrides, *overrides]
            return once(pipeline.run, "flights", *all_overrides, cache_dir=cache)

    def _quickest_peer(self) -> Peer:
        peers = [Peer(self.data, count) for count in {1, min(THREADS, len(self.data.plan.folds))}]
        short = replace(self.params, num_round=25)
        folds = peers[0].binned(self.table)
        return min(peers, key=lambda peer: once(peer.score, folds, short)[0])


def ablate(race: Race, _: int) -> None:
    groups = dict(list(race.data.features.groups.items())[-_GROUPS:])
    seconds, result = race.ours("command=ablate", f"ablate.groups=[{','.join(groups)}]")

    def loop() -> list[float]:
        tables = (race.table.drop(columns=names) for names in [[], *groups.values()])
        return [race.peer.score(race.peer.binned(table), race.params) for table in tables]

    peer_seconds, (whole, *dropped) = once(loop)
    header(f"dropping each of {len(groups)} groups", "time", "speed-up", "AUC with all")
    row("LightGBM", duration(peer_seconds), "", f"{whole:.4f}")
    ratio = f"{peer_seconds / seconds:.1f}x"
    row("Foldwise", duration(seconds), ratio, f"{result.current_score:.4f}")
    header("group", "Foldwise: AUC gained", "verdict", "LightGBM: AUC gained")
    for name, score in zip(groups, dropped, strict=True):
        effect = result.table.set_index("group").loc[name]
        row(name, f"{effect['difference']:+.4f}", effect["verdict"], f"{whole - score:+.4f}")


def tune(race: Race, trials: int) -> None:
    command = ["command=tune", "tune.method=random", f"tune.trials={trials}"]
    ours = {
        "Foldwise": race.ours(*command),
        "Foldwise, `tune.prune=false`": race.ours(*command, "tune.prune=false"),
    }
    table, search = ours["Foldwise"][1].table, TuningPlan.of(race.subject, Tuning())
    drawn = table[table["trial"] > 0][list(search.space)].to_dict("records")
    subjects = [race.subject.with_params(search.fixed, each) for each in drawn]

    def loop() -> list[float]:
        folds = race.peer.binned(race.table)
        specs = [each.spec for each in (race.subject, *subjects)]
        return [race.peer.score(folds, Params.parse(spec.params)) for spec in specs]

    peer_seconds, scores = once(loop)
    names = ["time", "speed-up", "best AUC", "best AUC of the trials"]
    header(f"the current config and {trials} random trials", *names)
    row("LightGBM", duration(peer_seconds), "", f"{max(scores):.4f}", f"{max(scores[1:]):.4f}")
    for name, (seconds, result) in ours.items():
        best = result.table.query("trial > 0")["score"].max()
        qualities = f"{result.best_score:.4f}", "all pruned" if pd.isna(best) else f"{best:.4f}"
        row(name, duration(seconds), f"{peer_seconds / seconds:.1f}x", *qualities)


def main() -> None:
    benchmarks = {"ablate": ablate, "tune": tune}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search")
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--every", type=int, help=f"use every Nth flight; default: {_EVERY}")
    parser.add_argument("--trials", type=int, default=30)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        benchmarks[given.benchmark](Race(given.every or _EVERY[given.benchmark]), given.trials)


if __name__ == "__main__":
    main()
