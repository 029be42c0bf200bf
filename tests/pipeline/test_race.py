"""How a preset spends its work."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.executors.local import LOCAL
from pipeline.models.race import Race, stopping_at, work_of
from pipeline.models.specs import choose_models
from pipeline.models.stage import train_model

FEATURES = {"noise": {"step": "derive", "args": {"columns": {"copy": "n0 + 0"}}}}
MODELS = {
    "gbt": {"groups": ["columns"]},
    "blind": {"groups": ["noise"]},
    "linear": {"like": "linear"},
    "last": {"params": {"max_depth": 1}},
}
GBT = {"eta": 0.2, "num_round": 60, "max_depth": 4}


@pytest.fixture
def table():
    """The target is linear in a and b. The columns n0 to n9 are noise."""
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(1600, 10))).add_prefix("n")
    a, b, error = random.normal(size=(3, 1600))
    return noise.assign(a=a, b=b, y=a + b + error / 5, id=noise.index)


def race_of(experiment, work, groups=("columns", "noise")):
    main, data = choose_models(experiment.settings)["gbt"], experiment.dataset(groups)
    return Race(work, main, data, experiment.scorer, experiment.cache, LOCAL, lambda _: None)


@pytest.fixture
def admitted(toy, table):
    """With work for so many members, which each cost as much as the main model."""

    def admit(members, **cv):
        cv = {"scheme": "plain", "n_folds": 4} | cv
        experiment = toy(table, features=FEATURES, model=MODELS, gbt=GBT, cv=cv)
        specs, data = choose_models(experiment.settings), experiment.dataset(["columns", "noise"])
        unit = work_of(specs.pop("gbt"), data)
        specs = {n: replace(each, cost=unit / work_of(each, data)) for n, each in specs.items()}
        race = race_of(experiment, members * unit)
        return race.admit(specs, GBT["num_round"]), race.left_out

    return admit


def test_with_enough_work_every_member_is_trained(admitted):
    assert admitted(3.1) == (["blind", "linear", "last"], {})


def test_a_weak_member_leaves_its_work_to_the_next(admitted):
    assert admitted(1.9) == (["linear"], {"blind": "after a draft"})
    assert admitted(0.9) == ([], {})


def test_repeated_folds_choose_nothing_by_score(admitted):
    assert admitted(1.9, repeats=2) == (["blind"], {})


def test_work_follows_rounds_seeds_and_cost(toy, table):
    experiment = toy(table, model={"gbt": {"seeds": 1}}, gbt=GBT)
    spec, data = choose_models(experiment.settings)["gbt"], experiment.dataset(["columns"])
    changed = replace(stopping_at(spec, 30), seeds=3, cost=4.0)
    assert work_of(changed, data) == pytest.approx(6 * work_of(spec, data))


@pytest.fixture
def misled(toy, table):
    """A race after `drop_harmful`, where the group `echo` is the label in the given folds, and
    misleads in the others."""

    def run(honest_folds):
        fold = table.index % 4
        echo = table["y"].where(fold.isin(honest_folds), 100.0)
        features = {
            "echo": {"step": "derive", "args": {"columns": {"told": "hint + 0"}}},
            "sum": {"step": "derive", "args": {"columns": {"sum": "a + b"}}},
        }
        experiment = toy(
            table.assign(hint=echo, fold=fold),
            competition={"drop": ["hint", "fold"]},
            cv={"scheme": "column", "column": "fold"},
            features=features,
            model={"gbt": {"seeds": 1}},
            gbt=GBT,
        )
        race = race_of(experiment, 100, ["columns", "echo", "sum"])
        race.drop_harmful(["echo", "sum"])
        return experiment, race

    return run


def having(race, column):
    return [n for n in range(4) if column in race.data.features.train.of(n)]


def test_a_group_is_dropped_on_the_evidence_of_other_folds_alone(misled):
    """Only the last fold sees harm. So the others lose the group, and it alone keeps it."""
    experiment, race = misled(honest_folds=[0, 1, 2])
    assert (having(race, "told"), having(race, "sum")) == ([3], [0, 1, 2, 3])
    assert race.left_out == {"features.echo": "in 3 of 4 splits"}
    spec = choose_models(experiment.settings)["gbt"]
    trained = train_model("gbt", spec, race.data, experiment.cache)
    assert experiment.scorer(trained.predictions).folds[2] == pytest.approx(0.25, abs=0.05)


def test_a_helpful_group_stays(misled):
    assert misled(honest_folds=[0, 1, 2, 3])[1].left_out == {}


def test_a_run_says_what_it_left_out_and_predicts_without_it(table, capsys):
    fold = table.index % 4
    table = table.assign(fold=fold, hint=table["y"] + 5 * (fold == 3) - 5 * (fold == 2))
    Path("data").mkdir()
    table[:1500].to_csv("data/train.csv", index=False)
    table[1500:].drop(columns="y").to_csv("data/test.csv", index=False)
    table[1500:][["id", "y"]].to_csv("data/sample_submission.csv", index=False)
    Path("configs/competition").mkdir(parents=True)
    Path("configs/competition/line.yaml").write_text(
        """# @package _global_
defaults: [{override /cv: column}]
competition: {name: line, task: regression, target: y, id: id, metric: rmse, drop: [hint, fold]}
cv: {column: fold}
features: {echo: {step: derive, args: {columns: {told: hint + 0}}}}
optional: [echo]
presets: {standard: {models: {linear: {like: linear}}, work: 50}}
"""
    )
    result = pipeline.run("line", data_dir="data", gbt=GBT)
    assert result.metrics["left_out"] == {"features.echo": "in 4 of 4 splits"}
    assert "features.echo (in 4 of 4 splits)" in capsys.readouterr().out
    assert result.metrics["cv_score"] == pytest.approx(0.2, abs=0.02)
    again = pipeline.run("line", command="predict", run=result.output_dir, data_dir="data")
    pd.testing.assert_frame_equal(again.submission, result.submission)
