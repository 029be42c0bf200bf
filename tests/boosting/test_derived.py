"""Columns that the engine derives for itself, and the pooling of rare categories."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import boosting
from boosting import storage
from boosting.backends.factory import check_backend
from boosting.data.dataset import Features
from boosting.params import Params
from boosting.table.derived import Derived
from boosting.table.encoding import read_table
from boosting.table.labels import read_labels
from boosting.training.derivation import derive

EACH = [
    {"target_statistics": True},
    {"target_crosses": 3},
    {"arithmetic_columns": 4},
    {"linear_scores": True},
]
ALL = {name: value for each in EACH for name, value in each.items()} | {"num_round": 10}


def shops(rows=600, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(1, 3, (rows, 4)), columns=list("abcd"))
    shop, day = random.integers(30, size=rows), random.integers(6, size=rows)
    y = X.a / X.b + np.sin(shop) + 0.1 * random.normal(size=rows)
    X["shop"], X["day"] = shop.astype(str), day.astype(str)
    X.loc[::17, "c"], X.loc[::19, "shop"], X.loc[::23, "d"] = np.nan, None, np.inf
    return X, y.to_numpy()


def derived_table(X, y, params, **rows):
    params = Params.parse(params)
    features, labels = Features(*read_table(X), params), read_labels(len(y), y, **rows)
    return derive(features, labels, np.ones(len(y), bool), 1, params).table[:, X.shape[1] :]


def test_a_statistic_is_the_smoothed_mean_and_the_count():
    X, y = shops()
    weight = np.random.default_rng(1).uniform(0.1, 5, len(y))
    model = boosting.train({"target_statistics": True, "num_round": 1}, X, y, weight=weight)
    new = X[:50].assign(shop=[*X.shop[:49], "unseen"])
    found = model.derived.extend(model.schema.encode(new))[:, X.shape[1] :]
    weight /= weight.mean()
    rows = pd.DataFrame({"w": weight, "d": weight * (y - np.average(y, weights=weight)), "n": 1})
    sums = rows.groupby(X.shop.fillna("unseen")).sum().loc[new.shop.fillna("unseen")]
    np.testing.assert_allclose(found, np.c_[sums.d / (sums.w + 2), sums.n], rtol=1e-5)


def test_a_linear_score_is_a_ridge_regression():
    from sklearn.linear_model import Ridge

    X = np.random.default_rng(0).uniform(size=(300, 5)) * [1, 10, 100, 1, 1]
    y, Z = X @ [1, 0.2, 0, -3, 0] + 7, (X - X.mean(axis=0)) / X.std(axis=0)
    model = boosting.train({"linear_scores": True, "num_round": 1}, X, y)
    np.testing.assert_allclose(
        model.derived.extend(X)[:, -1], Z @ Ridge().fit(Z, y).coef_, atol=1e-5
    )


@pytest.mark.parametrize("params", [EACH[0], EACH[3]], ids=str)
@pytest.mark.parametrize("is_grouped", [False, True])
def test_no_row_sees_its_own_label_or_its_groups(params, is_grouped):
    X, y = shops()
    X = X[["a", "b", "shop"]] if "target_statistics" in params else X[["a", "b"]]
    rows = {"qid": np.arange(len(y)) // 7} if is_grouped else {}
    own = np.arange(len(y)) < (7 if is_grouped else 1)
    before, after = (derived_table(X, each, params, **rows) for each in (y, y + 0.5 * own))
    np.testing.assert_array_equal(before[own], after[own])
    assert (before[~own] != after[~own]).any()


def test_a_fold_derives_from_its_training_labels_only():
    X, y = shops()
    fold = [(np.arange(400), np.arange(400, 600))]
    changed = np.r_[y[:400], -y[400:]]
    first, second = (boosting.cv(ALL, X, each, fold) for each in (y, changed))
    np.testing.assert_array_equal(first.oof, second.oof)
    np.testing.assert_array_equal(first.oof[400:], first.models[0].predict(X[400:]))
    np.testing.assert_array_equal(first.oof[400:], first.predict(X[400:]))


def test_each_kind_finds_what_shallow_trees_cannot():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(1, 3, (2000, 6))).add_prefix("x")
    a, b = random.integers(10, size=(2, len(X)))
    X["a"], X["b"] = a.astype(str), b.astype(str)
    signals = [
        np.sin(a * 7),
        np.sin(a * 7) / 2 + (a + b) % 2,
        np.sin(6 * X.x0 / X.x1),
        X.x0 - X.x1 + X.x2,
    ]
    base = {"num_round": 20, "max_depth": 3, "max_cat_to_onehot": 100}
    signals[0], signals[3] = signals[0] ** 3, 1.0 * (signals[3] > 2)
    for params, y, depth in zip(EACH, signals, [1, 3, 3, 3], strict=True):
        plain, richer = (
            np.std(boosting.cv(base | each, X, y, 3, max_depth=depth, num_round=8).oof - y)
            for each in ({}, params)
        )
        assert richer < 0.75 * plain, params


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softprob"])
def test_a_model_explains_stores_and_repeats_itself(objective, tmp_path):
    X, y = shops()
    y = {"reg": y, "bin": y > 1, "mul": np.digitize(y, [0.5, 1.5])}[objective[:3]]
    params = ALL | {"objective": objective, "min_category_count": 2}
    model = boosting.train(params, X, y, nthread=1)
    new = shops(50, 1)[0]
    margins = model.predict(new, output_margin=True)
    parts = model.contributions(new)
    assert parts.shape[-1] == X.shape[1] + 1
    np.testing.assert_allclose(parts.sum(axis=-1), margins, atol=1e-9)
    assert list(gains := model.importance("total_gain")) == list(X)
    assert sum(gains.values()) == pytest.approx(model.body.nodes["gain"].sum())
    assert "derived" in model.dump()
    model.save(tmp_path / "model")
    for copy in boosting.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(new, output_margin=True), margins)
    assert storage.dumps(boosting.train(params, X, y, nthread=2)) == storage.dumps(model)


def test_only_its_sources_are_credited_with_a_column():
    X, _ = shops()
    model = boosting.train({"arithmetic_columns": 1, "max_depth": 3, "num_round": 3}, X, X.a / X.b)
    assert "a / b" in model.dump() or "b / a" in model.dump()
    sizes = np.abs(model.contributions(X)[:, :-1]).mean(axis=0)
    assert sizes[0] == pytest.approx(sizes[1]) and sizes[0] > 0 == sizes[2:].max()


def test_an_eval_set_is_scored_as_it_is_predicted():
    (X, y), (new, truth) = shops(), shops(100, 1)
    model = boosting.train(ALL, X, y, eval_set=[(new, truth)])
    assert model.best_score == pytest.approx(np.sqrt(np.mean((model.predict(new) - truth) ** 2)))


def test_a_sparse_table_derives_what_a_dense_one_does():
    X = sparse.random_array((300, 8), density=0.5, rng=0).tocsr()
    y = X @ np.arange(8.0)
    first, second = (boosting.train(ALL, each, y).predict(each) for each in (X, X.toarray()))
    np.testing.assert_allclose(first, second, atol=1e-9)


def test_a_monotone_column_is_no_source():
    X, y = shops()
    model = boosting.train(ALL, X, y, monotone_constraints={"a": 1})
    assert model.derived.formulas
    assert not any(0 in each.sources for each in model.derived.formulas)


def test_a_table_that_offers_nothing_gives_a_plain_model():
    X, y = np.ones((20, 1)), np.arange(20.0)
    params = {"target_statistics": True, "arithmetic_columns": 3, "linear_scores": True}
    assert not boosting.train(params, X, y).derived.formulas


def test_what_cannot_derive_columns_refuses_by_name(tmp_path):
    X, y = shops()
    model = boosting.train(EACH[0], X, y, num_round=1)
    with pytest.raises(ValueError, match="target_statistics"):
        model.export_xgboost(tmp_path / "model.json")
    with pytest.raises(ValueError, match="continued with target_statistics"):
        boosting.train({}, X, y, init_model=model)
    with pytest.raises(ValueError, match="min_category_count"):
        boosting.train({"min_category_count": 1}, X, y).export_xgboost(tmp_path / "model.json")
    for params in [*EACH, {"min_category_count": 2}]:
        with pytest.raises(ValueError, match=next(iter(params))):
            check_backend(Params.parse(params), is_distributed=True)


def test_a_file_with_a_damaged_formula_is_refused():
    model = boosting.train(ALL, *shops())
    first, *others = model.derived.formulas
    for change in {"sources": np.array([99])}, {"values": first.values[:, 1:]}:
        damaged = replace(model, derived=Derived((first._replace(**change), *others)))
        with pytest.raises(ValueError, match="damaged"):
            storage.loads(storage.dumps(damaged, None, False))


def test_rare_categories_teach_what_an_unseen_one_means():
    notes = [None] * 40 + ["fine"] * 40 + [f"note {n}" for n in range(40)]
    X, y = pd.DataFrame({"note": notes}), np.repeat([1.0, 2.0, 3.0], 40)
    new = pd.DataFrame({"note": [None, "fine", "new"]})
    params = {"min_category_count": 2}
    assert boosting.train(params, X, y).schema.levels == {0: ["fine", None]}
    for model in boosting.train(params, X, y), boosting.cv(params, X, y, 3):
        np.testing.assert_allclose(model.predict(new), [1, 2, 3], atol=1e-3)
    assert boosting.train({}, X, y).predict(new)[2] == pytest.approx(1, abs=0.01)


def test_a_refit_keeps_the_derived_columns():
    X, y = shops()
    plain, refitted = (boosting.cv(ALL, X, y, 3, refit=each) for each in (False, True))
    np.testing.assert_array_equal(plain.oof, refitted.oof)
    assert np.std(refitted.predict(X) - y) < np.std(plain.predict(X) - y)
    model = boosting.train(EACH[2], X, y, num_round=10)
    np.testing.assert_allclose(boosting.refit(model, X, y).predict(X), model.predict(X), atol=1e-4)
    with pytest.raises(ValueError, match="own label"):
        boosting.refit(plain.models[0], X, y)
