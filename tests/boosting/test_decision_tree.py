import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import tree
from sklearn.utils.estimator_checks import check_estimator

from boosting import threads
from boosting.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from boosting.sklearn_base import class_codes

# Small nodes have tied splits, which scikit-learn breaks at random.
LIMITS = [
    {"max_depth": 4, "min_samples_leaf": 15},
    {"min_samples_split": 0.1, "min_samples_leaf": 0.02},
    {"max_leaf_nodes": 12},
    {"min_impurity_decrease": 0.006, "min_samples_leaf": 20},
]


def problem(seed, missing=0.0, rows=1500):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5)).astype(np.float32)
    X[:, 1] = 2 * random.integers(-2, 3, rows)
    X[random.random(rows) < 0.6, 2] = 0
    y = X[:, 0] * X[:, 1] / 3 + X[:, 2] + X[:, 3] + random.normal(size=rows)
    X[random.random(X.shape) < missing] = np.nan
    return X, y, random.uniform(0.5, 2, rows)


def assert_same_shape(ours, theirs):
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("limits", LIMITS)
def test_regression_matches_scikit_learn(limits, missing):
    X, y, weight = problem(0, missing)
    ours = DecisionTreeRegressor(**limits).fit(X, y, weight)
    theirs = tree.DecisionTreeRegressor(**limits, random_state=0).fit(X, y, weight)
    assert_same_shape(ours, theirs)
    new = problem(1, 0.1)[0]
    new[:, 1] += 1  # On the thresholds.
    np.testing.assert_allclose(ours.predict(new), theirs.predict(new))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("limits", LIMITS)
def test_classification_matches_scikit_learn(limits, missing, criterion):
    X, y, weight = problem(2, missing)
    y = np.array(["d", "a", "c", "b"])[np.digitize(y, [-1, 0, 1])]
    ours = DecisionTreeClassifier(criterion=criterion, **limits).fit(X, y, weight)
    theirs = tree.DecisionTreeClassifier(criterion=criterion, **limits, random_state=0)
    assert_same_shape(ours, theirs.fit(X, y, weight))
    new = problem(3, 0.1)[0]
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-12)
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))


@pytest.mark.parametrize("seed", range(5))
def test_a_misclassification_stump_makes_the_fewest_errors(seed):
    X, y, weight = problem(seed, rows=80)
    y = np.digitize(y, [-1, 1])
    most = max(
        sum(np.bincount(y, weight * side).max() for side in (values < first, values >= first))
        for values in X.T
        for first in values
    )
    stump = DecisionTreeClassifier(criterion="misclassification", max_depth=1).fit(X, y, weight)
    assert weight[stump.predict(X) == y].sum() == pytest.approx(most)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
def test_a_full_tree_fits_its_rows_and_stays_shallow(criterion):
    X, y, _ = problem(4)
    model = DecisionTreeClassifier(criterion=criterion).fit(X, y > 1)
    np.testing.assert_array_equal(model.predict(X), y > 1)
    assert model.get_depth() < 60
    xor = DecisionTreeClassifier(criterion=criterion)
    corners = list(itertools.product([0, 1], repeat=2))
    assert xor.fit(corners, [0, 1, 1, 0]).predict(corners).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [DecisionTreeRegressor, DecisionTreeClassifier])
def test_a_categorical_stump_finds_the_best_subset(kind, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(-1, 6, 200)
    y = 1.0 * (random.random(200) < random.random(7)[codes])
    frame = pd.DataFrame({"shop": pd.Categorical.from_codes(codes, list("abcdef"))})
    sides = (np.isin(codes, s) for n in (1, 2, 3) for s in itertools.combinations(range(-1, 6), n))
    least = min(sum(side.sum() * y[side].var() for side in (left, ~left)) for left in sides)
    leaves = kind(max_depth=1).fit(frame, y).apply(frame)
    assert sum((leaves == n).sum() * y[leaves == n].var() for n in (1, 2)) == pytest.approx(least)


def test_levels_of_many_classes_are_separated_and_matched_by_name():
    levels = np.random.default_rng(0).integers(0, 30, 600)
    frame = pd.DataFrame({"noise": np.arange(600.0), "shop": [f"s{n}" for n in levels]})
    model = DecisionTreeClassifier().fit(frame, levels % 4)
    assert model.get_n_leaves() == 4
    assert model.feature_names_in_.tolist() == ["noise", "shop"]
    np.testing.assert_array_equal(model.predict(frame[["shop", "noise"]]), levels % 4)
    unseen, missing = (model.apply(frame.assign(shop=value)) for value in ("new", None))
    np.testing.assert_array_equal(unseen, missing)


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, DecisionTreeClassifier])
def test_neither_threads_nor_sparsity_change_the_tree(kind, monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)
    X, y, _ = problem(5, 0.05, 30_000)
    first, second = (
        kind(max_depth=9, n_jobs=count).fit(table, y.round()).tree_.nodes
        for table, count in ((X, 1), (sparse.csr_array(X), 3))
    )
    assert first.tobytes() == second.tobytes()


def test_offsets_outliers_and_infinities_do_no_harm():
    X, y, _ = problem(6, rows=300)
    X[0, 0], X[1, 0], y[2] = np.inf, -np.inf, 1e12
    np.testing.assert_array_equal(DecisionTreeRegressor().fit(X, y).predict(X), y)
    y = (X[:, 3] > 0) + 1e12
    assert DecisionTreeRegressor().fit(X, y).get_n_leaves() == 2


@pytest.mark.parametrize(
    "params",
    [
        {"criterion": "squared_error"},
        {"max_depth": 0},
        {"max_leaf_nodes": 2.5},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.5},
        {"min_impurity_decrease": np.nan},
        {"n_jobs": "all"},
    ],
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        DecisionTreeClassifier(**params).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    "y", [[0, np.nan], ["a", None], pd.Series(["a", None]), pd.array([1, None]), [0.5, 1], [0]]
)
def test_bad_labels_are_refused(y):
    with pytest.raises(ValueError, match=r"^y |label type"):
        DecisionTreeClassifier().fit([[0], [1]], y)


def test_class_codes_refuse_unseen_labels():
    classes = np.array(["a", "b", "c"])
    assert class_codes(classes, ["c", "a", "c"]).tolist() == [2, 0, 2]
    with pytest.raises(ValueError, match=r"lack: \['d'\]"):
        class_codes(classes, ["a", "d"])


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, DecisionTreeClassifier])
def test_scikit_learns_estimator_checks(kind):
    results = check_estimator(kind(), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_the_dump_names_columns_and_levels():
    frame = pd.DataFrame({"city": ["Oslo", "Rome", "Rome", "Lima"]})
    text = DecisionTreeRegressor().fit(frame, [5, 1, 1, 1]).dump()
    assert "[city in {'Lima', 'Rome'}]" in text
    assert "leaf=5 cover=1" in text
