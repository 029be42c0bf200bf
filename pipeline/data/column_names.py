"""What the names of columns suggest, and how SQL spells them."""

import re
from numbers import Real

PERIODS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D"}  # pandas' codes
TIME_WORDS = {*PERIODS, "time", "timestamp", "date", "dt", "period", "era", "hour", "step"}
_PERIOD_WORDS = {*TIME_WORDS, "season", "round", "term", "semester", "gameweek", "matchday"}
_PERIOD_WORDS |= {"yr", "fy", "wk", "gw", "qtr"}
_MOMENT_WORDS = {"t", "ts", "epoch", "datetime", "minute", "second", "seconds"}


def words(name: str) -> list[str]:
    """Of a name in any style: `MSSubClass`, `store_id`, `Order Date`."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def is_period_name(name: str) -> bool:
    return bool(_PERIOD_WORDS & set(words(name)))


def is_time_name(name: str) -> bool:
    """Of a period or of a moment, such as `created_at`."""
    parts = words(name)
    return is_period_name(name) or bool(_MOMENT_WORDS & set(parts)) or parts[1:][-1:] == ["at"]


def quoted(column: str) -> str:
    """A column's name in SQL."""
    return '"' + column.replace('"', '""') + '"'


def literal(value: object) -> str:
    """A number, a time or a text in SQL."""
    return str(value) if isinstance(value, Real) else "'" + str(value).replace("'", "''") + "'"
