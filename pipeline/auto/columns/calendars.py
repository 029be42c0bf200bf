"""Columns that only spell out when a row happens.

Across a split in time, a month or a day names one stretch of the past, and models learn it by
heart. They get those parts of the time that train shows to recur, and no others.
"""

import pandas as pd

from features.encoders.calendar import wall_clock
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_names import words
from pipeline.data.key_matching import matched_rows

_PARTS = {"year", "yr", "quarter", "month", "mnth", "week", "wk", "day"}
_FILLERS = {"of", "name", "num", "number", "no", "iso"}
_PROBES = 2000
_LEAST_AGREEMENT = 0.7  # A local day is not always the day in UTC.


def own_calendar(rows: MainTable) -> list[str]:
    """Of the main table."""
    probes = _probes(rows)
    return _spelling_time(rows, probes, probes[rows.named("number", "code")])


def looked_up_calendar(rows: MainTable, side: SideTable) -> list[str]:
    if not rows.draft.get("competition.time") or side.parent is not None:
        return []
    frame, by = side.table.frame, side.links[0].by
    is_calendar = any(side.table.is_date(key) for key in by.values())
    if not (is_calendar or side.is_lookup):
        return []
    probes = _probes(rows)
    found = matched_rows(probes, frame, by)
    named = [name for name in frame if is_calendar and is_named_as_part(name)]
    return named + _spelling_time(rows, probes[found >= 0], frame.iloc[found[found >= 0]])


def _probes(rows: MainTable) -> pd.DataFrame:
    return rows.both.sample(min(len(rows.both), _PROBES), random_state=0)


def is_named_as_part(name: str) -> bool:
    parts = set(words(name)) - _FILLERS
    return bool(parts) and parts <= _PARTS and parts != {"day", "week"}


def _spelling_time(rows: MainTable, probes: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    """`table` has a row for each probe."""
    time = rows.draft.get("competition.time")
    if time not in probes or probes[time].dtype.kind != "M" or probes.empty:
        return []
    when = wall_clock(probes, time).dt
    parts = [when.year, when.quarter, when.month, when.isocalendar().week, when.day]
    values = [part.to_numpy(float) for part in (*parts, when.day_of_year)]

    def agrees(column: pd.Series) -> bool:
        # Beyond what a column that mostly holds one value would by chance.
        chance = column.value_counts().max() / len(column)
        best = max((column.to_numpy(float) == part).mean() for part in values)
        return bool(best - chance > _LEAST_AGREEMENT * (1 - chance))

    numbers = table.select_dtypes("number", exclude="timedelta").dropna(axis=1, how="all")
    return [name for name, column in numbers.items() if agrees(column)]
