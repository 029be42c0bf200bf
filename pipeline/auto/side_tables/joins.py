"""The keys by which one table leads to another, and whether they find one row or many."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.auto.inputs.ids import is_id_name
from pipeline.data.column_kinds import is_whole
from pipeline.data.column_names import words
from pipeline.data.key_matching import matched_rows, spelled
from pipeline.data.readers.columns import name_key

_LEAST_MATCH = 0.3
_MOST_PAIRS = 6


@dataclass
class Keyed:
    """A table, with the values of each column that could be a key."""

    name: str
    frame: pd.DataFrame
    id: str | None = None  # of the main table
    share: float = 1.0  # of its rows that `frame` holds
    levels: dict[str, pd.Index] = field(init=False)

    def __post_init__(self) -> None:
        self.levels = {}
        for name, column in self.frame.items():
            if column.dtype.kind not in "bf" or is_whole(column):
                values = column.dropna().drop_duplicates()
                if len(values) > 1:
                    self.levels[name] = pd.Index(spelled(values))

    def is_date(self, column: str) -> bool:
        return bool(self.frame[column].dtype.kind == "M")

    def clock(self, column: str) -> bool | None:
        """Whether its dates have a zone. Those with and those without cannot be joined."""
        return self.frame[column].dt.tz is not None if self.is_date(column) else None

    def is_unique(self, columns: list[str]) -> bool:
        if np.prod([float(len(self.levels[name])) for name in columns]) < len(self.frame) / 2:
            return False
        return not self.frame[columns].dropna().duplicated().any()


class Link(NamedTuple):
    by: dict[str, str]  # from the parent's columns to the table's
    is_lookup: bool


def find_links(parent: Keyed, table: Keyed) -> list[Link]:
    """Several, where several of the parent's columns name rows of the table."""
    pairs = _pairs(parent, table)[:_MOST_PAIRS]
    for size in (1, 2, 3):
        found = [
            Link(dict(keys), True)
            for keys in combinations(pairs, size)
            if len(dict(keys)) == len(set(dict(keys).values())) == size
            and _finds_one(parent, table, dict(keys))
        ]
        if found:
            alike = [link for link in found if [*link.by.values()] == [*found[0].by.values()]]
            return alike[:3] if size == 1 else found[:1]
    labels = [(a, b) for a, b in pairs if not table.is_date(b) and _is_key(parent, table, a, b)]
    return [Link(dict(each), False) for each in [labels[:1] or _shared_dates(table, pairs)] if each]


def _shared_dates(table: Keyed, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """A few readings for each date, as from several weather stations."""
    dates = [(ours, theirs) for ours, theirs in pairs if table.is_date(theirs)]
    return [(a, b) for a, b in dates[:1] if table.frame[b].value_counts().std() < 0.5]


def _is_key(parent: Keyed, table: Keyed, ours: str, theirs: str) -> bool:
    """Two tables may both have a `year` or a `type` that links nothing."""
    is_unique = len(parent.levels[ours]) == len(parent.frame)
    is_text = parent.frame[ours].dtype.kind not in "iuf"
    is_named = is_id_name(ours) or is_id_name(theirs) or theirs == table.frame.columns[0]
    return is_unique or is_named or (is_text and len(table.levels[theirs]) >= 20)


def _finds_one(parent: Keyed, table: Keyed, by: dict[str, str]) -> bool:
    if not table.is_unique(list(by.values())):
        return False
    dates = [name for name in by.values() if table.is_date(name)]
    if dates and len(by) > 1 and len(table.levels[dates[0]]) > len(table.frame) / 1.5:
        return False  # events, each with a time of its own, and not a calendar
    rate = (matched_rows(parent.frame, table.frame, by) >= 0).mean() / table.share
    # A log of events meets a row's own date now and then; a calendar does nearly always.
    return bool(rate >= (0.8 if dates else _LEAST_MATCH if len(by) > 1 else 0.02))


def _pairs(parent: Keyed, table: Keyed) -> list[tuple[str, str]]:
    """Columns of the two that hold the same things, the finest first."""
    found = []
    referred = any(_names_table(name, table.name) for name in parent.levels if name != parent.id)
    for ours, our_levels in parent.levels.items():
        for theirs, their_levels in table.levels.items():
            if parent.clock(ours) != table.clock(theirs):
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
            shared = len(our_levels.intersection(their_levels))
            # A sample lacks some of the values that its table has.
            of_ours = shared / len(our_levels) / table.share
            of_theirs = shared / len(their_levels) / parent.share
            if is_named and words(theirs) != ["id"]:
                is_pair = max(of_ours, of_theirs) >= 0.5
            elif is_named and ours != parent.id:
                is_pair = of_ours >= 0.5
            elif is_named or str(our_levels[0]).isdecimal():  # Small numbers meet by chance.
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
