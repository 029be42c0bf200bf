"""The histogram grower against the naive reference, and its independence of threads and layout."""

import numpy as np
import pytest
from scipy import sparse

import boosting
from boosting.trees.forest import LEAF
from tests.boosting.reference import NaiveTree
from tests.boosting.tables import few_valued, labels_for, mixed, same_trees

SETTINGS = [
    {},
    {"max_depth": 50, "min_child_weight": 8},
    {"lambda": 7.5, "alpha": 3, "gamma": 2},
    {"max_delta_step": 0.4, "max_depth": 2},
    {"grow_policy": "lossguide", "max_leaves": 11, "max_depth": 0},
    {"max_leaves": 6},
    {"grow_policy": "prune", "gamma": 9, "min_child_weight": 10},
    {"monotone_constraints": (1, -1, 1), "max_depth": 3},
    {"extra_trees": True, "seed": 5, "max_depth": 7},
    {"extra_trees": True, "alpha": 3, "grow_policy": "lossguide", "max_leaves": 9},
    {"min_child_samples": 30, "cat_smooth": 8, "path_smooth": 25},
    {"path_smooth": 90, "monotone_constraints": (1, -1, 1), "max_depth": 3},
]


def assert_matches_reference(params, X, y, weight):
    model = boosting.train(params, X, y, weight=weight, num_round=1, base_score=0)
    table, directions = model.schema.encode(X), np.zeros(X.shape[1])
    given = model.params.monotone_constraints
    directions[: len(given)] = given
    table = table.toarray() if sparse.issparse(table) else table
    levels = {column: len(values) for column, values in model.schema.levels.items()}
    naive = NaiveTree(table, -y * weight, weight, model.params, levels, directions)
    assert (model.body.nodes["feature"] == LEAF).sum() == len(naive.leaves()) > 2
    np.testing.assert_allclose(model.predict(X), naive.outputs(), atol=1e-5)
    assert model.body.nodes["gain"][0] == pytest.approx(naive.root.gain, rel=1e-5)
    assert model.body.nodes["cover"][0] == pytest.approx(weight.sum(), rel=1e-5)


@pytest.mark.parametrize("params", SETTINGS, ids=str)
@pytest.mark.parametrize("shape", ["dense", "mostly zeros", "sparse", "categories"])
def test_a_tree_equals_the_naive_one(shape, params):
    seed = len(str(params)) + len(shape)
    if shape == "categories":
        X, y = mixed(seed, 400, (3, 12, 40))
    elif shape == "dense":
        X, y = few_valued(seed, 400, 35)
    else:
        X, y = few_valued(seed, 400, 12, missing=0.01, zeros=[0.7] * 8 + [0.985] * 3 + [0.2])
        X = sparse.csr_array(X) if shape == "sparse" else X
    weight = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    assert_matches_reference({"max_depth": 4, "min_child_weight": 3} | params, X, y, weight)


def test_only_the_ends_of_many_levels_are_listed():
    X, y = mixed(0, 3000, (400,))
    assert_matches_reference({"max_depth": 2, "max_cat_threshold": 20}, X, y, np.ones(len(y)))


def test_random_thresholds_in_nodes_of_few_rows_and_many_bins():
    random = np.random.default_rng(0)
    X, weight = random.integers(200, size=(500, 3)).astype(float), random.uniform(0.5, 2, 500)
    y = np.sin(X[:, 0] / 20) + X[:, 1] / 200 + random.normal(size=500)
    assert_matches_reference({"extra_trees": True, "min_child_weight": 4}, X, y, weight)


def test_columns_of_more_than_256_bins():
    random = np.random.default_rng(0)
    X = random.integers(700, size=(2000, 2)).astype(float)
    y = np.sin(X[:, 0] / 40) + X[:, 1] / 700 + random.normal(size=2000) / 9
    X[::17, 0] = np.nan
    assert_matches_reference({"max_depth": 3, "max_bin": 1024}, X, y, np.ones(len(y)))


@pytest.mark.parametrize(
    "params",
    [
        {
            "objective": "binary:logistic",
            "max_depth": 12,
            "subsample": 0.8,
            "colsample_bynode": 0.7,
        },
        {"objective": "multi:softprob", "colsample_bytree": 0.6, "colsample_bylevel": 0.6},
        {"objective": "reg:quantileerror", "grow_policy": "lossguide", "max_leaves": 40},
        {"objective": "reg:squarederror", "booster": "dart", "rate_drop": 0.5},
        {"objective": "count:poisson", "tree_method": "approx"},
        {"objective": "reg:tweedie", "extra_trees": True, "path_smooth": 9, "cat_smooth": 9},
        {"objective": "reg:gamma", "grow_policy": "symmetric", "colsample_bylevel": 0.7},
        {"objective": "multi:softmax", "multi_strategy": "multi_output_tree", "subsample": 0.8},
    ],
    ids=lambda params: params["objective"],
)
def test_any_number_of_threads_gives_the_same_bits(many_cores, params):
    frame, signal = mixed(1, 30_000)
    frame["real"] = np.random.default_rng(1).normal(size=len(frame)) + signal
    y = labels_for(params["objective"], signal)
    one, *others = (boosting.train(params, frame, y, num_round=4, nthread=n) for n in (1, 2, 3, 7))
    for other in others:
        assert same_trees(one, other)
        assert np.array_equal(one.predict(frame), other.predict(frame))


def test_many_classes_and_wide_tables_on_any_number_of_threads(many_cores):
    X, signal = few_valued(2, 1500, 300, zeros=np.linspace(0, 0.99, 300))
    y = signal.argsort().argsort() * 7 // len(signal)
    params = {"objective": "multi:softprob", "num_round": 2, "colsample_bytree": 0.8}
    one, *others = (boosting.train(params, X, y, nthread=n) for n in (1, 2, 5))
    assert all(same_trees(one, other) for other in others)


def test_the_seed_changes_samples():
    X, y = few_valued(3)
    for sampling in "subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode":
        first, again, other = (
            boosting.train({sampling: 0.5}, X, y, num_round=5, seed=s) for s in (1, 1, 2)
        )
        assert same_trees(first, again)
        assert not same_trees(first, other)


def test_samples_have_the_stated_size():
    X, y = few_valued(4, 20_000, 20)
    model = boosting.train(
        {"subsample": 0.3, "colsample_bytree": 0.2, "colsample_bylevel": 0.5}, X, y, num_round=30
    )
    used = set()
    for number in range(30):
        nodes = model.body.slice(number, number + 1).nodes
        features = set(nodes["feature"]) - {LEAF}
        assert nodes["cover"][0] == pytest.approx(6000, rel=0.05)
        assert len(features) <= 4
        level = [0]
        while level:
            assert len(set(nodes["feature"][level]) - {LEAF}) <= 2
            level = [nodes["left"][n] + side for n in level if nodes["left"][n] for side in (0, 1)]
        used |= features
    assert len(used) > 15


def test_a_deep_tree_gives_every_row_a_leaf():
    random = np.random.default_rng(5)
    X, y = random.normal(size=(5000, 4)), random.permutation(5000)
    model = boosting.train({"max_depth": 0, "lambda": 0, "eta": 1, "num_round": 1}, X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=0.01)


def test_growing_then_pruning_solves_xor():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (25, 1))
    y = X[:, 0] ^ X[:, 1]
    assert np.ptp(boosting.train({}, X, y).predict(X)) == 0
    np.testing.assert_allclose(
        boosting.train({"grow_policy": "prune"}, X, y).predict(X), y, atol=1e-3
    )


@pytest.mark.parametrize(
    ("objective", "more"),
    [
        *((name, {}) for name in ("reg:squarederror", "reg:absoluteerror", "binary:logistic")),
        ("reg:squarederror", {"grow_policy": "symmetric", "path_smooth": 50}),
        ("binary:logistic", {"extra_trees": True}),
    ],
)
def test_monotone_constraints_hold_everywhere(objective, more):
    frame, signal = mixed(6, 2000, (5,))
    params = {"objective": objective, "monotone_constraints": {"a": 1, "c": -1}, "num_round": 30}
    model = boosting.train(params | more, frame, labels_for(objective, signal))
    for column, sign in params["monotone_constraints"].items():
        steps = np.diff([model.predict(frame.assign(**{column: v})) for v in range(-4, 10)], axis=0)
        assert (sign * steps).min() >= 0 < (sign * steps).max()
