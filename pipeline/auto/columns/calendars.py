"""Columns that only spell out when a row happens.

Across a split in time, a month or a day names one stretch of the past, and models learn it by
heart. They get those parts of the time that train shows to recur, and no others.
"""

import pandas as pd

from features._core.times import wall_clock
from pipeline.auto.main_table import MainTable
from pipeline.data.key_matching import matched_rows
from pipeline.data.values import at_random

_PROBES = 2000
_LEAST_AGREEMENT = 0.7  # A local day is not always the day in UTC.


def calendar_columns(main: MainTable) -> list[str]:
    """The main table's own."""
    probes = at_random(main.both, _PROBES)
    return _spelling_time(main, probes, probes[main.of_kind("number", "code")])


def joined_calendar_columns(main: MainTable, table: pd.DataFrame, by: dict[str, str]) -> list[str]:
    """Those of a side table that the main table looks up."""
    probes = at_random(main.both, _PROBES)
    found = matched_rows(probes, table, by)
    return _spelling_time(main, probes[found >= 0], table.iloc[found[found >= 0]])


def _spelling_time(main: MainTable, probes: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    """`table` has a row for each probe."""
    time = main.config.competition.time.value
    if not time or time not in probes or probes[time].dtype.kind != "M" or probes.empty:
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
