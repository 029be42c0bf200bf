import functools

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.config import read_settings
from pipeline.data.load import checked_tables
from pipeline.experiment import prepare
from pipeline.tables import Tables

SHOP = """\
# @package _global_
competition: {name: shop, task: multiclass, target: size, id: id, metric: logloss}
cv: {n_folds: 3}
gbt: {num_round: 15, eta: 0.3, max_depth: 2}
"""


@pytest.fixture(autouse=True)
def _in_workdir(workdir):
    return workdir


@pytest.fixture
def shop(workdir):
    """A user's small competition: size follows weight, and the sample is shuffled both ways."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": [f"{row:05}" for row in range(240)],
            "weight": random.choice([1.5, 2.5, 3.5], 240),
            "colour": random.choice(["red", "[bold]", "NA"], 240),
        }
    )
    table["size"] = table["weight"].map({1.5: "small", 2.5: "medium", 3.5: "large"})
    train, test = table[:180], table[180:].drop(columns="size")
    sample = test[["id"]].sample(frac=1, random_state=0).assign(small=0, large=0, medium=0)

    folder = workdir / "data" / "shop"
    folder.mkdir(parents=True)
    for name, frame in {"train": train, "test": test, "sample_submission": sample}.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    (workdir / "configs" / "competition").mkdir(parents=True)
    (workdir / "configs" / "competition" / "shop.yaml").write_text(SHOP)
    return folder


@pytest.fixture
def run_shop(shop):
    return functools.partial(pipeline.run, "shop", config_dir="configs")


@pytest.fixture
def edit(shop):
    """Rewrite one of the shop's files with a function of its cells, all of them text."""

    def rewrite(name, change):
        path = shop / f"{name}.csv"
        change(pd.read_csv(path, dtype=str, keep_default_na=False)).to_csv(path, index=False)

    return rewrite


@pytest.fixture
def toy():
    """An experiment on frames, whose target is y. Keywords are the config's keys."""

    def experiment(train, test=None, side=None, competition=None, **keys):
        roles = {"name": "toy", "task": "regression", "target": "y", "id": "id", "metric": "rmse"}
        defaults = {"cv": {"scheme": "plain", "n_folds": 2}, "blend": {"method": "mean"}}
        settings = read_settings(defaults | keys | {"competition": roles | (competition or {})})
        tables = Tables(train, train[:0] if test is None else test, side=side or {})
        return prepare(settings, tables=checked_tables(tables, settings.competition))

    return experiment
