import numpy as np
import pandas as pd
import pytest

from features import Labels, target_statistics

NAIVE = {"median": "median", "std": "std", "min": "min", "max": "max", "distinct": "nunique"}


def test_each_row_gets_the_statistics_of_the_other_inner_folds():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": random.choice(["x", "y", None], 90), "b": random.integers(6, size=90)}
    )
    target = pd.Series(random.integers(9, size=90), dtype=float).mask(table.index >= 70)
    labels = Labels.of(target, n_parts=3)
    found = target_statistics(table, labels, [["a", "b"]], [*NAIVE, "q25"]).to_numpy()
    keys = table["a"].fillna("") + table["b"].astype(str)
    for row, own_fold in enumerate(labels.own_folds):
        others = target[(keys == keys[row]) & (labels.inner_folds != own_fold)]
        expected = [*others.agg(list(NAIVE.values())), others.quantile(0.25)]
        np.testing.assert_allclose(found[row], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "statistics", "message"),
    [([1, 2, 3], "mode", "unknown"), ([1, 2, 3], [], "empty"), (list("abc"), "std", "classes")],
)
def test_mistakes(target, statistics, message):
    with pytest.raises(ValueError, match=message):
        target_statistics(pd.DataFrame({"a": list("xxy")}), target, "a", statistics)
