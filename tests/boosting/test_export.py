from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

import boosting
from boosting.objectives.registry import OBJECTIVES
from tests.boosting.sample_models import coded_schema, linear_model, mixed_frame, numeric_schema


@pytest.fixture
def exported(tmp_path):
    def export(model, **options):
        model.export_xgboost(tmp_path / "model.json", **options)
        return xgboost.Booster({"nthread": 1}, model_file=tmp_path / "model.json")

    return export


def assert_same(booster, model, X):
    expected = model.predict(X)
    np.testing.assert_allclose(booster.inplace_predict(X), expected, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective(objective, exported):
    X, y = mixed_frame()
    y = y > 1 if "logistic" in objective else np.digitize(y, [0, 2]) + ("gamma" in objective)
    trained_as = "reg:squarederror" if "rank" in objective else objective  # No queries needed.
    model = boosting.train({"objective": trained_as}, X, y, num_round=5)
    model = replace(model, params=replace(model.params, objective=objective))
    booster, fresh = exported(model), mixed_frame(seed=1)[0]
    assert booster.feature_names == list(X.columns)
    assert booster.num_boosted_rounds() == 5
    assert_same(booster, model, fresh)
    margins = model.predict(fresh, output_margin=True)
    rows = xgboost.DMatrix(fresh, enable_categorical=True)
    np.testing.assert_allclose(booster.predict(rows, output_margin=True), margins, atol=1e-5)
    rows = xgboost.DMatrix(fresh, enable_categorical=True, base_margin=margins)
    again = model.predict(fresh, output_margin=True, base_margin=margins)
    np.testing.assert_allclose(booster.predict(rows, output_margin=True), again, atol=1e-5)


@pytest.mark.parametrize(
    "params", [{"booster": "dart", "rate_drop": 0.5}, {"num_round": 0}, {"gamma": 1e9}]
)
def test_dart_and_trivial_models(params, exported):
    X, y = mixed_frame()
    model = boosting.train({"num_round": 8} | params, X, y)
    assert_same(exported(model), model, X)


def test_values_beside_each_threshold_fall_alike(exported):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 1)) * 10.0 ** random.integers(-44, 30, (400, 1))
    model = boosting.train({"max_depth": 12}, X, random.normal(size=400), num_round=10)
    cuts = np.unique(model.body.nodes["threshold"])
    near = np.concatenate([cuts, np.nextafter(cuts, -np.inf), np.nextafter(cuts, np.inf)])
    assert_same(exported(model), model, near[:, None])


def test_infinite_thresholds(exported):
    X = np.tile([[-np.inf, 1], [0, np.nan], [1, 1], [np.inf, 1]], (10, 1))
    X = np.vstack([X, [[0, 1]] * 10])
    model = boosting.train({}, X, np.append(np.tile([1.0, 20, 3, 9], 10), [0] * 10), num_round=9)
    assert {-np.inf, np.inf} <= set(model.body.nodes["threshold"])
    assert_same(exported(model), model, np.vstack([X, [[3e38, -np.inf], [np.nan, np.inf]]]))


def test_categories_match_by_value(exported):
    X, y = mixed_frame()
    model = boosting.train({}, X, y, num_round=5)
    other = X[X.city.isin(["d", "aa", "b"]) & (X.shop != 7)].assign(
        city=lambda rows: rows.city.cat.set_categories(["d", "b", "aa"]),
        shop=lambda rows: rows.shop.cat.set_categories([2**40, -5]),
    )
    assert_same(exported(model), model, other)


def test_unseen_levels_agree_once_they_are_made_missing(exported):
    X, y = mixed_frame()
    model = boosting.train({}, X, y, num_round=5)
    X["city"] = X.city.cat.rename_categories({"b": "new"})
    expected = model.predict(X)
    for column, levels in model.schema.levels.items():
        name = model.schema.labels[column]
        X[name] = X[name].astype("category").cat.set_categories(levels)
    np.testing.assert_allclose(exported(model).inplace_predict(X), expected, atol=1e-5)


def test_thousands_of_levels(exported):
    codes = np.random.default_rng(0).integers(3000, size=9000)
    X = pd.DataFrame({"id": pd.Categorical(codes.astype(str)), "x": codes % 2 * 1.0})
    model = boosting.train({}, X, np.sin(codes), num_round=3)
    assert_same(exported(model), model, X)


def test_sparse_zeros(exported):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 4)) * (random.random((300, 4)) < 0.4)
    model = boosting.train({}, sparse.csr_matrix(X), X.sum(1), num_round=8)
    assert_same(exported(model), model, X)
    assert_same(exported(model, sparse=True), model, X)
    assert_same(exported(model, sparse=True), model, sparse.csr_matrix(X))
    with pytest.raises(ValueError, match="sparse matrix cannot hold"):
        exported(boosting.train({}, *mixed_frame(), num_round=1), sparse=True)


@pytest.mark.parametrize(
    ("objective", "outputs"),
    [("reg:squarederror", 1), ("binary:logistic", 1), ("multi:softprob", 3)],
)
def test_linear(objective, outputs, exported):
    model = linear_model(numeric_schema(4), objective, outputs)
    X = np.random.default_rng(0).normal(size=(50, 4))
    X[X > 1] = np.nan
    margins = np.nan_to_num(X) @ model.body.weights + model.body.bias + model.start
    found = exported(model).predict(xgboost.DMatrix(X))
    np.testing.assert_allclose(found, model.objective.transform(margins.T), atol=1e-5)


def test_linear_refusals(exported):
    with pytest.raises(ValueError, match=r"gblinear cannot hold categorical .* 'f0'"):
        exported(linear_model(coded_schema(2)))
    model = linear_model(numeric_schema(1))
    epoch = model.body._replace(bias=-1.7e9 * model.body.weights[0], means=np.array([1.7e9]))
    for wrong in replace(model, start=np.array([1e9])), replace(model, body=epoch):
        with pytest.raises(ValueError, match="offset"):
            exported(wrong)


STEP = np.repeat([0, 1], 10)


@pytest.mark.parametrize(
    ("column", "y", "params", "cause"),
    [
        (STEP + 20180131, STEP, {}, "'x' is split at 20180131.5"),
        (pd.to_datetime(STEP + 1_700_000_000, unit="s"), STEP, {}, "'x' is split at 17"),
        (1e300 * (STEP + 1), STEP, {}, "'x' is split at"),
        (STEP, STEP + 1e9, {}, "offset of 1e"),
        (STEP, STEP + 1e9, {"base_score": 0, "reg_lambda": 0, "eta": 1}, "offset"),
        (STEP, STEP, {"eta": 1e39, "num_round": 1}, "beyond float32"),
        (STEP, STEP, {"objective": "binary:logistic", "base_score": 1 - 1e-9}, "starting margin"),
        (STEP, STEP, {"objective": "binary:logistic", "base_score": 1e-9}, "starting margin"),
        (pd.Categorical(STEP + 0.5), STEP, {}, "levels of column 'x'"),
        (pd.Categorical(STEP == 1), STEP, {}, "levels of column 'x'"),
        (pd.Categorical([None] * 20, ["a"]), STEP, {}, "'x' has no levels"),
        (np.array(["é", "e"])[STEP], STEP, {}, "levels of column 'x'"),
    ],
)
def test_refuses_what_would_change_predictions(column, y, params, cause, tmp_path):
    model = boosting.train({"num_round": 3} | params, pd.DataFrame({"x": column}), y)
    with pytest.raises(ValueError, match=cause):
        model.export_xgboost(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_dates_far_apart_are_exported_as_seconds(exported):
    seconds = STEP * 86400 + 1_700_000_000
    X = pd.DataFrame({"x": pd.to_datetime(seconds, unit="s")})
    model = boosting.train({}, X, STEP + 2000, num_round=9)
    found = exported(model).inplace_predict(pd.DataFrame({"x": seconds}))
    np.testing.assert_allclose(found, model.predict(X), atol=1e-3)


def test_odd_column_names(exported):
    X = pd.DataFrame({'a[0] < "é"\\\n': STEP})
    model = boosting.train({}, X, STEP, num_round=1)
    assert_same(exported(model), model, X)
    with pytest.raises(ValueError, match="control character"):
        exported(boosting.train({}, pd.DataFrame({"a\b": STEP}), STEP, num_round=1))
