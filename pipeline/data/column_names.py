"""Which names of columns are spellings of one name, and what the names suggest."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd

PERIODS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D"}  # pandas' codes
TIME_WORDS = {*PERIODS, "time", "timestamp", "date", "dt", "period", "era", "hour", "step"}
_PERIOD_WORDS = {*TIME_WORDS, "season", "round", "term", "semester", "gameweek", "matchday"}
_PERIOD_WORDS |= {"yr", "fy", "wk", "gw", "qtr"}
_MOMENT_WORDS = {"t", "ts", "epoch", "datetime", "minute", "second", "seconds"}
_CALENDAR_WORDS = {*PERIODS, "yr", "mnth", "wk"}
_FILLERS = {"of", "name", "num", "number", "no", "iso"}
_ID_WORDS = {"id", "key", "index", "uid", "uuid", "guid"}
_CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "type", "class", "category", "cat"}
_KEY_WORDS = {"id", "key", "code", "no", "number", "uid", "uuid", "name", "group", "subject"}
_KEY_WORDS |= {"patient", "user", "customer", "client", "person", "account", "session"}


def words(name: str) -> list[str]:
    """Of a name in any style: `MSSubClass`, `store_id`, `Order Date`."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def has_word(name: str, wanted: Iterable[str]) -> bool:
    return not set(words(name)).isdisjoint(wanted)


def is_named(name: str, *beginnings: str) -> bool:
    """Whether one of its words begins so."""
    return any(word.startswith(beginnings) for word in words(name))


def is_period_name(name: str) -> bool:
    return has_word(name, _PERIOD_WORDS)


def is_time_name(name: str) -> bool:
    """Of a period or of a moment, such as `created_at`."""
    return has_word(name, _PERIOD_WORDS | _MOMENT_WORDS) or words(name)[1:][-1:] == ["at"]


def is_calendar_name(name: str) -> bool:
    """Of a part of a date, such as `month_number`. The day of the week is none."""
    parts = set(words(name)) - _FILLERS
    return bool(parts) and parts <= _CALENDAR_WORDS and parts != {"day", "week"}


def is_id_name(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(words(name)[-1:] + words(name)[:1])


def is_row_id_name(name: str) -> bool:
    """As `customer_id` and `row_index` are. A `price_index` or a `key_count` measures something."""
    parts = words(name)
    is_plain = set(parts) <= {"index", "key", "row", "record", "line"}
    is_measure = not is_plain and has_word(name, ["index", "key"]) and parts[-1] != "key"
    return is_id_name(name) and not is_measure


def is_code_name(name: str) -> bool:
    """Of numbers that stand for categories."""
    return not _CODE_WORDS.isdisjoint(words(name)[-1:])


def is_named_as_key(name: str) -> bool:
    """Of something that several rows may share, such as a patient."""
    return has_word(name, _KEY_WORDS)


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """What two spellings of one name share."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def name_letters(name: str) -> str:
    """What `Passenger Id` and `PassengerId` share."""
    return name_key(name).replace("_", "").replace("-", "")


def spelling_of(name: str, names: Iterable[str]) -> str | None:
    """The name itself if it is among them, or else the only other spelling of it."""
    if name in (names := list(names)):
        return name
    key = name_key(name)
    alike = {other for other in names if name_key(other) == key}
    return alike.pop() if len(alike) == 1 else None


def is_name_among(name: str, names: Iterable[str]) -> bool:
    return name_key(name) in map(name_key, names)


def twins_among(names: Iterable[str]) -> set[str]:
    """The keys that several of these names share, as `t` and `T` do. Those match only exactly."""
    return {key for key, count in Counter(map(name_key, set(names))).items() if count > 1}


def respell(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Rename the columns that are other spellings of `names`."""
    exact = dict.fromkeys(names)
    spellings = {name_key(name): name for name in exact}
    twins = twins_among(table.columns) | twins_among(exact)

    def spelled(name: str) -> str:
        key = name_key(name)
        return name if key in twins else spellings.get(key, name)

    return table.rename(columns=spelled)
