import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import xgboost
from scipy import sparse

import boosting
from boosting import threads
from boosting.trees import shap
from boosting.trees.forest import LEAF
from tests.boosting.sample_models import (
    coded_schema,
    forest_model,
    linear_model,
    mixed_frame,
    numeric_schema,
    random_rows,
    random_tree,
)


def branches(tree, place, row):
    """For each child: its place, whether the row goes there, and its share of the cover."""
    node = tree.nodes[place]
    value, left = row[node["feature"]], node["left"]
    if np.isnan(value):
        goes_left = node["missing_left"]
    elif node["level_count"]:
        goes_left = value in tree.levels[node["level_start"] :][: node["level_count"]]
    else:
        goes_left = value < node["threshold"]
    shares = tree.nodes["cover"][left : left + 2] / node["cover"]
    return (left, bool(goes_left), shares[0]), (left + 1, not goes_left, shares[1])


def expectation(tree, row, known, place=0):
    node = tree.nodes[place]
    if node["feature"] == LEAF:
        return node["value"]
    return sum(
        (goes if node["feature"] in known else share) * expectation(tree, row, known, child)
        for child, goes, share in branches(tree, place, row)
    )


def by_definition(tree, row):
    count = len(row)
    subsets = [
        set(s) for size in range(count + 1) for s in itertools.combinations(range(count), size)
    ]
    worth = {frozenset(known): expectation(tree, row, known) for known in subsets}
    result = np.append(np.zeros(count), worth[frozenset()])
    for known in worth:
        for feature in set(range(count)) - known:
            change = worth[known | {feature}] - worth[known]
            result[feature] += change / (count * math.comb(count - 1, len(known)))
    return result


def by_leaves(tree, row):
    """The definition with coalitions grouped by size. No sum cancels, so any depth is accurate."""
    result, pending = np.zeros(len(row)), [(0, {})]
    while pending:
        place, path = pending.pop()
        node = tree.nodes[place]
        if node["feature"] != LEAF:
            passes, share = path.get(node["feature"], (1, 1.0))
            for child, goes, part in branches(tree, place, row):
                pending.append((child, path | {node["feature"]: (passes * goes, share * part)}))
            continue
        odds = [1 / (len(path) * math.comb(len(path) - 1, size)) for size in range(len(path))]
        for feature, (passes, share) in path.items():
            by_size = np.ones(1)
            for other in path.keys() - {feature}:
                by_size = np.convolve(by_size, path[other][::-1])
            result[feature] += node["value"] * (passes - share) * (by_size @ odds)
    return result


@pytest.mark.parametrize("seed", range(10))
def test_equals_shapley_values_by_definition(seed):
    random = np.random.default_rng(seed)
    schema, outputs = coded_schema(1 + seed % 5), 1 + seed % 2
    trees = [random_tree(random, schema, random.integers(14)) for _ in range(2 * outputs)]
    model, rows = forest_model(trees, schema, outputs), random_rows(random, schema, 40)
    found = model.contributions(rows).reshape(40, outputs, -1)
    for row, output in itertools.product((0, 17, 31, 39), range(outputs)):
        expected = sum(by_definition(tree, rows[row]) for tree in trees[output::outputs])
        expected[-1] += model.start[output]
        np.testing.assert_allclose(found[row, output], expected, atol=1e-12)


@pytest.mark.parametrize("features", [4, 200])
def test_deep_trees_stay_accurate(features):
    random, schema = np.random.default_rng(features), numeric_schema(features)
    tree = random_tree(random, schema, 64, chain=True)
    rows = np.vstack([np.full(features, 9.0), random_rows(random, schema, 1)])
    for row, found in zip(rows, forest_model([tree], schema).contributions(rows), strict=True):
        np.testing.assert_allclose(found[:-1], by_leaves(tree, row), atol=1e-12)


def test_a_path_of_thousands_of_splits_adds_up():
    random, schema = np.random.default_rng(0), numeric_schema(100)
    model = forest_model([random_tree(random, schema, 5000, chain=True)], schema)
    rows = np.vstack([np.full(100, 9.0), random_rows(random, schema, 5)])
    np.testing.assert_allclose(model.contributions(rows).sum(1), model.predict(rows), atol=1e-10)


def test_branches_without_cover_add_up():
    random, schema = np.random.default_rng(0), numeric_schema(3)
    tree, rows = random_tree(random, schema, 30), random_rows(random, schema, 100)
    tree.nodes["cover"][random.random(61) < 0.5] = 0
    model = forest_model([tree], schema)
    np.testing.assert_allclose(model.contributions(rows).sum(1), model.predict(rows), atol=1e-12)


@pytest.mark.parametrize(
    "params", [{}, {"objective": "multi:softprob"}, {"booster": "dart", "rate_drop": 0.3}]
)
def test_agrees_with_xgboost(params, tmp_path):
    X, y = mixed_frame()
    model = boosting.train(params, X, np.digitize(y, [0, 2]), num_round=6, max_depth=7)
    model.export_xgboost(tmp_path / "model.json")
    rows = xgboost.DMatrix(X, enable_categorical=True)
    expected = xgboost.Booster(model_file=tmp_path / "model.json").predict(rows, pred_contribs=True)
    np.testing.assert_allclose(model.contributions(X), expected, atol=1e-5)


def test_sparse_input_threads_and_pieces_change_nothing(monkeypatch):
    random, schema = np.random.default_rng(0), numeric_schema(6)
    model = forest_model([random_tree(random, schema, 20) for _ in range(12)], schema, 3)
    rows = (random_rows(random, schema, 701) * (random.random((701, 6)) < 0.4)).astype(np.float32)
    monkeypatch.setattr(threads, "_cores", lambda: 5)
    one, five = (replace(model, params=replace(model.params, nthread=n)) for n in (1, 5))
    expected = one.contributions(rows)
    np.testing.assert_array_equal(five.contributions(sparse.csr_array(rows)), expected)
    np.testing.assert_array_equal(one.contributions(rows[40:41]), expected[40:41])
    monkeypatch.setattr(shap, "_TASK_STEPS", 1)
    np.testing.assert_allclose(five.contributions(rows), expected, atol=1e-12)


def test_base_margin_replaces_the_start():
    random, schema = np.random.default_rng(0), numeric_schema(3)
    model = forest_model([random_tree(random, schema, 5) for _ in range(2)], schema, 2)
    rows, given = random_rows(random, schema, 9), random.normal(size=(9, 2))
    margins = model.predict(rows, output_margin=True, base_margin=given)
    np.testing.assert_allclose(model.contributions(rows, given).sum(2), margins)


def test_no_trees_no_rows_and_wrong_rows():
    model = forest_model([], numeric_schema(2))
    np.testing.assert_array_equal(model.contributions(np.ones((1, 2))), [[0, 0, 0.5]])
    model = forest_model([random_tree(np.random.default_rng(0), model.schema, 3)], model.schema)
    assert model.contributions(np.ones((0, 2))).shape == (0, 3)
    with pytest.raises(ValueError, match="3 columns"):
        model.contributions(np.ones((1, 3)))


def test_linear_contributions_add_up():
    model = linear_model(coded_schema(3), "multi:softprob", 3)
    rows = random_rows(np.random.default_rng(0), model.schema, 20)
    found = model.contributions(rows)
    assert found.shape == (20, 3, 4)
    np.testing.assert_allclose(found.sum(2), model.predict(rows, output_margin=True))
