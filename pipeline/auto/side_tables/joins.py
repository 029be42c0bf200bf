"""The keys by which one table leads to another, and whether they find one row or many."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.data.column_names import is_id_name, name_key, words
from pipeline.data.key_matching import matched_rows, spelled
from pipeline.data.values import is_whole

_LEAST_MATCH = 0.3
_MOST_PAIRS = 6


@dataclass(eq=False)
class Joinable:
    """A table whose keys are to be found."""

    name: str
    frame: pd.DataFrame
    id: str | None = None  # of the main table
    share: float = 1.0  # of its rows that `frame` holds
    series: Sequence[str] = ()  # the columns that name one of the main table's

    @cached_property
    def key_values(self) -> dict[str, pd.Index]:
        """The distinct values of each column that could be a key."""
        columns = {n: c for n, c in self.frame.items() if c.dtype.kind not in "bf" or is_whole(c)}
        values = {name: column.dropna().drop_duplicates() for name, column in columns.items()}
        return {name: pd.Index(spelled(own)) for name, own in values.items() if len(own) > 1}

    def is_date(self, column: str) -> bool:
        return bool(self.frame[column].dtype.kind == "M")

    def has_zone(self, column: str) -> bool | None:
        """None, but for dates. Those with a zone and those without cannot be joined."""
        return self.frame[column].dt.tz is not None if self.is_date(column) else None

    def is_unique(self, columns: list[str]) -> bool:
        if np.prod([float(len(self.key_values[name])) for name in columns]) < len(self.frame) / 2:
            return False
        return not self.frame[columns].dropna().duplicated().any()


class Join(NamedTuple):
    by: dict[str, str]  # from the parent's columns to the table's
    is_lookup: bool


def find_joins(parent: Joinable, table: Joinable) -> list[Join]:
    """Several, where several of the parent's columns name rows of the table."""
    pairs = _pairs(parent, table)[:_MOST_PAIRS]
    for size in (1, 2, 3):
        found = [
            Join(dict(keys), True)
            for keys in combinations(pairs, size)
            if len(dict(keys)) == len(set(dict(keys).values())) == size
            and _finds_one(parent, table, dict(keys))
        ]
        if found:
            alike = [join for join in found if [*join.by.values()] == [*found[0].by.values()]]
            return alike[:3] if size == 1 else found[:1]
    of_series = {ours: theirs for ours, theirs in reversed(pairs) if ours in parent.series}
    is_finest = next((a for a, b in pairs if not table.is_date(b)), "") in of_series
    if is_finest and len(set(of_series.values())) == len(of_series):
        return [Join({key: of_series[key] for key in parent.series if key in of_series}, False)]
    shared = [(a, b) for a, b in pairs if not table.is_date(b) and _is_key(parent, table, a, b)]
    return [Join(dict([pair]), False) for pair in shared[:1] or _shared_dates(table, pairs)]


def _shared_dates(table: Joinable, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A few readings for each date, as from several weather stations."""
    dates = [(ours, theirs) for ours, theirs in pairs if table.is_date(theirs)]
    return [(a, b) for a, b in dates[:1] if table.frame[b].value_counts().std() < 0.5]


def _is_key(parent: Joinable, table: Joinable, ours: str, theirs: str) -> bool:
    """Two tables may both have a `year` or a `type` that joins nothing."""
    is_unique = len(parent.key_values[ours]) == len(parent.frame)
    is_text = parent.frame[ours].dtype.kind not in "iuf"
    is_named = is_id_name(ours) or is_id_name(theirs) or theirs == table.frame.columns[0]
    return is_unique or is_named or (is_text and len(table.key_values[theirs]) >= 20)


def _finds_one(parent: Joinable, table: Joinable, by: dict[str, str]) -> bool:
    if not table.is_unique(list(by.values())):
        return False
    dates = [name for name in by.values() if table.is_date(name)]
    if dates and len(by) > 1 and len(table.key_values[dates[0]]) > len(table.frame) / 1.5:
        return False  # events, each with a time of its own, and not a calendar
    rate = (matched_rows(parent.frame, table.frame, by) >= 0).mean() / table.share
    # A log of events meets a row's own date now and then; a calendar does nearly always.
    return bool(rate >= (0.8 if dates else _LEAST_MATCH if len(by) > 1 else 0.02))


def _pairs(parent: Joinable, table: Joinable) -> list[tuple[str, str]]:
    """Columns of the two that hold the same things, the finest first."""
    found = []
    referred = any(
        _names_table(name, table.name) for name in parent.key_values if name != parent.id
    )
    for ours, our_values in parent.key_values.items():
        for theirs, their_values in table.key_values.items():
            if parent.has_zone(ours) != table.has_zone(theirs):
                continue
            is_named = name_key(ours) == name_key(theirs)
            if is_named and words(ours) == ["id"] and (referred or parent.id is None):
                continue  # Each table has an id of its own.
            is_first = theirs == table.frame.columns[0] or words(theirs) == ["id"]
            is_named |= is_first and _names_table(ours, table.name) and table.is_unique([theirs])
            is_named |= words(ours) == ["id"] and _names_table(theirs, parent.name)
            is_named |= parent.id is not None and parent.is_date(ours)
            is_guess = ours == parent.id and is_id_name(theirs)
            are_words = all(c.dtype.kind in "OU" for c in (parent.frame[ours], table.frame[theirs]))
            if not (is_named or is_guess or are_words):
                continue
            shared = len(our_values.intersection(their_values))
            # A sample lacks some of the values that its table has.
            of_ours = shared / len(our_values) / table.share
            of_theirs = shared / len(their_values) / parent.share
            if is_named and words(theirs) != ["id"]:
                is_pair = max(of_ours, of_theirs) >= 0.5
            elif is_named and ours != parent.id:
                is_pair = of_ours >= 0.5
            elif is_named or str(our_values[0]).isdecimal():  # Small numbers meet by chance.
                is_pair = (is_named or is_guess) and of_theirs >= 0.95 and of_ours >= _LEAST_MATCH
            else:
                is_pair = shared >= 3 and max(of_ours, of_theirs) >= 0.8
            if is_pair:
                found.append((shared, is_named, ours, theirs))
    return [(ours, theirs) for *_, ours, theirs in sorted(found, key=lambda f: f[:2], reverse=True)]


def _names_table(column: str, table: str) -> bool:
    """As `store_id` names `stores.csv`."""
    stems = [word.removesuffix("y") for word in words(column) if word not in ("id", "code", "key")]
    return any(word.startswith(stem) for stem in stems[-1:] if stem[2:] for word in words(table))
