"""Side rows that describe a period, such as a season or a day, and are known once it is over."""

from collections.abc import Iterator
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.auto.frequency import Pace
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.period_keys import follow_in_time
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_kinds import is_whole
from pipeline.data.column_names import TIME_WORDS, is_period_name, literal, quoted, words
from pipeline.data.key_matching import matched_rows
from pipeline.data.tables import evaluated
from pipeline.errors import UserError

_GRAINS = {"YEAR": "Y", "QUARTER": "Q", "MONTH": "M", "DAY": "D", "HOUR": "h"}


class Period(NamedTuple):
    by: dict[str, str]  # from the columns that name it, above the table, to the table's
    known: str  # SQL for the last moment of each row's period, on the cutoff's clock
    pace: Pace
    is_current: bool  # Whether rows lead to the period that they lie in, and not to a past one.


def cutoff_of(rows: MainTable) -> str | None:
    return rows.draft.get("competition.cutoff") or rows.draft.get("competition.time") or None


def cutoffs(rows: MainTable) -> pd.Series:
    """Of train's rows, then test's."""
    return evaluated("competition.cutoff", rows.both, str(cutoff_of(rows)))


def find_period(rows: MainTable, side: SideTable) -> Period | None:
    """Of the keys by which rows reach the table, those whose values follow one another in time."""
    if cutoff_of(rows) is None or (above := side.rows_above(rows)) is None:
        return None
    frame, pairs = side.table.frame, dict(side.links[0].by)
    if rows.id in pairs:
        return None
    if not side.is_lookup and side.date is None:
        pairs |= {name: name for name in frame if name in above and is_period_name(name)}
    time = rows.draft.get("competition.time")
    times = rows.both[time] if time in rows.both else cutoffs(rows)
    dates = [(key,) for key in pairs if side.table.is_date(pairs[key])]
    for keys in [*dates, *(each for size in (3, 2, 1) for each in combinations(pairs, size))]:
        by = {key: pairs[key] for key in keys}
        found = matched_rows(above, frame, by)
        if (found >= 0).any() and (keys in dates or follow_in_time(above[list(keys)], times)):
            known, ends = _end(frame[list(by.values())], found, times)
            is_over = ends.take(found[found >= 0]).array < cutoffs(rows)[found >= 0].array
            return Period(by, _bare(known, frame), Pace.of(ends), bool(np.mean(is_over) < 0.5))
    return None


def _end(periods: pd.DataFrame, found: np.ndarray, times: pd.Series) -> tuple[str, pd.Series]:
    """SQL for the end of each row's period, and its values. `found` leads from `times` to rows."""
    latest = times[found >= 0].groupby(found[found >= 0]).max().dropna().sort_values()
    for expression in _readings(periods, times):
        if (ends := _on_clock(periods, expression, times)) is None:
            continue
        own = ends.take(latest.index).array
        is_date = periods.iloc[:, 0].dtype.kind == "M" and periods.shape[1] == 1
        is_over = np.mean(own[:-2] < latest.array[2:]) > 0.9 if len(own) > 2 else True
        if is_date or (np.mean(own >= latest.array) > 0.9 and is_over):
            return expression, ends
    # Any other spelling ends when the last of its rows happens.
    tests = [
        " AND ".join(f"{quoted(name)} = {_literal(value)}" for name, value in keys.items())
        for keys in periods.take(latest.index).to_dict("records")
    ]
    cases = (f"WHEN {test} THEN {_literal(end)}" for test, end in zip(tests, latest, strict=True))
    expression = f"CASE {' '.join(cases)} END"
    return expression, evaluated("known", periods, expression)


def _readings(periods: pd.DataFrame, times: pd.Series) -> Iterator[str]:
    """SQL for the usual ways to spell a period, which also serves for those that train lacks."""
    if periods.shape[1] == 2 and all(is_whole(periods[name].dropna()) for name in periods):
        for year, part in permutations(map(quoted, periods)):
            yield _month_end(year, part, times)
            yield _month_end(year, f"3 * {part}", times)
    if periods.shape[1] > 1:
        return
    column = periods.iloc[:, 0]
    name = quoted(str(column.name))
    if column.dtype.kind == "M":
        yield end_of_date(column, times)
        return
    year = f"TRY_CAST(regexp_extract({name}::TEXT, '[0-9]{{4}}') AS INT)"
    part = f"TRY_CAST(regexp_extract({name}::TEXT, '[0-9]{{4}}[^0-9]*([0-9]+)', 1) AS INT)"
    if times.dtype.kind != "M":
        yield from (name, year, f"{year} + 1")
    else:
        yield from (_month_end(year, month, times) for month in (part, f"3 * {part}", "12"))


def _month_end(year: str, month: str, times: pd.Series) -> str:
    zone = "::TIMESTAMPTZ" * (times.dtype.kind == "M" and times.dt.tz is not None)
    start = f"make_date(({year})::INT, 1, 1)"
    return f"({start} + to_months(({month})::INT) - INTERVAL 1 SECOND){zone}"


def end_of_date(dates: pd.Series, times: pd.Series) -> str:
    """A row dated by its day or month may tell of all of it, and so of a time within it."""
    name = quoted(str(dates.name))
    if times.dtype.kind != "M":
        return f"year({name})"
    ours, theirs = (each.dropna().drop_duplicates().dt.tz_localize(None) for each in (dates, times))
    for grain, code in _GRAINS.items():
        if _begin(ours, code):
            is_alike = _begin(theirs, code)
            if grain == "DAY" and len(ours) > 3 and ours.dt.day_of_week.nunique() == 1:
                grain = "WEEK"
                is_alike &= set(theirs.dt.day_of_week) == set(ours.dt.day_of_week)
            return name if is_alike else f"{name} + INTERVAL 1 {grain} - INTERVAL 1 SECOND"
    return name


def _begin(times: pd.Series, code: str) -> bool:
    return bool((times.dt.to_period(code).dt.start_time == times).all())


def end_of_own_period(rows: MainTable, side: SideTable) -> str | None:
    """SQL for when a row is known, by a column of the table that no key of the rows leads to."""
    frame, times = side.table.frame, cutoffs(rows)
    are_years = _are_years(times)
    if side.date and side.is_lookup and times.dtype.kind == "M":
        known = quoted(side.date)  # A thing, such as an account, is there from its first moment.
    elif side.date and side.table.is_date(side.date):
        known = end_of_date(frame[side.date], times) if are_years or times.dtype.kind == "M" else ""
    elif side.date and times.dtype.kind != "M":
        known = quoted(side.date)
    elif side.is_lookup:
        return None
    else:
        named = [
            name for name in frame if is_period_name(name) and name not in side.links[0].by.values()
        ]
        years = [name for name in named if _are_years(frame[name])]
        year = max(years, key=lambda name: frame[name].median(), default=None)
        units = TIME_WORDS & set(words(str(cutoff_of(rows)))) - {"time", "date"}
        alike = [
            name for name in named if units & set(words(name)) and _overlap(frame[name], times)
        ]
        if year and are_years:
            known = quoted(year)
        elif year and times.dtype.kind == "M":
            # A season, or a financial year, may run on into the next year.
            is_plain = set(words(year)) <= {"year", "yr", "id"}
            months = [n for n in named if is_plain and words(n) == ["month"] and is_whole(frame[n])]
            month = quoted(months[0]) if months else "12" if is_plain else "24"
            known = _month_end(quoted(year), month, times)
        else:
            known = quoted(alike[0]) if alike else ""
    if not known or _on_clock(frame, known, times) is None:
        return None
    return _bare(known, frame)


def _bare(expression: str, table: pd.DataFrame) -> str:
    """A column needs no quotes of its own in a config."""
    return next((name for name in table if quoted(name) == expression), expression)


def _are_years(column: pd.Series) -> bool:
    return (
        column.dtype.kind in "iuf"
        and column.count() > 0
        and bool(is_whole(column.dropna()) and column.dropna().between(1800, 2200).all())
    )


def _overlap(column: pd.Series, times: pd.Series) -> bool:
    are_numbers = column.dtype.kind in "iuf" and times.dtype.kind in "iuf"
    return are_numbers and bool(times.between(column.min(), column.max()).mean() > 0.5)


def _on_clock(table: pd.DataFrame, expression: str, times: pd.Series) -> pd.Series | None:
    """Its values, if they can be compared with `times`."""
    try:
        ends = evaluated("known", table, expression)
    except UserError:
        return None
    if ends.dtype.kind == "M" == times.dtype.kind:
        return ends if (ends.dt.tz is None) == (times.dt.tz is None) else None
    return ends if {ends.dtype.kind, times.dtype.kind} <= set("iuf") else None


def _literal(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return f"TIMESTAMP{'TZ' * (value.tz is not None)} '{value}'"
    return literal(value)
