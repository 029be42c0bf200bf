"""Keys that name a period, and which columns of a period's row are known before it.

Calendars, plans and weather are. No value shows when it was recorded, so names and shapes have to.
What they leave in doubt counts as a result of its period.
"""

import numpy as np
import pandas as pd

from pipeline.data.column_kinds import kind_of
from pipeline.data.column_names import (
    has_word,
    is_calendar_name,
    is_named,
    is_period_name,
    name_key,
    words,
)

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
_MOST_OVERLAP = 1.5  # how many periods are running at a row's time, on average
_FEWEST_ROWS = 20  # in a period whose name does not say that it is one


def follow_in_time(keys: pd.DataFrame, times: pd.Series) -> bool:
    """A year's rows do, and a month's do not if train has several years."""
    ranks = times.rank(pct=True)
    groups = ranks.groupby([keys[name] for name in keys])
    is_named = all(map(is_period_name, keys)) or keys.iloc[:, 0].equals(times)
    if groups.ngroups < 2 or not (is_named or groups.ngroups <= len(keys) / _FEWEST_ROWS):
        return False
    ordered = np.sort(ranks.dropna())
    first = np.searchsorted(ordered, groups.quantile(0.01).dropna())  # A few rows may be misdated.
    last = np.searchsorted(ordered, groups.quantile(0.99).dropna(), side="right")
    return bool((last - first).sum() <= _MOST_OVERLAP * len(ordered))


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
    categories = [column for column in table if _is_category(table[column])]

    def is_vouched_for(column: str) -> bool:
        parts = set(words(column))
        is_listed = "price" in parts and bool(parts & {"list", "sell", "shelf"})
        is_day = is_calendar_name(column) or {"day", "week"} <= parts
        is_of_day = (
            is_shared and column in categories and is_named(column, "event", "season", "school")
        )
        is_holiday = column in categories and is_named(name, *_HOLIDAYS)
        is_planned = is_named(name, *_PLANS) or is_named(column, *signs)
        is_planned |= name_key(column).startswith(signs)  # as MarkDown does
        return is_listed or is_day or is_of_day or is_holiday or is_planned

    found = [column for column in table if is_vouched_for(column)]
    if is_shared and is_daily and {*found, *categories} == set(table) and is_neutral_name(name):
        found = list(table)  # Nothing but categories and flags for each day: a calendar.
    return [c for c in found if is_neutral_name(c) or is_named(c, "planned", "forecast", "budget")]


def is_neutral_name(name: str) -> bool:
    """Whether the name says nothing of results."""
    return not has_word(name, _RESULTS)


def _is_category(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf" or kind_of(column).n_unique <= 2
