"""Calendar parts of a time column."""

from collections.abc import Callable, Sequence

import pandas as pd

from features._core.arguments import some_of
from features._core.columns import column_of
from features._core.times import wall_clock
from features.steps import rowwise, traits

_PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "year": lambda times: times.dt.year,
    "quarter": lambda times: times.dt.quarter,
    "month": lambda times: times.dt.month,
    "week": lambda times: times.dt.isocalendar().week.astype(times.dt.month.dtype),
    "week_of_month": lambda times: (times.dt.day + 6) // 7,
    "day": lambda times: times.dt.day,
    "day_of_year": lambda times: times.dt.day_of_year,
    "days_in_month": lambda times: times.dt.days_in_month,
    "days_to_month_end": lambda times: times.dt.days_in_month - times.dt.day,
    "weekday": lambda times: times.dt.day_of_week,
    "is_weekend": lambda times: times.dt.day_of_week // 5,
    "hour": lambda times: times.dt.hour,
    "hour_of_week": lambda times: times.dt.day_of_week * 24 + times.dt.hour,
    "minute": lambda times: times.dt.minute,
    "minute_of_day": lambda times: times.dt.hour * 60 + times.dt.minute,
}


@traits(options=["parts"])
@rowwise
def calendar_parts(table: pd.DataFrame, column: str, parts: str | Sequence[str]) -> pd.DataFrame:
    """Parts of a date, in the column's own time zone.

    Where rows differ in their zones, a column `NAME (offset)` gives each one's minutes from UTC.

    Args:
        table: The rows that get the new columns.
        column: A column of dates.
        parts: Any of `year`, `quarter`, `month`, `week` (ISO), `week_of_month`, `day`,
            `day_of_year`, `days_in_month`, `days_to_month_end`, `weekday` (Monday is 0),
            `is_weekend`, `hour`, `hour_of_week`, `minute` and `minute_of_day`.

    Returns:
        A column `COLUMN_PART` for each part.

    Examples:
        >>> table = pd.DataFrame({"at": pd.to_datetime(["2013-01-01 05:15"])})
        >>> calendar_parts(table, "at", ["weekday", "minute_of_day"])
           at_weekday  at_minute_of_day
        0           1               315
    """
    parts = some_of("part", parts, _PARTS)
    times = column_of(table, column, "the table")
    if not pd.api.types.is_datetime64_any_dtype(times):
        raise ValueError(f"column {column!r} holds {times.dtype}, not times")
    times = wall_clock(table, column)
    return pd.DataFrame({f"{column}_{part}": _PARTS[part](times) for part in parts}, table.index)
