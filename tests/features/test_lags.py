import numpy as np
import pandas as pd
import pytest

from features import Source, lag
from tests.features.worlds import DAY, assert_close, eligible, world


@pytest.mark.parametrize("statistic", [None, "mean", "last", "count", "median"])
@pytest.mark.parametrize("static", [False, True])
def test_lags_agree_with_a_scan(statistic, static):
    table, source = world(0, children=1500 if statistic else 600)
    source = source if statistic else source.drop_duplicates(["key", "at"])
    source["published"] = (source["at"] + np.arange(len(source)) % 6 * DAY).mask(source["y"] > 150)
    table["origin"] = table["at"] - np.arange(len(table)) % 3 * DAY
    result = lag(
        table, Source(source, "published", static, "at"), "key", "amount", ["0d", "4d", "1w"],
        "at", [["4d", "1w"]], statistic, cutoff="origin",
    )  # fmt: skip
    name, expected = "amount" + (f"_{statistic}" if statistic else ""), {}
    for title, days in {"0d": 0, "4d": 4, "1w": 7}.items():
        values = []
        for row in table.itertuples():
            own = eligible(source, row, False).sort_values("published", kind="stable")
            own = own[
                (own["at"] == row.at - days * DAY) & ((own["published"] < row.origin) | static)
            ]
            amounts = own["amount"].dropna()
            values.append(
                amounts.tail(1).max() if statistic in (None, "last") else amounts.agg(statistic)
            )
        assert_close(result[f"{name}_lag_{title}"], values)
        expected[title] = np.array(values, float)
    assert_close(result[f"{name}_diff_4d_1w"], expected["4d"] - expected["1w"])


def test_a_row_sees_neither_itself_nor_the_future():
    sales = pd.DataFrame({"day": [1, 2, 3], "sold": [1, 2, 4]})
    result = lag(sales, Source(sales, "day"), None, "sold", [-1, 0, 1, 2], "day", differences=True)
    assert result[["sold_lag_minus1", "sold_lag_0"]].isna().all(axis=None)
    assert_close(result["sold_diff_1_2"], [None, None, 1])


def test_days_follow_the_wall_clock_and_months_the_calendar():
    days = pd.date_range("2021-01-01", "2021-12-31", tz="America/New_York")
    table = pd.DataFrame({"day": days, "number": days.day_of_year})
    result = lag(table, Source(table, "day"), None, "number", ["1d", "24h", "1mo"], "day")
    assert_close(result["number_lag_1d"], table["number"].shift())
    assert (
        result["number_lag_24h"].isna().sum() == 3
    )  # The first day, and two changes of the clock.
    assert list(result["number_lag_1mo"][[31, 89]]) == [1, 59]


def test_several_rows_at_one_time_are_named():
    sales = pd.DataFrame({"shop": "a", "day": [1, 1, 2], "sold": 1})
    with pytest.raises(ValueError, match="several rows with shop = a, day = 1"):
        lag(sales, Source(sales, "day"), "shop", "sold", 1, "day")
    with pytest.raises(ValueError, match="undated"):
        lag(sales, Source(sales, time="day"), "shop", "sold", 1, "day")
