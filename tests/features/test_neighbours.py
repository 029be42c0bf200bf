import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from features import Labels, class_distances


def naive(values, labels, sizes, metric="euclidean", allowed=None, hubness=0):
    distances = cdist(values, values, metric)
    if allowed is None:
        units = np.arange(len(values)) if labels.groups is None else labels.groups
        allowed = ~((units[:, None] == units) & labels.visible[:, None])
    distances[~allowed] = np.nan
    if hubness:
        radii = np.nanmean(np.sort(distances[:, labels.visible])[:, :30] ** 2, axis=1)
        distances = np.sqrt(distances**2 + hubness * (radii[labels.visible].max() - radii).clip(0))
    nearest = [
        pd.DataFrame(np.sort(distances[:, labels.values == code])[:, : max(sizes)])
        for code in range(len(labels.classes))
    ]
    return np.column_stack([each.iloc[:, :size].mean(axis=1) for size in sizes for each in nearest])


@pytest.mark.parametrize("hubness", [0, 0.7])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("data", ["normal", "ties", "far clusters", "tiny"])
def test_every_view_agrees_with_brute_force(grouped, data, hubness):
    random = np.random.default_rng(0)
    values = random.normal(size=(600, 5))
    values = {
        "normal": values,
        "ties": (values > 0) * 1.0,
        "far clusters": values + random.choice([0, 1e9], (600, 1)),
        "tiny": values * 1e-25,
    }[data]
    target = random.choice([0, 1, np.nan], 600)
    target[:3] = 2  # fewer rows than neighbours, and a class with none
    groups = random.integers(40, size=600) if grouped else None
    labels = Labels.of(target, classes=range(4), groups=groups)
    views = [labels.only(random.random(600) < 0.7) for _ in range(4)]
    options = {"space": "raw", "leave_out": "row", "hubness": hubness}
    frames = class_distances.for_each(pd.DataFrame(values), views, **options)
    for view, frame in zip(views, frames, strict=True):
        expected = naive(values, view, [1, 2, 4, 8], hubness=hubness)
        np.testing.assert_allclose(frame, expected, rtol=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("space", ["log", "sqrt", "standard", "tfidf"])
def test_spaces(space, metric):
    random = np.random.default_rng(1)
    values = random.poisson(1, (100, 12)) * 1.0
    labels = Labels.of(random.choice(["a", "b"], 100)).only(np.arange(70))
    rescaled = {
        "log": np.log1p(values),
        "sqrt": np.sqrt(values),
        "standard": StandardScaler().fit(values[:70]).transform(values),
        "tfidf": TfidfTransformer().fit(values[:70]).transform(values).toarray(),
    }[space]
    found = class_distances(pd.DataFrame(values), labels, None, [3], space, metric)
    np.testing.assert_allclose(found, naive(rescaled, labels, [3], metric), atol=1e-6)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_shares_agree_with_scikit_learn_over_several_blocks(classes):
    random = np.random.default_rng(2)
    values = random.normal(size=(5000, 4))
    target = random.integers(classes, size=5000) if classes else random.normal(size=5000)
    labels = Labels.of(target, classes=range(classes) or None).only(np.arange(4500))
    found = class_distances(pd.DataFrame(values), labels, None, [2, 7], "raw", shares=True)
    model = (KNeighborsClassifier if classes else KNeighborsRegressor)(7)
    model.fit(values[:4500], target[:4500])
    predict = model.predict_proba if classes else model.predict
    expected = np.concatenate([predict(None), predict(values[4500:])]).reshape(5000, -1)
    expected = expected[:, 1:] if classes == 2 else expected
    np.testing.assert_allclose(found.filter(like="raw_near_7"), expected, atol=1e-6)


def test_dated_rows_learn_from_their_splits():
    random = np.random.default_rng(3)
    values = random.normal(size=(200, 3))
    labels = Labels.of(random.choice(["a", "b"], 200), known=random.integers(50, size=200))
    allowed = np.zeros((200, 200), bool)
    for fit, rows in labels.splits():
        allowed[np.ix_(rows, fit)] = True
    found = class_distances(pd.DataFrame(values), labels, neighbours=2, space="raw", detrend=False)
    np.testing.assert_allclose(found, naive(values, labels, [2], allowed=allowed), rtol=1e-6)


def test_ties_do_not_favour_the_first_rows():
    target = ["a"] * 200 + ["b"] * 200 + [None]
    found = class_distances(pd.DataFrame({"x": np.zeros(401)}), target, None, 100, shares=True)
    assert found["log_near_100_target"].iloc[-1] == pytest.approx(0.5, abs=0.15)


def test_views_that_disagree_on_a_class_are_searched_apart():
    table = pd.DataFrame({"x": [0, 1, 5, 7]})
    views = [Labels.of(list("aabb")), Labels.of(list("abab"))]
    for view, frame in zip(views, class_distances.for_each(table, views), strict=True):
        assert frame.equals(class_distances(table, view))


def test_missing_values_and_rows_of_zeros():
    table = pd.DataFrame({"x": [0, 0, 6, np.nan]})
    found = class_distances(table, ["a", "a", "b", None], neighbours=1, space="raw")
    assert found.iloc[3].tolist() == [2, 4]
    found = class_distances(table, ["a", "a", "b", None], neighbours=1, metric="cosine")
    assert found.iloc[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"neighbours": [0]}, "whole numbers"),
        ({"neighbours": []}, "whole numbers"),
        ({"hubness": -0.5}, "hubness must lie between 0 and 1"),
        ({"space": "polar"}, "unknown space"),
        ({"metric": "city"}, "unknown metric"),
        ({"columns": "far"}, "'far' holds an infinite"),
        ({"columns": "text"}, "'text' must hold numbers"),
        ({"columns": "x", "space": "tfidf"}, "'x' holds a negative"),
    ],
)
def test_mistakes(arguments, message):
    table = pd.DataFrame({"x": [-1, 2], "far": [1, np.inf], "text": ["a", "b"]})
    with pytest.raises(ValueError, match=message):
        class_distances(table, ["a", "b"], **arguments)
