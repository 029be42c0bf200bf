import numpy as np
import pandas as pd
import pytest

from features import count, group_statistics


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "a": random.choice(["x", "y", "z", None], 200),
            "b": random.integers(20, size=200),
            "price": random.choice([1, 2, 5, 9, np.nan], 200),
        },
        index=range(500, 700),
    )


def test_counts_agree_with_pandas(table):
    expected = table.groupby(["a", "b"], dropna=False)["price"].transform("size")
    np.testing.assert_array_equal(count(table, [["a", "b"]])["a_x_b_count"], expected)
    shares = count(table, [["a", "b"]], share=True)["a_x_b_share"]
    np.testing.assert_allclose(shares, expected / 200, rtol=1e-6)


def test_a_row_outside_fit_is_counted_as_if_it_had_joined(table):
    fit = np.arange(200) < 150
    outside = count(table, ["a", "b"], True, 2, fit)
    for row in range(150, 200, 7):
        inside = count(table, ["a", "b"], True, 2, fit | (np.arange(200) == row))
        assert outside.iloc[row].equals(inside.iloc[row])


def test_statistics_agree_with_pandas(table):
    fit = np.arange(200) < 150
    names = {name: name for name in ["mean", "std", "min", "max", "median", "sum"]}
    names["distinct"] = "nunique"
    groups = table["price"].where(fit).groupby([table["a"], table["b"]], dropna=False)
    expected = {name: groups.transform(method) for name, method in names.items()}
    expected["difference"] = table["price"] - expected["mean"]
    expected["ratio"] = table["price"] / expected["mean"]
    found = group_statistics(table, [["a", "b"]], statistics=list(expected), fit=fit)
    assert list(found) == [f"price_{name}_by_a_x_b" for name in expected]
    np.testing.assert_allclose(found, pd.DataFrame(expected), atol=1e-5)


def test_distinct_takes_text(table):
    found = group_statistics(table, "b", "a", "distinct")["a_distinct_by_b"]
    np.testing.assert_array_equal(found, table.groupby("b")["a"].transform("nunique"))
    with pytest.raises(ValueError, match="'a' must hold numbers"):
        group_statistics(table, "b", "a", "mean")
    with pytest.raises(ValueError, match="unknown statistic 'mode'"):
        group_statistics(table, "b", statistics="mode")
