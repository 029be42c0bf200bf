"""Which columns of a period's row are known before the period: calendars, plans and weather.

No value shows when it was recorded, so names and shapes have to. What they leave in doubt counts
as a result of its period.
"""

import pandas as pd

from pipeline.auto.columns.calendars import is_named_as_part
from pipeline.auto.decisions import is_named
from pipeline.data.column_kinds import kind_of
from pipeline.data.column_names import words
from pipeline.data.readers.columns import name_key

_HOLIDAYS = ("holiday", "festiv", "vacation", "christmas", "easter", "payday")
_DAYS = ("weekend", "weekday", "workday", "workingday", "dayofweek", "sunrise", "sunset")
_PLANS = ("promo", "onpromo", "markdown", "discount", "planned", "scheduled", "forecast", "budget")
_WEATHER = ("weather", "meteo", "climate", "rain", "snow", "precip", "sunshine")
_OUTDOORS = ("temp", "tmax", "tmin", "tavg", "wind", "humid", "dew", "cloud")  # or of a machine
_RESULTS = {
    *("actual", "sales", "sold", "revenue", "units", "orders", "customers", "visitors", "redeemed"),
    *("result", "results", "outcome", "score", "won", "winner", "wins", "up", "down", "return"),
    *("log", "logs", "incident", "incidents", "outage", "outages", "status", "stats", "error"),
}


def known_in_advance(
    name: str, table: pd.DataFrame, is_shared: bool, is_daily: bool, has_weather: bool
) -> list[str]:
    """`table` lacks its keys. It `is_shared` if these name only a period, and no shop or team.

    Without `has_weather`, the weather is a result like any other.
    """
    outside = _WEATHER * has_weather
    if is_named(name, *outside):
        return list(table)
    signs = (*_HOLIDAYS, *_DAYS, *_PLANS, *outside, *_OUTDOORS * (is_shared and has_weather))
    labels = [column for column in table if _is_label(table[column])]

    def is_vouched_for(column: str) -> bool:
        parts = set(words(column))
        is_listed = "price" in parts and bool(parts & {"list", "sell", "shelf"})
        is_day = is_named_as_part(column) or {"day", "week"} <= parts
        is_of_day = is_shared and column in labels and is_named(column, "event", "season", "school")
        is_holiday = column in labels and is_named(name, *_HOLIDAYS)
        is_planned = is_named(name, *_PLANS) or is_named(column, *signs)
        is_planned |= name_key(column).startswith(signs)  # as MarkDown does
        return is_listed or is_day or is_of_day or is_holiday or is_planned

    found = [column for column in table if is_vouched_for(column)]
    if is_shared and is_daily and {*found, *labels} == set(table) and is_plain(name):
        found = list(table)  # Nothing but labels and flags for each day: a calendar.
    return [c for c in found if is_plain(c) or is_named(c, "planned", "forecast", "budget")]


def is_plain(name: str) -> bool:
    """Whether the name says nothing of results."""
    return not _RESULTS & set(words(name))


def _is_label(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf" or kind_of(column).levels <= 2
