import numpy as np
import pandas as pd
import pytest

from features import row_statistics


def test_statistics_agree_with_pandas():
    values = np.random.default_rng(0).choice([-2, 0, 1, 5, np.nan], (50, 3))
    values[0] = np.nan
    numbers = pd.DataFrame(values, columns=list("abc"), index=range(100, 150))
    expected = {
        "row_sum": numbers.sum(axis=1),
        "row_min": numbers.min(axis=1),
        "row_max": numbers.max(axis=1),
        "row_nonzero": numbers.fillna(0).ne(0).sum(axis=1),
        "row_missing": numbers.isna().sum(axis=1),
    }
    result = row_statistics(numbers.assign(text="x"), ["sum", "min", "max", "nonzero", "missing"])
    pd.testing.assert_frame_equal(result, pd.DataFrame(expected))


def test_chosen_columns():
    table = pd.DataFrame({"a": [1], "b": [2], "c": [4]})
    assert row_statistics(table, ["sum"], columns=["a", "c"])["row_sum"].item() == 5


def test_mistakes():
    with pytest.raises(ValueError, match="choose from sum"):
        row_statistics(pd.DataFrame({"a": [1]}), ["total"])
    with pytest.raises(ValueError, match="no number columns"):
        row_statistics(pd.DataFrame({"a": ["x"]}), ["sum"])


def test_moments_positions_and_counts_agree_with_pandas():
    values = np.random.default_rng(1).choice([-2, 0, 1, 5, np.nan, np.nan], (200, 4))
    values[0] = np.nan
    numbers = pd.DataFrame(values)
    some = numbers.dropna(how="all")
    expected = {
        "mean": numbers.mean(axis=1),
        "std": numbers.std(axis=1),
        "median": some.median(axis=1),
        "argmin": some.idxmin(axis=1),
        "argmax": some.idxmax(axis=1),
        "distinct": numbers.nunique(axis=1),
    }
    result = row_statistics(numbers, list(expected), equal_to=[5], prefix="all")
    expected["equal_5"] = numbers.eq(5).sum(axis=1)
    pd.testing.assert_frame_equal(result, pd.DataFrame(expected).add_prefix("all_"))
