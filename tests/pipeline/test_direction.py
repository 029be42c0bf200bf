"""A metric has one direction, and a metric of decisions submits decisions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import pipeline
from pipeline import UserError

CONFIG = """\
# @package _global_
defaults: [{override /cv: plain}, {override /model: gbt}]
competition: {name: own, task: regression, target: y, id: id, metric: rmse, drop: [s]}
cv: {n_folds: 3}
gbt: {eta: 0.3, num_round: 25, early_stopping_rounds: 4, max_depth: 2}
features: {signal: {step: derive, args: {columns: {signal: s}}}}
n_jobs: 1
"""
OWN = """\
import numpy as np

def cost(y, p):
    return np.abs(y - p).mean()

def gain(y, p):
    return -cost(y, p)

def bias(y, p):
    return (p - y).mean()
"""
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(300, 2)), columns=["a", "s"]).assign(id=range(300))
Y = TABLE["a"] + TABLE["s"] + RANDOM.normal(0, 0.3, 300)


def run(metric, /, *overrides, y=Y, **values):
    for folder in ("data/own", "configs/competition"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    Path("configs/competition/own.yaml").write_text(CONFIG)
    Path("mine.py").write_text(OWN)
    TABLE.assign(y=y).to_csv("data/own/train.csv", index=False)
    TABLE.to_csv("data/own/test.csv", index=False)
    words = [f"competition.metric={metric}", "competition.files.sample=null"]
    return pipeline.run("own", *words, *overrides, **values)


def as_released(folder):
    """As 0.2.0 would have recorded it."""
    metrics = json.loads((folder / "metrics.json").read_text())
    del metrics["n_folds"], metrics["scored_folds"]
    (folder / "metrics.json").write_text(json.dumps(metrics | {"maximize": False}))
    config = yaml.safe_load((folder / "config.yaml").read_text())
    del config["competition"]["maximize"]
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


def test_a_metric_and_its_negative_give_the_same_run():
    models = "model=[gbt,gblinear,additive,decision_tree]"
    cost, gain = (run(f"mine.py:{name}", models) for name in ("cost", "gain"))
    assert (cost.metrics["maximize"], gain.metrics["maximize"]) == (False, True)
    assert gain.metrics["cv_score"] == -cost.metrics["cv_score"] > -0.4
    pd.testing.assert_frame_equal(cost.submission, gain.submission)
    assert "higher is better" in (gain.output_dir / "report.html").read_text("utf-8")


@pytest.mark.parametrize("command", ["tune", "ablate"])
def test_and_the_same_search(command):
    keys = "tune.trials=6", "tune.max_rounds=60", "ablate.method=greedy"
    cost, gain = (run(f"mine.py:{name}", *keys, command=command) for name in ("cost", "gain"))
    assert (gain.best_score, gain.held_out_score) == (-cost.best_score, -cost.held_out_score)
    same = ["trial", "state", "rounds"] if command == "tune" else ["group", "verdict"]
    pd.testing.assert_frame_equal(cost.table[same], gain.table[same])


def test_a_model_may_stop_on_another_function_than_the_competitions():
    own, built_in = (run("r2", f"gbt.eval_metric={name}") for name in ("mine.py:gain", "mae"))
    pd.testing.assert_frame_equal(own.oof, built_in.oof)
    both = run("mine.py:gain", "gbt.maximize=true", "+model.gbt.params.eval_metric=mae")
    pd.testing.assert_frame_equal(both.oof, built_in.oof)


@pytest.mark.parametrize("key", ["competition.maximize", "gbt.maximize"])
@pytest.mark.parametrize("maximize", [True, False])
def test_a_key_settles_what_a_trial_cannot(key, maximize):
    assert run("mine.py:bias", f"{key}={maximize}").metrics["maximize"] is maximize


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mine.py:bias", "Set competition.maximize"),
        ("mine.py:bias command=tune", "Set competition.maximize"),
        ("rmse gbt.eval_metric=mine.py:bias", "Set gbt.maximize"),
        ("rmse competition.maximize=true", "competition.maximize=true, but a lower rmse"),
        ("r2 gbt.maximize=false", "gbt.maximize=false, but a higher r2"),
        ("mine.py:gain gbt.maximize=false", "gbt.maximize=false, but a higher mine.py:gain"),
        ("mine.py:bias gbt.maximize=true competition.maximize=false", "gbt.maximize=true, but"),
        ("mine.py:cost +model.gbt.params.maximize=true", "model.gbt.params.maximize=true"),
    ],
)
def test_doubt_and_conflict_name_the_key(words, message):
    with pytest.raises(UserError, match=message):
        run(*words.split())


@pytest.mark.parametrize("name", ["gain", "cost"])
def test_stored_runs_without_a_settled_direction_rank_rightly(name):
    for folder, words in {"good": [], "poor": ["without=[signal]"]}.items():
        as_released(run(f"mine.py:{name}", *words, output_dir=folder).output_dir)
    for asked in (f"mine.py:{name}", "rmse"):  # with the function at hand, and without
        board = run(asked, command="leaderboard")
        assert board[["run", "verdict"]].values.tolist() == [["good", "best"], ["poor", "worse"]]


def test_the_leaderboard_asks_where_stored_runs_cannot_tell():
    for depth in (1, 2):
        words = "competition.maximize=true", f"gbt.max_depth={depth}"
        as_released(run("mine.py:bias", *words, y=Y[::-1].to_numpy()).output_dir)
    with pytest.raises(UserError, match=r"competition\.maximize"):
        run("mine.py:bias", command="leaderboard")
    board = run("mine.py:bias", "competition.maximize=true", command="leaderboard")
    assert board["cv_score"].is_monotonic_decreasing


def test_a_stored_run_of_such_a_metric_predicts_once_its_direction_is_given():
    result = run("mine.py:bias", "competition.maximize=false")
    as_released(result.output_dir)
    again = run(
        "mine.py:bias", "competition.maximize=false", command="predict", run=result.output_dir
    )
    pd.testing.assert_frame_equal(again.submission, result.submission)


@pytest.mark.parametrize(
    "words",
    ["", "blend.threshold=none", "model=[gbt,linear] blend=rank", "blend.clip=[1.5,7.5]"],
)
def test_kappa_submits_only_ratings_that_train_has(words):
    y = pd.Series(np.array([1, 2, 4, 8])[np.digitize(Y, [-1, 0, 1])])
    result = run("qwk", *words.split(), y=y)
    assert set(result.submission["y"]) | set(result.oof["y"]) <= {1, 2, 4, 8}
    assert result.metrics["cv_score"] > 0.8
    again = pipeline.run("own", command="predict", run=result.output_dir)
    assert again.submission["y"].equals(result.submission["y"])


@pytest.mark.parametrize("task", ["binary", "binary competition.submit=prediction", "regression"])
@pytest.mark.parametrize("metric", ["f1", "error@0.3"])
def test_a_metric_of_two_classes_submits_them(task, metric):
    y = (Y > 0.5).astype(int)
    result = run(metric, *f"competition.task={task}".split(), "model=[gbt,linear]", y=y)
    assert (result.submission["y"].astype(float) == y).mean() > 0.85
    assert set(result.submission["y"].astype(float)) == {0, 1}
