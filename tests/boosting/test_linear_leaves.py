import itertools
import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import boosting
from boosting import storage, threads
from boosting.model.file_format import dumps
from boosting.model.packing import with_rounded_statistics
from boosting.trees.forest import LEAF
from tests.boosting.leaf_reference import leaf_output, refitted_margins, smooth_table
from tests.boosting.tables import labels_for
from tests.boosting.test_shap import branches

LINEAR = {"linear_tree": True, "max_depth": 3, "num_round": 4}
X, SIGNAL = smooth_table(0, 400)
NEW = smooth_table(1, 100)[0]


@pytest.fixture(scope="module")
def model():
    return boosting.train(LINEAR, X, SIGNAL, max_depth=4)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"linear_lambda": 20, "reg_lambda": 5, "reg_alpha": 2},
        {"objective": "binary:logistic"},
        {"objective": "multi:softprob"},
        {"max_delta_step": 0.7},
    ],
    ids=str,
)
def test_leaves_are_ridge_regressions_on_their_paths(params):
    y = labels_for(params.get("objective", ""), SIGNAL)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = boosting.train(LINEAR | params, X, y, weight=weight)
    expected = refitted_margins(model, X, y, weight, NEW)
    np.testing.assert_allclose(model.predict(NEW, output_margin=True), expected, atol=1e-5)
    assert len(model.body.terms) > 20


def test_a_deep_leaf_takes_the_first_eight_columns():
    table = np.random.default_rng(0).normal(size=(3000, 14))
    y, weight = table.sum(axis=1), np.ones(3000)
    model = boosting.train(LINEAR, table, y, num_round=1, max_depth=12, min_child_weight=2)
    assert np.diff(model.body.term_starts).max() == 8
    expected = refitted_margins(model, table, y, weight, table[:50] + 0.1)
    np.testing.assert_allclose(model.predict(table[:50] + 0.1), expected, atol=1e-4)


def test_they_fit_a_plane_far_better_than_steps():
    table = np.random.default_rng(0).random((2000, 2))
    y = table @ [3.0, -2.0]
    errors = [
        np.std(boosting.cv(LINEAR, table, y, 2, num_round=20, linear_tree=linear).oof - y)
        for linear in (True, False)
    ]
    assert errors[0] < errors[1] / 3


@pytest.mark.parametrize("size", [1e-200, 3e-7, 1e200])
def test_the_columns_units_do_not_matter(model, size):
    def converted(frame):
        return frame.assign(**{name: (frame[name] + 100) * size for name in "abcd"})

    other = boosting.train(LINEAR, converted(X), SIGNAL * 1e6, max_depth=4)
    np.testing.assert_allclose(other.predict(converted(X)) / 1e6, model.predict(X), atol=1e-5)


def test_wild_values_change_little():
    table = np.random.default_rng(0).random((1000, 2))
    y, wild = table.sum(axis=1), table.copy()
    wild[:4, 0] = 1e30, -1e300, np.inf, -np.inf
    model = boosting.train(LINEAR, wild, y, num_round=30)
    assert np.std(model.predict(table[4:]) - y[4:]) < 0.02
    far = np.array(list(itertools.product([-np.inf, -1e9, np.nan, 1e9, np.inf], repeat=2)))
    assert (abs(model.predict(far) - 1) < 2).all()


def test_a_repeated_column_needs_no_penalty():
    column = np.random.default_rng(0).random(500)
    table = np.column_stack([column, -column, 3 * column])
    model = boosting.train(LINEAR, table, column, linear_lambda=0, colsample_bynode=0.4, eta=1)
    assert np.diff(model.body.term_starts).max() == 1
    np.testing.assert_allclose(model.predict(table), column, atol=1e-3)


@pytest.mark.parametrize("classes", [0, 3, 19])
@pytest.mark.parametrize("method", ["hist", "approx"])
def test_training_and_prediction_reach_the_same_margins(classes, method):
    y = SIGNAL.argsort().argsort() % classes if classes else SIGNAL
    seen = []

    def noted(_, predictions):
        seen.append(np.array(predictions))
        return 0.0

    params = LINEAR | {"objective": "multi:softprob" if classes else None, "tree_method": method}
    model = boosting.train(params, X, y, eval_set=[(NEW, y[:100])], eval_metric=noted)
    for rounds in 2, 4:
        assert np.array_equal(model.predict(NEW, iteration_range=(0, rounds)), seen[rounds - 1])
    result = boosting.cv(params, X, y, 2, subsample=0.7)
    for fold, own in zip(result.folds, result.models, strict=True):
        assert np.array_equal(own.predict(X.iloc[fold.valid]), result.oof[fold.valid])


def test_many_trees_and_any_layout_predict_alike():
    table = np.nan_to_num(X[list("abcd")].to_numpy()).astype(np.float32)
    y = labels_for("multi", SIGNAL)
    model = boosting.train(LINEAR, table, y, objective="multi:softprob", num_round=100)
    one_by_one = np.concatenate([model.predict(table[row : row + 1]) for row in range(5)])
    many = np.tile(table, (4, 1))
    for given in many, np.asfortranarray(many, np.float64), sparse.csr_array(many):
        assert np.array_equal(model.predict(given)[1200:1205], one_by_one)
    assert (model.predict(table).argmax(axis=1) == y).all()


def test_held_out_rows_do_not_reach_the_leaves():
    train, valid = np.arange(300), np.arange(300, 400)
    table = X[list("abcd")].round()  # So few values that each has a bin, with or without them.
    alone = boosting.train(LINEAR, table.iloc[train], SIGNAL[train])
    shared, own = boosting.Bins(table[["a", "b"]]), boosting.Bins(table[["c", "d"]])
    result = boosting.cv(LINEAR, shared, SIGNAL, [(train, valid)], fold_columns=[own])
    np.testing.assert_allclose(
        result.models[0].predict(table.iloc[train]), alone.predict(table.iloc[train]), atol=1e-6
    )


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)
    table, y = smooth_table(2, 20_000)
    one, other = (boosting.train(LINEAR, table, y, nthread=n, subsample=0.8) for n in (1, 3))
    assert dumps(one) == dumps(other)


def test_training_continues(model):
    half = boosting.train(LINEAR, X, SIGNAL, max_depth=4, num_round=2)
    whole = boosting.train(LINEAR, X, SIGNAL, max_depth=4, num_round=2, init_model=half)
    assert np.array_equal(whole.predict(NEW), model.predict(NEW))
    plain = boosting.train({"num_round": 2}, X, SIGNAL)
    mixed = boosting.train(LINEAR, X, SIGNAL, init_model=plain)
    assert np.array_equal(mixed.predict(NEW, iteration_range=(0, 2)), plain.predict(NEW))
    with pytest.raises(ValueError, match="only continue with linear_tree"):
        boosting.train({}, X, SIGNAL, init_model=half)


def expectation(trees, row, known, place=0):
    node = trees.forest.nodes[place]
    if node["feature"] == LEAF:
        hidden = np.where(np.isin(np.arange(len(row)), list(known)), row, np.nan)
        return leaf_output(trees, place, hidden)
    return sum(
        (goes if node["feature"] in known else share) * expectation(trees, row, known, child)
        for child, goes, share in branches(trees.forest, place, row)
    )


def test_contributions_are_shapley_values(model):
    count, found = X.shape[1], model.contributions(NEW)
    np.testing.assert_allclose(found.sum(axis=1), model.predict(NEW), atol=1e-12)
    trees = [model.body.slice(n, n + 1) for n in range(model.num_round)]
    sets = [set(s) for n in range(count + 1) for s in itertools.combinations(range(count), n)]
    for row, own in zip(model.schema.encode(NEW)[:3], found, strict=False):
        worth = {frozenset(s): sum(expectation(tree, row, s) for tree in trees) for s in sets}
        expected = np.zeros(count)
        for known in worth:
            for feature in set(range(count)) - known:
                change = worth[known | {feature}] - worth[known]
                expected[feature] += change / (count * math.comb(count - 1, len(known)))
        np.testing.assert_allclose(own[:-1], expected, atol=1e-12)


def test_the_gains_add_up_to_the_fall_in_the_error():
    params = LINEAR | {"num_round": 1, "eta": 1, "reg_lambda": 0, "linear_lambda": 0}
    model = boosting.train(params, X, SIGNAL)
    fall = len(X) * (SIGNAL.var() - np.mean((model.predict(X) - SIGNAL) ** 2))
    assert sum(model.importance("total_gain").values()) == pytest.approx(fall, rel=1e-5)


def test_the_dump_spells_each_leaf_out():
    table = pd.DataFrame({"x": [0.0, 1, 2, 10, 11, 12]})
    params = LINEAR | {"num_round": 1, "max_depth": 1, "eta": 1, "linear_lambda": 0}
    model = boosting.train(params, table, 2 * table["x"], reg_lambda=0)
    assert "2: leaf=10 +2*(clip(x, 10, 12)-11) cover=3" in model.dump()


def test_files_and_pickles_keep_every_bit(model):
    empty = boosting.train(LINEAR, X, SIGNAL, num_round=0)
    for given in model, empty:
        for again in storage.loads(dumps(given))[0], pickle.loads(pickle.dumps(given)):
            assert again.body.terms.tobytes() == given.body.terms.tobytes()
            assert np.array_equal(again.predict(NEW), given.predict(NEW))
    rounded = replace(model, body=with_rounded_statistics(model.body))
    assert np.array_equal(rounded.predict(NEW), model.predict(NEW))
    assert rounded.importance() == pytest.approx(model.importance(), rel=1e-5)


@pytest.mark.parametrize(("field", "value"), [("feature", 99), ("feature", 4), ("low", np.nan)])
def test_a_damaged_term_is_refused(model, field, value):
    terms = model.body.terms.copy()
    terms[field][3] = value
    content = dumps(replace(model, body=model.body._replace(terms=terms)), check=False)
    with pytest.raises(ValueError, match="is damaged"):
        storage.loads(content)


@pytest.mark.parametrize(
    "other",
    [
        {"device": "cuda"},
        {"booster": "dart"},
        {"booster": "gblinear"},
        {"objective": "reg:absoluteerror"},
        {"monotone_constraints": {"a": 1}},
    ],
    ids=str,
)
def test_what_they_cannot_be_trained_with_is_refused_by_name(other):
    with pytest.raises(ValueError, match="linear_tree"):
        boosting.train({"linear_tree": True} | other, X, SIGNAL)


def test_what_else_they_cannot_do_is_refused_by_name(model, tmp_path):
    with pytest.raises(ValueError, match="linear_tree"):
        model.predict(X, device="cuda")
    with pytest.raises(ValueError, match="linear_tree"):
        model.export_xgboost(tmp_path / "model.json")
    with pytest.raises(ValueError, match="linear_tree"):
        boosting.train(LINEAR, sparse.csr_array(np.eye(9)), np.arange(9))
