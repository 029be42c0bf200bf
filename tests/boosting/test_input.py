"""Data as users bring it: right by default, or refused with the cause."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import boosting
from tests.boosting.tables import few_valued, labels_for, mixed, same_trees

EXACT_FIT = {"eta": 1, "lambda": 0, "num_round": 3, "max_depth": 12}


def test_categories_are_matched_by_value_and_columns_by_name():
    frame, y = mixed(0)
    model = boosting.train({"num_round": 10}, frame, y)
    other = frame[frame.columns[::-1]].assign(extra=1)
    other["of_12"] = pd.Categorical(other["of_12"], ["new", *frame["of_12"].dropna().unique()])
    other["of_3"] = other["of_3"].astype(object)
    assert np.array_equal(model.predict(other), model.predict(frame))
    assert np.array_equal(model.predict(other.iloc[5:7]), model.predict(frame)[5:7])
    assert np.array_equal(model.predict(frame.to_numpy()), model.predict(frame))
    assert same_trees(model, boosting.train({"num_round": 10}, other[frame.columns], y))


def test_an_unseen_level_counts_as_missing():
    frame, y = mixed(1)
    model = boosting.train({"num_round": 10}, frame, y)
    unseen, missing = (model.predict(frame.assign(of_12=value)) for value in ("new", None))
    assert np.array_equal(unseen, missing)


def test_a_column_of_only_unseen_levels_is_logged(caplog):
    frame, y = mixed(1)
    model = boosting.train({"num_round": 1}, frame, y)
    model.predict(frame.assign(of_12=frame["of_12"].str.upper()))
    assert "No value of column 'of_12'" in caplog.text


def test_other_libraries_frames_are_matched_by_name():
    frame, y = mixed(1)
    fitted = boosting.GBTRegressor(n_estimators=5).fit(pa.table(frame), y)
    reordered = pa.table(frame[frame.columns[::-1]])
    assert np.array_equal(fitted.predict(reordered), fitted.predict(frame))
    assert np.array_equal(fitted.get_booster().predict(reordered), fitted.predict(frame))


def test_thousands_of_levels():
    random = np.random.default_rng(2)
    codes, effects = random.integers(3000, size=30_000), random.normal(size=3000)
    frame = pd.DataFrame({"shop": pd.Categorical(codes)})
    model = boosting.train({"num_round": 60, "max_depth": 10}, frame, effects[codes])
    assert np.abs(model.predict(frame) - effects[codes]).mean() < 0.02


def test_beyond_the_limit_the_rarest_levels_count_as_unseen():
    names = np.append(np.arange(70_000), [69_999] * 50).astype(str)
    model = boosting.train(EXACT_FIT, pd.DataFrame({"id": names}), names == "69999")
    assert len(model.schema.levels[0]) == 65_535
    np.testing.assert_allclose(
        model.predict(pd.DataFrame({"id": ["69999", "5"]})), [1, 0], atol=1e-3
    )


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(20180101 + np.arange(31)),
        pd.Series(1_700_000_000_000 + np.arange(31)),
        pd.Series(20180101 + np.arange(31), dtype="Int32"),
        pd.Series(pd.date_range("2024-01-01", periods=31, freq="s")),
        pd.Series(pd.date_range("2024-01-01", periods=31, freq="h", tz="Asia/Tokyo")),
        pd.Series(pd.to_timedelta(np.arange(31), "ms")),
        pd.Series([datetime.date(2024, 1, day) for day in range(1, 32)]),
        pd.Series([-np.inf, -1e300, *range(27), 1e300, np.inf]),
        pd.Series([*range(30), None], dtype="Int64"),
        pd.Series([*map(str, range(30)), None], dtype="string"),
        pd.Series(np.arange(31) * 1e-310),
    ],
    ids=lambda column: str(column.dtype),
)
def test_every_value_can_be_told_from_its_neighbours(column):
    frame, y = (
        pd.DataFrame({"x": column}).iloc[np.tile(np.arange(31), 3)],
        np.tile(np.arange(31) % 5, 3),
    )
    np.testing.assert_allclose(
        boosting.train(EXACT_FIT | {"max_depth": 31}, frame, y).predict(frame), y, atol=1e-4
    )


def test_times_are_compared_as_instants():
    times = pd.Series(pd.date_range("2024-01-01", periods=200, freq="h", tz="UTC"))
    model = boosting.train({}, pd.DataFrame({"t": times}), np.arange(200))
    moved = pd.DataFrame({"t": times.dt.tz_convert("America/Lima").dt.as_unit("s")})
    assert np.array_equal(model.predict(moved), model.predict(pd.DataFrame({"t": times})))


def test_sparse_zeros_are_zeros():
    X, y = few_valued(3, 3000, 30, missing=0.005, zeros=np.linspace(0.5, 0.995, 30))
    dense = boosting.train({"num_round": 10}, X, y)
    for form in sparse.csr_matrix, sparse.csc_array:
        assert same_trees(dense, boosting.train({"num_round": 10}, form(X), y))


def test_a_sparse_table_too_large_to_densify():
    random = np.random.default_rng(4)
    X = sparse.random_array((100_000, 100_000), density=2e-5, rng=random, format="csr")
    X = sparse.hstack([X, random.random((100_000, 1))], format="csr")
    y = X[:, [-1]].toarray().ravel() > 0.5
    assert np.abs(boosting.train(EXACT_FIT, X, y, max_depth=2).predict(X) - y).mean() < 0.01


def test_a_large_offset_in_the_target_changes_nothing_else():
    X, y = few_valued(5)
    plain, moved = (
        boosting.train({"num_round": 20, "max_depth": 3}, X, y + offset) for offset in (0, 1e10)
    )
    np.testing.assert_allclose(moved.predict(X) - 1e10, plain.predict(X), atol=1e-3)


def test_zero_weight_rows_change_nothing():
    frame, y = mixed(6)
    frame["real"] = np.random.default_rng(6).normal(size=len(y))
    weight = np.arange(len(y)) % 3 * 1.0
    params, kept = {"subsample": 0.7, "num_round": 10}, weight > 0
    with_them = boosting.train(params, frame, np.where(kept, y, 1e12), weight=weight)
    assert same_trees(with_them, boosting.train(params, frame[kept], y[kept], weight=weight[kept]))


@pytest.mark.parametrize(
    ("objective", "huge"),
    [("reg:squarederror", "target"), ("reg:squarederror", "weight"), ("binary:logistic", "weight")],
)
@pytest.mark.parametrize("shape", ["dense", "categories"])
def test_a_few_huge_rows_do_not_ruin_the_rest(objective, huge, shape):
    X, signal = mixed(7, 4000, (12,) if shape == "categories" else ())
    y, weight = labels_for(objective, signal), np.ones(len(X))
    X["flag"] = np.arange(len(X)) < 3
    params = {"objective": objective, "base_score": 0.5, "num_round": 30, "max_depth": 5}
    clean = boosting.train(params, X, y).predict(X)
    spoilt = y.copy()
    (spoilt if huge == "target" else weight)[:3] = 1e12
    found = boosting.train(params, X, spoilt, weight=weight).predict(X)
    assert np.mean((found - y)[3:] ** 2) < 1.3 * np.mean((clean - y)[3:] ** 2)


def test_the_input_is_left_as_it_was():
    X, y = few_valued(8)
    X.flags.writeable = y.flags.writeable = False
    before = X.copy()
    boosting.train({"num_round": 2}, X, y, weight=abs(y)).predict(X)
    assert np.array_equal(X, before, equal_nan=True)


X, Y = few_valued(9, 50)
FRAME = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(c=["x", "y"] * 25)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"max_dept": 3}, {}, "Unknown parameter 'max_dept'. Did you mean 'max_depth'"),
        ({}, {"evals": []}, "Did you mean 'eval_set'"),
        ({}, {"init_model": "model.zip"}, "must be a boosting.Model"),
        ({}, {"callbacks": [3]}, "callbacks must be functions"),
        ({}, {"X": object()}, "must be an array"),
        ({}, {"y": np.ma.masked_less(Y, 0)}, "masked"),
        ({"eta": -1}, {}, "eta must be a number"),
        ({"max_depth": 2.5}, {}, "max_depth must be a whole number"),
        ({"subsample": float("nan")}, {}, "subsample must be"),
        ({"objective": "binary"}, {}, "objective must be one of"),
        ({"eta": 0.1, "learning_rate": 0.2}, {}, "contradicts"),
        ({"eval_metric": "rsme"}, {}, "rmse"),
        ({"early_stopping_rounds": 5}, {}, "needs an eval_set"),
        ({"objective": "binary:logistic"}, {}, "needs labels from 0 to 1"),
        ({"objective": "multi:softprob"}, {}, "whole numbers"),
        ({"objective": "count:poisson"}, {}, "of 0 or more"),
        ({"objective": "rank:pairwise"}, {}, "qid or group"),
        ({"monotone_constraints": {"z": 1}}, {}, "names no column"),
        ({"monotone_constraints": {"c": 1}}, {"X": FRAME}, "cannot be monotone"),
        ({}, {"y": np.append(Y[1:], np.nan)}, "y is NaN or infinite in row 49"),
        ({}, {"y": Y[1:]}, "X has 50 rows"),
        ({}, {"y": ["a"] * 50}, "y must hold numbers"),
        ({}, {"y": Y * 1e200}, "overflowed"),
        ({}, {"X": X[:0], "y": Y[:0]}, "empty"),
        ({}, {"X": X[:, :0]}, "empty"),
        ({}, {"X": X[:, 0]}, "rows and columns"),
        ({}, {"X": [["a"]] * 50}, "not numeric"),
        ({}, {"X": FRAME[["a", "a"]]}, "repeat"),
        ({}, {"weight": -np.ones(50)}, "negative"),
        ({}, {"weight": np.zeros(50)}, "weights are zero"),
        ({}, {"base_margin": np.ones((50, 2))}, "base_margin has shape"),
        ({}, {"eval_set": [(X[:, :3], Y)]}, "validation_0: X has 3 columns"),
    ],
)
def test_bad_training_input_is_named(params, arguments, message):
    with pytest.raises(ValueError, match=message):
        boosting.train(params, **({"X": X, "y": Y} | arguments))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FRAME.drop(columns="b"), r"lacks .*\['b'\]"),
        (FRAME.assign(a="word"), "'a' held a number in training"),
        (FRAME.assign(c=1), "'c' had levels like 'x'"),
        (X, "6 columns, but the model has 3"),
    ],
)
def test_bad_prediction_input_is_named(table, message):
    with pytest.raises(ValueError, match=message):
        boosting.train({"num_round": 1}, FRAME, Y).predict(table)
