import pandas as pd
import pytest

from features import calendar_parts


def test_parts_are_local_and_missing_times_stay_missing():
    times = pd.to_datetime(["2014-01-01 02:30Z", None]).tz_convert("America/New_York")
    parts = ["year", "month", "day", "weekday", "hour", "minute_of_day"]
    result = calendar_parts(pd.DataFrame({"at": times}), "at", parts)
    assert list(result.iloc[0]) == [2013, 12, 31, 1, 21, 21 * 60 + 30]
    assert result.iloc[1].isna().all()


def test_mistakes():
    table = pd.DataFrame({"at": ["Monday"]})
    with pytest.raises(ValueError, match="choose from year"):
        calendar_parts(table, "at", ["era"])
    with pytest.raises(ValueError, match="not times"):
        calendar_parts(table, "at", ["year"])


def test_weeks_and_month_ends():
    table = pd.DataFrame({"at": pd.to_datetime(["2021-01-03 04:05", "2020-02-10 00:00", None])})
    expected = {"quarter": [1, 1], "week": [53, 7], "week_of_month": [1, 2], "minute": [5, 0]}
    expected |= {"day_of_year": [3, 41], "days_in_month": [31, 29], "days_to_month_end": [28, 19]}
    expected |= {"is_weekend": [1, 0], "hour_of_week": [148, 0]}
    for rows in (table, table[:2]):
        result = calendar_parts(rows, "at", list(expected))
        assert {part: list(result[f"at_{part}"][:2]) for part in expected} == expected
        assert result[2:].isna().all(axis=None)
