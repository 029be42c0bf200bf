import numpy as np
import pandas as pd
import pytest

from features import Source, derive
from features._core.arguments import MissingColumnError
from features.expressions import columns_in, evaluate, holds

TABLE = pd.DataFrame(
    {"a": [1, 6, 3], "b": [2.0, np.nan, 4.0], "my text": ["x", None, "z"]}, index=[9, 9, 2]
)


def test_expressions_agree_with_pandas():
    before = TABLE.copy()
    columns = {"ratio": "A / b", "filled": "coalesce(ratio, -1)", "one": "1.5"}
    found = derive(TABLE, columns | {"upper": 'upper("my text")'})
    ratio = TABLE["a"] / TABLE["b"]
    expected = {"ratio": ratio, "filled": ratio.fillna(-1), "one": 1.5}
    expected["upper"] = TABLE["my text"].str.upper()
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected))
    assert TABLE.equals(before)


def test_a_long_table_keeps_its_order():
    table = pd.DataFrame({"a": np.arange(500_000)})
    np.testing.assert_array_equal(evaluate(table, "a * 2"), table["a"] * 2)


def test_an_unknown_condition_does_not_hold():
    assert holds(TABLE, "b > 2").tolist() == [False, False, True]
    with pytest.raises(ValueError, match="must be a condition"):
        holds(TABLE, "a")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "-03:00"])
def test_hours_follow_the_wall_clock(zone):
    table = pd.DataFrame({"t": pd.to_datetime(["2020-01-01 23:00"]).tz_localize(zone)})
    assert evaluate(table, "hour(t)").tolist() == [23]


def test_columns_in():
    assert columns_in("B + length('a') + \"my text\"", TABLE.columns) == ["b", "my text"]
    assert columns_in("my text", TABLE.columns) == ["my text"]


def test_columns_that_differ_only_in_case():
    table = pd.DataFrame({"a": [1], "A": [10]})
    assert derive(table, {"x": "a + 1", "y": "A + 1"}).iloc[0].tolist() == [2, 11]
    assert evaluate(table, """a - 2 * "A" + length('a A')""").tolist() == [-16]
    with pytest.raises(ValueError, match="spell it exactly"):
        evaluate(table.add_suffix("b"), "aB + 1")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("a +", "cannot read"),
        ("my_text || 'x'", "did you mean 'my text'"),
        ("avg(a)", "one value for each row"),
        ("lag(a) OVER ()", "a window function"),
        ("(SELECT 1)", "a subquery"),
        ("#1", "position"),
        ("a + random()", "same values in every run"),
        ("year(current_date)", "same values in every run"),
        ("[a, a]", "not a number"),
    ],
)
def test_mistakes(expression, message):
    with pytest.raises(ValueError, match=message):
        evaluate(TABLE, expression)


def test_a_missing_column_is_named_by_the_error_itself():
    with pytest.raises(MissingColumnError, match=r"^sales: in 'A \+ cost'") as caught:
        Source(TABLE, name="sales").evaluate("A + cost")
    assert caught.value.column == "cost"


def test_a_lambdas_parameter_is_not_taken_for_a_missing_column():
    with pytest.raises(ValueError, match="no_such_function") as caught:
        evaluate(TABLE, "no_such_function([x + 1 for x in [a]])")
    assert not isinstance(caught.value, MissingColumnError)
