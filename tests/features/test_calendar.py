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
