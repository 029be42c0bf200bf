"""Calendar parts of a time column."""

from collections.abc import Callable, Sequence

import pandas as pd

from features.steps import rowwise

_PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "year": lambda times: times.dt.year,
    "month": lambda times: times.dt.month,
    "day": lambda times: times.dt.day,
    "weekday": lambda times: times.dt.day_of_week,
    "hour": lambda times: times.dt.hour,
    "minute_of_day": lambda times: times.dt.hour * 60 + times.dt.minute,
}


@rowwise
def calendar_parts(table: pd.DataFrame, column: str, parts: Sequence[str]) -> pd.DataFrame:
    """Take `parts` from a time column, in the column's own time zone. Monday is weekday 0.

    >>> table = pd.DataFrame({"at": pd.to_datetime(["2013-01-01 05:15"])})
    >>> calendar_parts(table, "at", ["weekday", "minute_of_day"])
       at_weekday  at_minute_of_day
    0           1               315
    """
    if unknown := [part for part in parts if part not in _PARTS]:
        raise ValueError(f"unknown parts {unknown}; choose from {', '.join(_PARTS)}")
    times = table[column]
    if not pd.api.types.is_datetime64_any_dtype(times):
        raise ValueError(f"column {column!r} holds {times.dtype}, not times")
    return pd.DataFrame(
        {f"{column}_{part}": _PARTS[part](times) for part in parts}, index=table.index
    )
