import numpy as np
import pandas as pd
import pytest

from features import aggregate

DATES = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02", None]))


def counts(left, right):
    table, source = pd.DataFrame({"a": left}), pd.DataFrame({"b": right})
    return list(aggregate(table, source, {"a": "b"}, {"*": "count"})["count"])


@pytest.mark.parametrize(
    ("values", "types"),
    [
        (
            [1, 2, None],
            ["float64", "float32", "Int64", "Int8", "object", "category", "int64[pyarrow]"],
        ),
        (["x", "y", None], ["str", "string", "object", "category", "string[python]"]),
        (DATES, ["datetime64[s]", "datetime64[ns]", "category", "object"]),
    ],
)
def test_types_of_one_kind_match_and_missing_keys_do_not(values, types):
    for left in types:
        for right in types:
            source = pd.Series(values, dtype=right).iloc[[1, 2, 1, 2]]
            assert counts(pd.Series(values, dtype=left), source) == [0, 2, 0], (left, right)


def test_integers_of_any_size():
    assert counts([3, 1, 2], [1.0, 1.5, 3.0, 3.0]) == [2, 1, 0]
    assert counts([1.0, 1.5], np.int8([1, 1, -128])) == [2, 0]
    assert counts(np.int8([-128, 127]), np.uint64([127, 2**63])) == [0, 1]
    assert counts([2**53, 2**53 + 1], [2.0**53]) == [1, 0]
    assert counts([-(2**63), 2**63 - 1], [2**63 - 1, 0]) == [0, 1]
    assert counts([2**63 - 2, 2**63 - 1], [2**63 - 1, -(2**63)]) == [0, 1]
    assert counts([True, False], [1, 1, 2]) == [2, 0]
    assert counts(["x"], [np.nan]) == [0]


def test_several_keys_agree_with_a_merge():
    random = np.random.default_rng(0)
    table, source = (
        pd.DataFrame({
            "a": random.choice(["x", "y", "z", None], size),
            "b": random.choice([1, 2, 9, np.nan], size),
            "c": random.integers(4, size=size) * 10**12,
        })
        for size in (50, 300)
    )  # fmt: skip
    expected = table.merge(source.value_counts().reset_index(), how="left")["count"].fillna(0)
    assert list(aggregate(table, source, list("abc"), {"*": "count"})["count"]) == list(expected)


@pytest.mark.parametrize(
    ("left", "right"),
    [([1], ["1"]), (DATES, ["2020-01-01"]), (DATES, [1]), (DATES, DATES.dt.tz_localize("UTC"))],
)
def test_mismatched_types_name_both_columns(left, right):
    with pytest.raises(ValueError, match=r"'a' holds .* 'b' of the source holds"):
        counts(left, right)
