import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

import boosting
from boosting import threads
from boosting.data.dataset import Features
from boosting.growers.exact.grower import ExactGrower
from boosting.growers.gradients import as_floats
from boosting.jit.team import assemble
from boosting.params import Params
from boosting.table.encoding import read_table
from boosting.trees.forest import LEAF

EXACT = {"tree_method": "exact", "num_round": 4, "base_score": 0.5}


def mixed_table(seed, rows=400):
    """Continuous, few-valued, mostly zero, mostly missing and constant columns."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 7)).astype(np.float32)
    X[:, 1] = random.integers(-2, 3, rows)
    X[random.random(rows) < 0.7, 2] = 0
    X[:, 5] = 3
    y = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3] + random.normal(size=rows)
    for column, share in (1, 0.1), (3, 0.6), (4, 0.2), (6, 1):
        X[random.random(rows) < share, column] = np.nan
    return X, y + np.isnan(X[:, 4])


def backend_of(X, training=None, **params):
    features = Features(*read_table(X), Params.parse({"tree_method": "exact"}, **params))
    return ExactGrower([features], np.ones(len(X), bool) if training is None else training)


def packed(gradient, hessian):
    pairs = np.zeros((1, len(gradient)), np.int64)
    as_floats(pairs)[0] = np.column_stack([gradient, hessian])
    return pairs


def candidates(values, hessian, max_bin):
    """The values that may be the first on the right."""
    present = ~np.isnan(values)
    distinct, places = np.unique(values[present], return_inverse=True)
    if len(distinct) <= max_bin:
        return distinct
    mass = np.bincount(places, hessian[present])
    bins = np.floor((mass.cumsum() - mass / 2) / mass.sum() * max_bin)
    return distinct[np.diff(bins, prepend=-1) > 0]


def naive_values(X, g, h, depth, max_bin):
    """Each row's leaf value, by trying every split, with lambda and min_child_weight of 1."""
    best, chosen = g.sum() ** 2 / (h.sum() + 1) + 1e-6, None
    for values in X.T if depth else ():
        for first in candidates(values, h, max_bin):
            for left in values < first, ~(values >= first):
                score = sum(g[side].sum() ** 2 / (h[side].sum() + 1) for side in (left, ~left))
                if score > best and min(h[left].sum(), h[~left].sum()) >= 1:
                    best, chosen = score, left
    result = np.full(len(g), -g.sum() / (h.sum() + 1))
    for side in () if chosen is None else (chosen, ~chosen):
        result[side] = naive_values(X[side], g[side], h[side], depth - 1, max_bin)
    return result


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("method", "max_bin"), [("exact", 999), ("local", 4), ("local", 11)])
def test_a_tree_equals_the_naive_one(seed, method, max_bin):
    X, y = mixed_table(seed, 160)
    X[:5, 0], X[5:9, 0] = np.inf, -np.inf
    random = np.random.default_rng(seed)
    training = random.random(len(y)) < 0.9
    used = training & (random.random(len(y)) < 0.9)
    pairs = packed(np.where(used, y, 0), used * random.uniform(0.2, 2, len(y)))
    g, h = as_floats(pairs)[0, used].T.astype(np.float64)
    bins = {} if method == "exact" else {"max_bin": max_bin}
    backend = backend_of(X, training, tree_method=method, max_depth=4, eta=1, **bins)
    margins = np.zeros((1, len(y)))
    with assemble(1) as team:
        backend.add(team, backend.grow(team, pairs, 0), 0, margins)
    np.testing.assert_allclose(margins[0, used], naive_values(X[used], g, h, 4, max_bin))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"reg_alpha": 2, "reg_lambda": 5, "min_child_weight": 7},
        {"objective": "binary:logistic"},
        {"objective": "multi:softprob", "num_class": 3, "max_depth": 2},
    ],
)
def test_matches_xgboost(params):
    X, y = mixed_table(0, 1500)
    if "objective" in params:
        y = np.digitize(y, [0, 1][: params.get("num_class", 2) - 1])
    data = xgboost.DMatrix(X, y, weight=(weight := np.random.default_rng(0).uniform(1, 2, len(y))))
    theirs = xgboost.train({"tree_method": "exact", "base_score": 0.5, **params}, data, 4)
    ours = boosting.train(EXACT | params, X, y, weight=weight)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(data), atol=1e-5)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 0, "min_child_weight": 20},
        {"max_leaves": 11},
        {"grow_policy": "lossguide", "max_leaves": 14, "max_depth": 0},
        {"grow_policy": "prune", "gamma": 15, "max_depth": 4},
        {"gamma": 10, "reg_alpha": 1},
        {"max_delta_step": 1.5, "max_depth": 2},
        {"monotone_constraints": (1, 0, -1)},
        {"colsample_bytree": 0.7},
        {"colsample_bytree": 0.9, "colsample_bylevel": 0.7, "colsample_bynode": 0.6},
        {"max_cat_threshold": 3, "max_cat_to_onehot": 7},
        {"booster": "dart", "rate_drop": 0.5},
    ],
)
def test_matches_the_histogram_trees_on_few_values(params):
    X, y = mixed_table(1, 1500)
    random = np.random.default_rng(1)
    frame = pd.DataFrame(np.round(X * 2))
    for count in 3, 6, 40:
        codes = random.integers(-1, count, len(y))
        frame[f"levels{count}"] = pd.Categorical.from_codes(codes, range(count))
        y = y + random.normal(size=count)[codes]
    params = EXACT | {"min_child_weight": 5} | params
    # `hist` may mirror a split of missing from present numbers, which changes the nodes' paths.
    filled = frame.fillna(dict.fromkeys(range(X.shape[1]), -9))
    for table in [filled] if "colsample_bynode" in params else [frame, filled]:
        exact = boosting.train(params, table, y)
        hist = boosting.train(params, table, y, tree_method="hist")
        np.testing.assert_allclose(exact.predict(table), hist.predict(table), atol=1e-4)
    for field in "feature", "left", "missing_left", "level_count":
        np.testing.assert_array_equal(exact.body.nodes[field], hist.body.nodes[field])
    np.testing.assert_array_equal(exact.body.levels, hist.body.levels)
    np.testing.assert_allclose(exact.body.nodes["gain"], hist.body.nodes["gain"], atol=1e-2)


@pytest.mark.parametrize("method", ["exact", "local"])
def test_neither_threads_nor_sparsity_change_the_model(method, monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)
    X, y = mixed_table(2, 6000)
    X = np.hstack([X, *(mixed_table(seed, 6000)[0] for seed in range(15))])
    stored = sparse.csr_array(X)
    stored.data[::50] = 0
    params = EXACT | {"tree_method": method, "subsample": 0.8, "colsample_bynode": 0.5}
    first, *others = (
        boosting.train(params, table, y, nthread=count).body.nodes
        for table, count in ((stored.toarray(), 1), (stored.toarray(), 3), (stored, 2))
    )
    assert len(first) > 200
    for other in others:
        assert other.tobytes() == first.tobytes()


def test_missing_against_present_sends_every_number_right():
    X = np.array([[np.nan], [np.nan], [1], [2]])
    model = boosting.train(EXACT, X, [1, 1, 0, 0], num_round=1)
    root = model.body.nodes[0]
    assert (root["threshold"], root["missing_left"]) == (-np.inf, True)
    assert np.ptp(model.predict([[-np.inf], [1], [1e300], [np.inf]])) == 0


def test_close_large_numbers_are_told_apart():
    X, y = 1.7e9 + np.arange(8.0)[:, None], np.arange(8) % 2
    model = boosting.train(EXACT, X, y, eta=1, reg_lambda=0, max_depth=0, num_round=1)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-12)


@pytest.mark.parametrize("X", [np.ones((5, 2)), np.full((5, 1), np.nan), sparse.csr_array((5, 3))])
def test_a_table_without_variation_gives_leaves(X):
    assert (boosting.train(EXACT, X, np.arange(5)).body.nodes["feature"] == LEAF).all()


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_gradients_must_be_finite(value):
    with assemble(1) as team, pytest.raises(ValueError, match="overflowed"):
        backend_of(np.eye(2)).grow(team, packed([1, value], [1, 1]), 0)


def test_a_dismissed_team_stops_growing():
    X, y = mixed_table(0)
    backend, pairs = backend_of(X), packed(y, np.ones(len(y)))
    with assemble(1) as team:
        assert len(backend.grow(team, pairs, 0).nodes) > 1
    assert len(backend.grow(team, pairs, 0).nodes) == 1


def test_held_out_rows_do_not_shape_the_trees():
    X, y = mixed_table(3)
    rows = np.arange(len(y))
    folds = [(rows[rows % 2 != fold], rows[rows % 2 == fold]) for fold in range(2)]
    oof = boosting.cv(EXACT, X, y, folds).oof
    for train, valid in folds:
        expected = boosting.train(EXACT, X[train], y[train]).predict(X[valid])
        np.testing.assert_allclose(oof[valid], expected)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_constraint_holds_among_missing_values(direction):
    X, y = mixed_table(4)
    model = boosting.train(EXACT, X, y, num_round=20, monotone_constraints={"f3": direction})
    curves = []
    for value in -np.inf, *np.linspace(-3, 3, 25), np.inf:
        X[:, 3] = value
        curves.append(model.predict(X))
    assert (direction * np.diff(curves, axis=0)).min() >= -1e-12
