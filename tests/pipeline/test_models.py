from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.tree import DecisionTreeRegressor

import boosting
import pipeline
from boosting.objectives.registry import OBJECTIVES
from pipeline import UserError
from pipeline.commands import run as run_command
from pipeline.data.target import with_mean_one

CONFIG = """\
# @package _global_
defaults: [{override /cv: plain}, {override /preset: quick}]
competition:
  {name: toy, task: regression, target: y, id: id, metric: rmse, files: {sample: null}}
cv: {n_folds: 3}
blend: {threshold: none}
gbt: {num_round: 8, eta: 0.5, max_depth: 3, early_stopping_rounds: null}
"""
OWN = """\
import numpy as np

def squared(y, margin):
    return margin - y, np.ones_like(y)

def logistic(y, margin):
    p = 1 / (1 + np.exp(-margin))
    return p - y, p * (1 - p)

def correlation(y, prediction):
    return np.corrcoef(y, prediction)[0, 1]

def everything(table):
    return table.select_dtypes("number").add_prefix("copy_")
"""
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.integers(0, 20, (300, 2)) / 4, columns=["a", "b c"])
Y = X["a"] + np.sin(2 * X["b c"]) + RANDOM.random(300) + 1
GRADES = (Y // 2).astype(int)
WEIGHT = RANDOM.integers(1, 9, 300).astype(float)
QUERY = RANDOM.integers(0, 20, 300)
BINARY = "competition.task=binary", "competition.metric=logloss"
RANKING = "competition.task=ranking", "competition.query=q", "competition.metric=ndcg@10"


def run(*overrides, y=Y, columns=None, **settings):
    """A run whose test rows are its training rows, with further `columns`."""
    for folder in ("data/toy", "configs/competition"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    Path("configs/competition/toy.yaml").write_text(CONFIG)
    Path("features.py").write_text(OWN)
    table = X.assign(id=X.index, **columns or {})
    table.assign(y=y).to_csv("data/toy/train.csv", index=False)
    table.to_csv("data/toy/test.csv", index=False)
    return pipeline.run("toy", *overrides, config_dir="configs", **settings)


def folds_of(result):
    fold = result.oof["fold"].to_numpy(int)
    return [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in range(fold.max() + 1)]


def assert_as_engine(result, params, y=Y, **rows):
    params = {"num_round": 8, "eta": 0.5, "max_depth": 3, **params}
    expected = boosting.cv(params, X, y, folds_of(result), **rows)
    np.testing.assert_allclose(result.oof["y"], expected.oof)
    test = expected.predict(X, base_margin=rows.get("base_margin"))
    np.testing.assert_allclose(result.submission["y"], test)


def fold_scores(result, score):
    return [score(rows, result.oof["y"].to_numpy()[rows]) for _, rows in folds_of(result)]


@pytest.mark.parametrize("model", ["dart", "gblinear", "additive", "decision_tree"])
def test_shipped_models_beat_a_constant(model):
    rounds = [] if model == "decision_tree" else [f"model.{model}.params.num_round=10"]
    binary = run(BINARY[0], "competition.metric=auc", *rounds, model=model, y=Y > 4)
    assert binary.metrics["models"][model] > 0.8
    classes = "competition.task=multiclass", "competition.metric=logloss"
    multiclass = run(*classes, *rounds, model=model, y=GRADES.clip(0, 2))
    assert multiclass.metrics["models"][model] < 0.8 * np.log(3)


@pytest.mark.parametrize("objective", [name for name in OBJECTIVES if "multi" not in name])
def test_objectives(objective):
    y, rows, task = Y, {}, ()
    if "logistic" in objective:
        y, task = (Y > 4).astype(int), BINARY
    if "rank" in objective:
        y, rows, task = GRADES, {"qid": QUERY}, (*RANKING, "cv=group")
    result = run(*task, f"gbt.objective={objective}", y=y, columns={"q": QUERY} if rows else {})
    assert_as_engine(result, {"objective": objective}, y, **rows)


def test_softmax_submits_probabilities(run_shop):
    assert run_shop("gbt.objective=multi:softmax").submission.equals(run_shop().submission)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("tree_method", name) for name in ["approx", "exact", "local"]),
        *(("grow_policy", name) for name in ["lossguide", "prune"]),
    ],
)
def test_ways_of_growing(key, value):
    result = run(f"gbt.{key}={value}", "gbt.max_bin=4", "gbt.max_leaves=5", "gbt.gamma=2")
    bins = {} if value == "exact" else {"max_bin": 4}
    assert_as_engine(result, {key: value, "max_leaves": 5, "gamma": 2} | bins)


def test_monotone_constraints_by_name():
    params = {"monotone_constraints": {"b c": -1}}
    assert_as_engine(run("gbt.monotone_constraints={b c:-1}"), params)
    assert_as_engine(run(gbt=params), params)
    assert_as_engine(run(gbt={"monotone_constraints": {}}), {})
    assert_as_engine(run("gbt.monotone_constraints.a=-1"), {"monotone_constraints": (-1, 0)})


def test_a_models_parameter_replaces_its_alias():
    assert_as_engine(run("+model.gbt.params.learning_rate=0.1"), {"eta": 0.1})


def test_metrics_with_a_threshold_and_with_rounding():
    y = (Y > 4).astype(int)
    result = run(BINARY[0], "competition.metric=error@0.3", y=y)
    expected = fold_scores(result, lambda rows, p: np.mean(y[rows] != (p.astype(float) > 0.3)))
    assert result.metrics["fold_scores"] == pytest.approx(expected)

    def kappa(rows, p):
        return metrics.cohen_kappa_score(GRADES[rows], p.round().clip(0, 3), weights="quadratic")

    result = run("competition.metric=kappa", y=GRADES)
    assert result.metrics["fold_scores"] == pytest.approx(fold_scores(result, kappa))


def test_own_objective_keeps_the_tasks_link():
    own = run("gbt.objective=features.py:squared", "gbt.base_score=0")
    np.testing.assert_allclose(own.oof["y"], run("gbt.base_score=0").oof["y"], atol=0.02)
    own, built_in = (
        run(*BINARY, f"gbt.objective={name}", "gbt.base_score=0.5", y=Y > 4).oof["y"]
        for name in ["features.py:logistic", "binary:logistic"]
    )
    np.testing.assert_allclose(own, built_in, atol=0.02)


def test_own_metric_scores_and_stops():
    stop = "gbt.early_stopping_rounds=2", "gbt.maximize=true"
    result = run("competition.metric=features.py:correlation", *stop)
    expected = fold_scores(result, lambda rows, p: np.corrcoef(Y[rows], p)[0, 1])
    assert result.metrics["fold_scores"] == pytest.approx(expected)
    assert result.metrics["cv_score"] > 0.95
    imported = run("competition.metric=sklearn.metrics.mean_absolute_error").metrics
    assert imported["cv_score"] == pytest.approx(run("competition.metric=mae").metrics["cv_score"])


def test_weight_and_margin_reach_the_engine_and_no_feature():
    margin = (Y / 2).round(2)
    result = run(
        "competition.weight=w",
        "competition.base_margin=m",
        "+features.all.step=features.py:everything",
        "+features.all.uses=[a,'b c']",
        "competition.drop=[a,'b c']",
        columns={"w": WEIGHT, "m": margin},
    )
    assert_as_engine(result, {}, weight=with_mean_one(WEIGHT), base_margin=margin)

    def rmse(rows, p):
        return metrics.root_mean_squared_error(Y[rows], p, sample_weight=WEIGHT[rows])

    assert result.metrics["fold_scores"] == pytest.approx(fold_scores(result, rmse))


def test_a_margin_for_each_class():
    y, margins = GRADES.clip(0, 2), {"m0": X["a"], "m1": 0.0, "m2": 1.0}
    task = "competition.task=multiclass", "competition.metric=logloss", "gbt.eta=0"
    result = run(*task, "competition.base_margin=[m0,m1,m2]", y=y, columns=margins)
    powers = np.exp(pd.DataFrame(margins).to_numpy())
    expected = powers / powers.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(result.submission[["0", "1", "2"]], expected, rtol=1e-6)


def test_ranking_keeps_queries_whole_and_scores_them_by_weight():
    weight = QUERY % 3 + 1.0
    columns = {"q": QUERY, "w": weight}
    result = run(*RANKING, "competition.weight=w", cv="group", y=GRADES, columns=columns)
    assert (result.oof.groupby(QUERY)["fold"].nunique() == 1).all()
    assert_as_engine(
        result, {"objective": "rank:ndcg"}, GRADES, qid=QUERY, weight=with_mean_one(weight)
    )

    def ndcg(rows, p):
        gains, queries = 2 ** GRADES.to_numpy()[rows] - 1, np.unique(QUERY[rows])
        masks = [QUERY[rows] == query for query in queries]
        scores = [metrics.ndcg_score([gains[mask]], [p[mask]], k=10) for mask in masks]
        return np.average(scores, weights=queries % 3 + 1)

    assert result.metrics["fold_scores"] == pytest.approx(fold_scores(result, ndcg))


def test_decision_tree_is_fitted_on_each_folds_weighted_rows():
    depth = "model.decision_tree.params.max_depth=2"
    result = run(depth, "competition.weight=w", model="decision_tree", columns={"w": WEIGHT})
    for train, valid in folds_of(result):
        tree = DecisionTreeRegressor(max_depth=2).fit(X.iloc[train], Y[train], WEIGHT[train])
        np.testing.assert_allclose(result.oof["y"][valid], tree.predict(X.iloc[valid]))


def test_a_pure_leaf_leaves_room_for_other_classes():
    y = (X["a"] > 2).astype(int)
    result = run(
        *BINARY, "model.decision_tree.params.criterion=entropy", model="decision_tree", y=y
    )
    for train, valid in folds_of(result):
        counts = np.bincount(y[train])[y[valid]]
        expected = (counts * y[valid] + y[train].mean()) / (counts + 1)
        np.testing.assert_allclose(result.oof["y"][valid], expected)


def test_a_function_is_given_by_name():
    with pytest.raises(UserError, match="by its name"):
        run(gbt={"objective": print})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("gbt.objective=multi:softprob", "does not suit competition.task=regression"),
        ("gbt.objective=rank:ndcg", "does not suit"),
        ("gbt.objective=count:poisson competition.task=binary", "Choose from .*binary:logistic"),
        ("gbt.objective=reg:logistic", "needs labels from 0 to 1"),
        ("gbt.objective=features.py:nothing", "cannot import"),
        ("competition.metric=absent.py:f", "cannot import"),
        ("competition.metric=features.py:np", "not a function"),
        ("competition.metric=features.py:correlation competition.weight=q", "sample_weight"),
        ("gbt.monotone_constraints.aa=1", "Did you mean 'a'"),
        ("competition.task=ranking", "needs competition.query"),
        ("competition.task=ranking competition.query=q", "Set cv=group"),
        ("competition.query=q cv=group cv.n_folds=30", "20 queries"),
        ("competition.query=gap cv=group", "row 2 of train has no query"),
        ("cv=group", "need cv.group or competition.query"),
        ("competition.weight=y", "target cannot also"),
        ("competition.weight=gap", "data row 2 does not"),
        ("competition.weight=minus", "0 or more"),
        ("competition.base_margin=[a,q]", "must name 1 column"),
        ("model=decision_tree competition.base_margin=a", "cannot start from"),
        ("model=[gbt,decision_tree] model.decision_tree.params.criterion=gini", "criterion"),
        ("model=decision_tree +model.decision_tree.params.eta=1", "eta"),
    ],
)
def test_mistakes_stop_the_run_before_training(monkeypatch, overrides, message):
    monkeypatch.setattr(run_command, "train_model", lambda *_: pytest.fail("training began"))
    columns = {
        "q": QUERY,
        "gap": X["a"].mask(X.index == 1),
        "minus": -1,
    }
    with pytest.raises(UserError, match=message):
        run(*overrides.split(), columns=columns)
