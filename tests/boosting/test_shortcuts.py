"""Each shortcut of the histogram grower gives the very trees that the long way does."""

import numpy as np
import pandas as pd
import pytest

import boosting
from boosting.data.dataset import Features
from boosting.params import Params
from boosting.table.encoding import read_table
from tests.boosting.tables import labels_for, same_trees

OBJECTIVES = ["reg:squarederror", "binary:logistic", "multi:softprob"]


def table(seed, rows):
    """Measurements, counts, one-hot columns and categories, most with missing values."""
    random = np.random.default_rng(seed)
    columns = [random.normal(size=rows).round(random.integers(1, 4)) for _ in range(11)]
    columns += [random.poisson(mean, rows) for mean in (0.1, 0.5, 2, 6)]
    frame = pd.DataFrame(np.column_stack(columns)).add_prefix("x")
    signal = frame["x0"] * frame["x1"] + frame["x13"] / 2 + random.normal(size=rows)
    frame = frame.mask(random.random(frame.shape) < random.choice([0, 0.02, 0.5], frame.shape[1]))
    for count in 2, 5, 9, 70, 600, 3000:
        codes = random.integers(count, size=rows)
        signal += random.normal(size=count)[codes] / 2
        frame[f"of_{count}"] = pd.Categorical(codes)
    return frame.join(pd.get_dummies(frame["of_9"], prefix="is")), signal.to_numpy()


def grown(objective, seed, rows, **params):
    X, signal = table(seed, rows)
    params = {"objective": objective, "num_round": 3, "max_depth": 12, "nthread": 2} | params
    return boosting.train(params, X, labels_for(objective, signal))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"lambda": 0, "min_child_weight": 0.01},
        {"lambda": 0.37, "min_child_weight": 7.3},
        {"lambda": 1e15},
        {"base_score": 0.999},  # Gains are then a sliver of the scores.
    ],
    ids=str,
)
def test_rough_scores_miss_no_split(objective, params):
    """An L1 penalty makes the search score every threshold, even one too small to count."""
    seed = len(objective) + len(str(params))
    screened, full = (grown(objective, seed, 2000, alpha=a, **params) for a in (0, 1e-300))
    assert same_trees(screened, full)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_small_nodes_split_as_large_ones(objective, monkeypatch):
    compacted = grown(objective, 1, 1500, min_child_weight=0.1)
    monkeypatch.setattr("boosting.data.binned_rows._LISTED_SHARE", -1)  # Only panels compact.
    assert same_trees(compacted, grown(objective, 1, 1500, min_child_weight=0.1))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("params", [{}, {"colsample_bytree": 0.5, "subsample": 0.7}], ids=str)
def test_bundles_change_no_tree(objective, params, monkeypatch, many_cores):
    bundled = grown(objective, 2, 30_000, max_depth=5, **params)
    features = Features(*read_table(table(2, 30_000)[0]), Params.parse({"max_depth": 5}))
    assert len(features.by_rows[0].spread) > 500
    monkeypatch.setattr("boosting.data.dataset.useful_bundles", lambda *_: [])
    assert same_trees(bundled, grown(objective, 2, 30_000, max_depth=5, **params))


def test_binned_rows_reach_the_leaves_that_raw_rows_do():
    """Training splits categories by tables of bits, and prediction by their lists."""
    X, y = table(3, 20_000)
    model = boosting.train({"num_round": 5, "max_depth": 8}, X, y, eval_set=[(X, y)])
    assert model.body.levels.max() > 2500
    rmse = np.sqrt(np.mean((model.predict(X) - y) ** 2))
    assert model.evals_result["validation_0"]["rmse"][-1] == pytest.approx(rmse, rel=1e-12)
