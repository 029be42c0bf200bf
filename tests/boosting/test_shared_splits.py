"""Symmetric trees and vector leaves, against the naive reference."""

import numpy as np
import pytest
from scipy import sparse

import boosting
from boosting.trees.forest import LEAF
from tests.boosting.reference import GuidedTree, share_splits
from tests.boosting.tables import few_valued, labels_for, mixed, same_trees, skewed

SYMMETRIC, VECTOR = {"grow_policy": "symmetric"}, {"multi_strategy": "multi_output_tree"}
MULTICLASS = {"objective": "multi:softprob"}
SETTINGS = [
    {},
    {"lambda": 7.5, "alpha": 2, "gamma": 1.5},
    {"min_child_weight": 25, "path_smooth": 20},
    {"monotone_constraints": (1, -1, 1), "max_delta_step": 0.9, "max_depth": 3},
]


def assert_matches_reference(params, X, g, h):
    """`g` and `h` are shaped (row, output)."""
    outputs = g.shape[1]
    given = {"num_class": outputs} if outputs > 1 else {}
    given["objective"] = lambda y, margin: (g, h)
    model = boosting.train(params | given, X, np.arange(len(g)) % outputs, num_round=1)
    table, directions = model.schema.encode(X), np.zeros(X.shape[1])
    table = table.toarray() if sparse.issparse(table) else table
    directions[: len(model.params.monotone_constraints)] = model.params.monotone_constraints
    levels = {column: len(values) for column, values in model.schema.levels.items()}
    trees = [
        GuidedTree(table, *each, model.params, levels, directions)
        for each in zip(g.T, h.T, strict=True)
    ]
    for together in [trees] if "multi_strategy" in params else zip(trees):
        share_splits([(tree, tree.root) for tree in together])
    leaves = sum(len(tree.leaves()) for tree in trees)
    assert (model.body.nodes["feature"] == LEAF).sum() == leaves > 2 * outputs
    margins = model.predict(X, output_margin=True).reshape(g.shape)
    np.testing.assert_allclose(margins.T, [tree.outputs() for tree in trees], 1e-5, 1e-5)


@pytest.mark.parametrize("params", SETTINGS, ids=str)
@pytest.mark.parametrize("sharing", [SYMMETRIC, VECTOR, SYMMETRIC | VECTOR], ids=str)
@pytest.mark.parametrize("shape", ["dense", "sparse", "categories"])
def test_trees_equal_the_naive_ones(shape, sharing, params):
    seed = len(str(params | sharing)) + len(shape)
    if shape == "categories":
        X, y = mixed(seed, 400, (3, 12, 40))
    else:
        X, y = few_valued(seed, 400, 10, zeros=[0.7] * 7 + [0.9] * 3 if shape == "sparse" else 0)
        X = sparse.csr_array(X) if shape == "sparse" else X
    g = np.column_stack([y, np.sin(y) * 3, abs(y) - 1])[:, : 1 if sharing is SYMMETRIC else 3]
    h = np.random.default_rng(seed).uniform(0.5, 2, g.shape) * [1, 4, 0.3][: g.shape[1]]
    assert_matches_reference({"max_depth": 4, "min_child_weight": 3} | sharing | params, X, g, h)


def test_restraints_in_rows_hold_in_each_node():
    X, y = mixed(5, 600, (12, 40))
    params = SYMMETRIC | {"max_depth": 4, "min_child_samples": 20, "cat_smooth": 25}
    assert_matches_reference(params, X, y[:, None], np.full((600, 1), 0.25))


def test_gradients_too_uneven_for_narrow_sums():
    _, X, y, weight = skewed("light rows", 2000)
    params = SYMMETRIC | {"max_depth": 3, "gamma": 1e-3}
    assert_matches_reference(params, X, -(y * weight)[:, None], weight[:, None])


def splits_by_level(tree):
    nodes, level = tree.nodes, [0]
    while level := [n for n in level if nodes["left"][n]]:
        yield {(nodes["feature"][n], nodes["threshold"][n]) for n in level}
        level = [nodes["left"][n] + side for n in level for side in (0, 1)]


@pytest.mark.parametrize("more", [{}, {"extra_trees": True}, {"tree_method": "approx"}], ids=str)
def test_a_symmetric_tree_makes_one_test_for_each_level(more):
    X, signal = few_valued(0, 3000, 12)
    params = SYMMETRIC | MULTICLASS | {"max_depth": 5, "subsample": 0.7, "colsample_bynode": 0.5}
    model = boosting.train(params | more, X, labels_for("multi", signal), num_round=4)
    assert len(model.body.nodes) > 40 * 12
    for number in range(12):
        assert len(set().union(*splits_by_level(model.body.slice(number, number + 1)))) <= 5


def test_all_of_many_classes_share_their_splits(many_cores):
    X, signal = few_valued(1, 4000, 12)
    y = signal.argsort().argsort() * 20 // len(signal)
    params = MULTICLASS | VECTOR | {"max_depth": 3, "num_round": 1, "colsample_bytree": 0.5}
    model, other = (boosting.train(params, X, y, nthread=n) for n in (1, 3))
    roots = model.body.nodes[model.body.node_starts[:-1]]
    assert len({(root["feature"], root["threshold"]) for root in roots if root["left"]}) == 1
    assert (roots["left"] > 0).sum() > 16
    assert same_trees(model, other)


def test_random_thresholds_of_a_level_spread_evenly():
    X = np.arange(400.0)[:, None] % 40
    params = SYMMETRIC | {"extra_trees": True, "max_depth": 1, "eta": 1e-4, "num_round": 600}
    nodes = boosting.train(params, X, X[:, 0]).body.nodes
    counts = np.histogram(nodes["threshold"][nodes["left"] > 0], 3, (0, 39))[0]
    np.testing.assert_allclose(counts, 200, rtol=0.2)


def test_vector_leaves_of_unlimited_depth_come_to_an_end():
    X, signal = few_valued(2, 1000, 8)
    y = labels_for("multi", signal)
    params = MULTICLASS | VECTOR | {"max_depth": 0, "min_child_weight": 0, "lambda": 0}
    model = boosting.train(params, X, y, num_round=2)
    assert (model.predict(X).argmax(axis=1) == y).all()


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_unit_of_the_target_changes_no_split(scale):
    X, y = mixed(3, 500, (12,))
    one, other = (boosting.train(SYMMETRIC, X, each, num_round=3) for each in (y, y * scale))
    np.testing.assert_allclose(other.predict(X) / scale, one.predict(X), atol=1e-5)


def test_they_are_saved_and_explained_like_any_tree(tmp_path):
    X, signal = mixed(4, 500, (12,))
    params = MULTICLASS | SYMMETRIC | VECTOR | {"path_smooth": 10, "num_round": 5}
    boosting.train(params, X, labels_for("multi", signal)).save(tmp_path / "model")
    model, again = (
        boosting.load(tmp_path / "model"),
        boosting.train(params, X, labels_for("multi", signal)),
    )
    assert same_trees(model, again)
    margins = model.predict(X, output_margin=True)
    np.testing.assert_allclose(model.contributions(X).sum(axis=-1), margins, atol=1e-9)


@pytest.mark.parametrize(
    ("sharing", "name", "value"),
    [
        *((SYMMETRIC, "max_depth", depth) for depth in (0, 17)),
        (SYMMETRIC, "tree_method", "exact"),
        (SYMMETRIC, "max_leaves", 8),
        (VECTOR, "tree_method", "approx"),
        (VECTOR, "grow_policy", "lossguide"),
    ],
)
def test_what_goes_against_sharing_is_refused(sharing, name, value):
    with pytest.raises(ValueError, match=f"cannot be combined with {name}={value}"):
        boosting.Params.parse(MULTICLASS | sharing | {name: value})
