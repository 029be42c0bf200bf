from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from features import Labels


def test_classes_and_amounts():
    labels = Labels.of(["b", None, "a"])
    assert labels.classes == ("a", "b")
    np.testing.assert_array_equal(labels.values, [1, np.nan, 0])
    assert Labels.of([3, 1]).classes is None
    assert Labels.of([3.0, 1.0], classes=[3, 1]).values.tolist() == [0, 1]
    assert Labels.of([True, False], classes=[0, 1]).values.tolist() == [1, 0]
    assert Labels.of(["a", 1]).classes == ("1", "a")
    assert labels.only([0, 1]).visible.tolist() == [True, False, False]


def test_parts_keep_groups_whole_and_ignore_labels_and_later_rows():
    groups = np.random.default_rng(0).integers(40, size=300)
    parts = Labels.of(np.zeros(300), groups=groups).inner_folds
    assert pd.Series(parts).groupby(groups).nunique().max() == 1
    assert set(parts) == set(range(5))
    np.testing.assert_array_equal(
        Labels.of(np.arange(50), groups=groups[:50]).inner_folds, parts[:50]
    )


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("dated", [False, True])
def test_splits_obey_the_rule(grouped, dated):
    random = np.random.default_rng(0)
    cutoff = random.choice([*range(30), np.nan], 300)
    times = {"cutoff": cutoff, "known": cutoff + random.choice([0, 3, np.nan], 300)}
    groups = random.integers(40, size=300) if grouped else None
    labels = Labels.of(
        random.choice([0, 1, np.nan], 300), groups=groups, **(times if dated else {})
    )
    encoded = np.zeros(300, int)
    for fit, rows in labels.splits():
        encoded[rows] += 1
        assert labels.visible[fit].all() and not set(fit) & set(rows)
        if grouped:
            assert not set(groups[fit]) & set(groups[rows[labels.visible[rows]]])
        if dated:
            assert labels.known[fit].max() < labels.cutoff[rows].min()
    assert encoded.max() == 1
    assert encoded[cutoff > 10].all() if dated else encoded.all()


@pytest.mark.parametrize(
    ("target", "arguments", "message"),
    [
        (["a", "b"], {"classes": ["a"]}, "'b' is not among the classes"),
        (["a", "a"], {"classes": ["a", "a"]}, "twice"),
        ([1, np.inf], {}, "row 2 is infinite"),
        ([1, 2], {"n_parts": 1}, "at least 2"),
        ([1, 2], {"groups": [1]}, "groups has 1 values for 2 labels"),
        ([1, 2], {"known": [1]}, "known has 1 values for 2 labels"),
        ([1, 2], {"cutoff": [1, 2]}, "say when each label became known"),
        ([1, 2], {"known": [1, 2], "cutoff": [1, 3]}, "row 2 is known before its cutoff"),
    ],
)
def test_mistakes(target, arguments, message):
    with pytest.raises(ValueError, match=message):
        Labels.of(target, **arguments)


def test_no_way_of_making_labels_shows_a_row_its_own():
    with pytest.raises(ValueError, match="known before its cutoff"):
        replace(Labels.of([1, 2], known=[1, 2]), cutoff=np.array([5.0, 5.0]))
