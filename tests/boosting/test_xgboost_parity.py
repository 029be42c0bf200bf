"""On few-valued data both libraries see the same candidates, so their predictions must agree."""

import numpy as np
import pytest
import xgboost

import boosting
from tests.boosting.tables import few_valued, labels_for, mixed

COMMON = {"base_score": 0.5, "max_depth": 3, "min_child_weight": 5}


def assert_agree(params, X, signal, rounds=6, atol=2e-5, **rows):
    params = COMMON | params
    y = labels_for(params.get("objective", "reg:squarederror"), signal)
    data = xgboost.DMatrix(X, y, enable_categorical=True, **rows)
    expected = xgboost.train(params, data, rounds).predict(data)
    model = boosting.train(params, X, y, num_round=rounds, **rows)
    found = model.predict(X, base_margin=rows.get("base_margin"))
    assert np.ptp(found) > 0
    np.testing.assert_allclose(found, expected, atol=atol, rtol=2e-5)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:squarederror"},
        {"objective": "reg:logistic"},
        {"objective": "binary:logistic"},
        {"objective": "binary:logistic", "scale_pos_weight": 4},
        {"objective": "multi:softprob", "num_class": 3},
        {"objective": "multi:softmax", "num_class": 3},
        {"objective": "count:poisson"},
        {"objective": "reg:gamma"},
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.3},
        {"lambda": 20},
        {"alpha": 15},
        {"gamma": 25},
        {"min_child_weight": 60},
        {"max_delta_step": 0.5, "max_depth": 2},
        {"eta": 0.9, "max_depth": 5, "min_child_weight": 20},
        {"monotone_constraints": "(1,0,-1,0,0,1)"},
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
        {"max_leaves": 6},
        {"tree_method": "approx", "objective": "binary:logistic"},
        {"booster": "dart", "rate_drop": 0},
        {"booster": "dart", "rate_drop": 1},
        {"booster": "dart", "rate_drop": 1, "normalize_type": "forest"},
        {"booster": "dart", "rate_drop": 1, "skip_drop": 1},
        {"booster": "dart", "rate_drop": 1, "objective": "multi:softprob", "num_class": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_predictions_agree(params, weighted):
    X, signal = few_valued(0, 2000)
    rows = {"weight": np.random.default_rng(0).uniform(0.2, 3, len(X))} if weighted else {}
    assert_agree(params, X, signal, **rows)


@pytest.mark.parametrize(
    "params",
    [{"objective": "reg:absoluteerror"}, {"objective": "reg:quantileerror", "quantile_alpha": 0.8}],
)
def test_line_search_agrees_up_to_interpolation(params):
    X, signal = few_valued(1, 20_000)
    assert_agree(params | {"max_depth": 2, "min_child_weight": 500}, X, signal, rounds=1, atol=2e-3)


@pytest.mark.parametrize("classes", [4, 9, 13, 19])
@pytest.mark.parametrize("zeros", [0.0, 0.9])
def test_many_classes_agree(classes, zeros):
    X, signal = few_valued(5, 3000, 45, missing=0.01, zeros=np.linspace(0, zeros, 45))
    y = signal.argsort().argsort() * classes // len(X)
    params = COMMON | {"objective": "multi:softprob", "num_class": classes, "max_depth": 2}
    weight = np.random.default_rng(5).uniform(0.5, 2, len(X))
    expected = xgboost.train(params, xgboost.DMatrix(X, y, weight=weight), 3).inplace_predict(X)
    found = boosting.train(params, X, y, weight=weight, num_round=3).predict(X)
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_base_margin_agrees():
    X, signal = few_valued(2, 2000)
    margin = np.random.default_rng(2).normal(size=len(X))
    assert_agree({"objective": "binary:logistic"}, X, signal, base_margin=margin)


@pytest.mark.parametrize("least", [0, 40, 200])
def test_categorical_splits_agree(least):
    frame, signal = mixed(3, 5000, (3, 12, 40))
    frame = frame.dropna(subset=frame.columns[3:])
    frame = frame.astype(dict.fromkeys(frame.columns[3:], "category"))
    assert_agree({"min_child_weight": least}, frame, signal[frame.index])


def test_unseen_rows_agree_too():
    X, y = few_valued(4, 3000)
    params = COMMON | {"max_depth": 4, "min_child_weight": 30}
    expected = xgboost.train(params, xgboost.DMatrix(X[:2000], y[:2000]), 5).inplace_predict(
        X[2000:]
    )
    found = boosting.train(params, X[:2000], y[:2000], num_round=5).predict(X[2000:])
    np.testing.assert_allclose(found, expected, atol=2e-5)
