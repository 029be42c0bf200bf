"""A pooled step's result depends on the row itself and on the `fit` rows, to the bit."""

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from features import count, group_statistics, one_hot, svd, tfidf, transform

STATISTICS = ["mean", "std", "median", "distinct", "ratio"]
STEPS = [
    (count, {"columns": ["shop", "x"], "crosses": 2, "share": True}),
    (one_hot, {"columns": ["shop", ["shop", "x"]], "min_count": 2}),
    (group_statistics, {"by": ["shop"], "statistics": STATISTICS}),
    (tfidf, {}),
    (tfidf, {"text": "note", "max_features": 12}),
    (svd, {"components": 2, "space": "standard"}),
    (svd, {"components": 3, "text": "note", "ngrams": 2}),
    (transform, {"transformer": "sklearn.decomposition.PCA"}),
]


def example(seed, rows, levels):
    random = np.random.default_rng(seed)
    words = random.integers(levels * 3, size=(rows, 6)).astype(str)
    return pd.DataFrame(
        {
            "shop": random.integers(levels, size=rows).astype(str),
            "x": random.integers(levels, size=rows),
            "y": random.exponential(levels, rows),
            "z": random.exponential(1, rows),
            "note": [" ".join(row) for row in words],
        }
    )


@pytest.mark.parametrize(("step", "arguments"), STEPS)
def test_other_rows_change_nothing(step, arguments):
    table, others = example(0, 401, 7), example(1, 300, 20)
    fit = np.arange(401) < 350
    before = step(table, fit=fit, **arguments)
    with threadpool_limits(1):
        after = step(pd.concat([table, others]), fit=np.r_[fit, [False] * 300], **arguments)
    pd.testing.assert_frame_equal(before, after[:401], check_exact=True)


@pytest.mark.parametrize(("step", "arguments"), STEPS)
def test_the_order_of_the_rows_is_not_revealed(step, arguments):
    table = example(0, 200, 7)
    shuffled = step(table.sample(frac=1, random_state=0), **arguments).sort_index()
    pd.testing.assert_frame_equal(step(table, **arguments), shuffled, atol=1e-5)


def test_fit_must_be_a_mask_with_rows():
    table = example(0, 3, 2)
    with pytest.raises(ValueError, match="True or False for each of the 3 rows"):
        count(table, fit=np.array([0, 1, 2]))
    with pytest.raises(ValueError, match="no rows to learn from"):
        count(table, fit=np.zeros(3, bool))
