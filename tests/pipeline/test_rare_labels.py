"""Classes that a fold's training rows lack, and folds that have no score."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import pipeline
from pipeline.settings.blend import METHODS

CONFIG = """\
# @package _global_
defaults: [{override /cv: column}]
competition: {name: rare, task: binary, target: y, id: id, metric: auc, files: {sample: null}}
gbt: {eta: 0.3, num_round: 60, early_stopping_rounds: 5, max_depth: 2}
"""
OWN = """\
import numpy as np
from sklearn.metrics import log_loss

def gap(y, p):
    if y.min() == y.max():
        raise ValueError("one class")
    return p[y == 1].mean() - p[y == 0].mean()

def correlation(y, p):
    with np.errstate(all="ignore"):
        return np.corrcoef(y, p)[0, 1]
"""
MODELS = {
    **{name: {} for name in ["gbt", "gblinear", "additive", "decision_tree", "linear"]},
    "dart": {"num_round": 10},
    "neighbours": {},
    "neural_net": {"layers": [8], "learning_rate": 0.03, "epochs": 5},
    "forest": {"n_estimators": 5},
    **{name: {"n_estimators": 20} for name in ["xgboost", "lightgbm"] if find_spec(name)},
}
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"id": range(240), "x": RANDOM.normal(size=240), "fold": np.arange(240) // 60})
HIGH = (TABLE["x"] + RANDOM.normal(0, 0.4, 240) > 0.5).astype(int)
IN_TWO_FOLDS = HIGH * (TABLE["fold"] % 2)


def run(y, *overrides, models=("gbt",), **values):
    for folder in ("data/rare", "configs/competition", "configs/model"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    Path("configs/competition/rare.yaml").write_text(CONFIG)
    Path("mine.py").write_text(OWN)
    TABLE.assign(y=y).to_csv("data/rare/train.csv", index=False)
    TABLE.to_csv("data/rare/test.csv", index=False)
    changes = [f"++model.{n}.params.{k}={v}" for n in models for k, v in MODELS[n].items()]
    words = [f"model=[{','.join(models)}]", *changes, "competition.drop=[fold]", "n_jobs=1"]
    return pipeline.run("rare", *words, *overrides, **values)


@pytest.mark.parametrize("lone", ["a", "e"])
def test_every_learner_leaves_room_for_a_class_that_it_never_saw(lone):
    y = HIGH.map({0: "b", 1: "d"}).mask(TABLE.index == 7, lone)
    result = run(y, "competition.task=multiclass", "competition.metric=logloss", models=MODELS)
    assert max(result.metrics["models"].values()) < result.metrics["naive_score"] < 0.7
    assert result.oof[lone][7] > 0
    assert (result.submission[["b", "d"]].idxmax(axis=1) == y).mean() > 0.8
    again = pipeline.run("rare", command="predict", run=result.output_dir).submission
    np.testing.assert_allclose(again[["b", "d", lone]], result.submission[["b", "d", lone]])


def test_every_learner_copes_with_training_rows_of_one_class():
    result = run(HIGH * (TABLE["fold"] == 2), models=MODELS)
    assert result.metrics["scored_folds"] == [[2]]
    assert result.metrics["models"]["linear"] == result.metrics["models"]["gbt"] == 0.5
    assert metrics.roc_auc_score(HIGH, result.submission["y"]) > 0.8


@pytest.mark.parametrize("method", METHODS)
def test_auc_leaves_out_the_folds_without_a_positive(method, capsys):
    result = run(IN_TWO_FOLDS, f"blend={method}", models=["gbt", "linear"])
    scores = [
        metrics.roc_auc_score(IN_TWO_FOLDS[rows], result.oof["y"][rows])
        for rows in (TABLE["fold"] == 1, TABLE["fold"] == 3)
    ]
    assert result.metrics["fold_scores"] == pytest.approx(scores) and min(scores) > 0.8
    assert result.metrics["model_details"]["gbt"]["rounds"] < 60
    assert "less the 2 in which auc is undefined" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("f1", metrics.f1_score),
        ("mcc", metrics.matthews_corrcoef),
        ("mine.py:gap", lambda y, p: p[y == 1].mean() - p[y == 0].mean()),
    ],
)
def test_other_metrics_count_the_false_alarms_of_such_folds(metric, score):
    result = run(IN_TWO_FOLDS, f"competition.metric={metric}", models=["gbt", "linear"])
    assert result.metrics["scored_folds"] == [[0, 1, 2, 3]]
    expected = score(IN_TWO_FOLDS, result.oof["y"].astype(float))
    assert result.metrics["cv_score"] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["auc", "aucpr"])
def test_every_command_takes_such_folds(metric):
    asked = IN_TWO_FOLDS, f"competition.metric={metric}"
    first, _ = (run(*asked, f"gbt.max_depth={depth}").metrics["cv_score"] for depth in (2, 1))
    assert run(*asked, command="leaderboard")["difference"].notna().sum() == 1
    for command in ("ablate", "tune"):
        result = run(*asked, "tune.trials=2", "tune.max_rounds=20", command=command)
        assert result.current_score == pytest.approx(first)
        assert np.isfinite(result.held_out_score)


def test_a_lone_fold_whose_inner_split_has_no_positive():
    forward = "cv=forward", "cv.n_folds=1", "cv.period=1", "competition.time=fold"
    result = run(HIGH * (TABLE["fold"] != 2), *forward, models=["gbt", "linear"])
    assert result.metrics["cv_score"] > 0.8


def test_folds_of_one_class_each_are_scored_together():
    result = run(TABLE["fold"] % 2)
    expected = metrics.roc_auc_score(TABLE["fold"] % 2, result.oof["y"])
    assert result.metrics["fold_scores"] == [pytest.approx(expected)]


def test_a_constant_prediction_scores_as_chance_under_a_correlation():
    roles = "competition.task=regression", "competition.metric=mine.py:correlation"
    result = run(TABLE["x"], *roles, "gbt.eta=0", "gbt.early_stopping_rounds=0", "gbt.num_round=1")
    assert abs(result.metrics["cv_score"]) < 0.3
