"""Side rows that describe a period, such as a season or a day, and are known once it is over.

A table that is keyed by the rows' period becomes two: what is known in advance, and the past.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from features._core.times import instants
from pipeline.auto.frequency import WEEK, Frequency
from pipeline.auto.side_tables.joins import Join
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_names import TIME_WORDS, has_word, is_period_name, words
from pipeline.data.key_matching import matched_rows
from pipeline.data.periods import follow_in_time, is_neutral_name, known_in_advance
from pipeline.data.sql import evaluated, literal, quoted
from pipeline.data.values import are_years, is_whole, naive
from pipeline.errors import UserError, listing

_GRAINS = {"YEAR": "Y", "QUARTER": "Q", "MONTH": "M", "DAY": "D", "HOUR": "h"}


class Period(NamedTuple):
    by: dict[str, str]  # from the columns that name it, above the table, to the table's
    known: str  # SQL for the last moment of each row's period, in the cutoff's unit
    frequency: Frequency
    is_current: bool  # Whether rows lead to the period that they lie in, and not to a past one.


def find_period(table: SideTable) -> Period | None:
    """Of the keys by which rows reach the table, those whose values follow one another in time."""
    main, frame, pairs = table.main, table.frame, dict(table.by)
    if main.cutoff is None or main.id in pairs or (above := table.parent_rows()) is None:
        return None
    if not table.is_lookup and table.date is None:
        pairs |= {name: name for name in frame if name in above and is_period_name(name)}
    time = main.time
    times = main.both[time] if time in main.both else main.cutoffs()
    dates = [(key,) for key in pairs if table.is_date(pairs[key])]
    for keys in [*dates, *(each for size in (3, 2, 1) for each in combinations(pairs, size))]:
        by = {key: pairs[key] for key in keys}
        found = matched_rows(above, frame, by)
        if (found >= 0).any() and (keys in dates or follow_in_time(above[list(keys)], times)):
            known, ends = _end(frame[list(by.values())], found, times)
            is_over = ends.take(found[found >= 0]).array < main.cutoffs()[found >= 0].array
            return Period(by, _bare(known, frame), Frequency.of(ends), bool(np.mean(is_over) < 0.5))
    return None


def _end(periods: pd.DataFrame, found: np.ndarray, times: pd.Series) -> tuple[str, pd.Series]:
    """SQL for the end of each row's period, and its values. `found` leads from `times` to rows."""
    latest = times[found >= 0].groupby(found[found >= 0]).max().dropna().sort_values()
    for expression in _readings(periods, times):
        if (ends := _comparable_values(periods, expression, times)) is None:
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
    if periods.shape[1] == 2 and all(is_whole(periods[name]) for name in periods):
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
    ours, theirs = (naive(each.dropna().drop_duplicates()) for each in (dates, times))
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


def end_of_own_period(table: SideTable) -> str | None:
    """SQL for when a row is known, by a column of the table that no key of the rows leads to."""
    frame, times = table.frame, table.main.cutoffs()
    is_dated = times.dtype.kind == "M"
    if table.date and table.is_lookup and is_dated:
        known = quoted(table.date)  # A thing, such as an account, is there from its first moment.
    elif table.date and table.is_date(table.date):
        known = end_of_date(frame[table.date], times) if is_dated or are_years(times) else ""
    elif table.date and not is_dated:
        known = quoted(table.date)
    elif table.is_lookup:
        return None
    else:
        known = _end_by_name(table, times)
    if not known or _comparable_values(frame, known, times) is None:
        return None
    return _bare(known, frame)


def _end_by_name(table: SideTable, times: pd.Series) -> str:
    """By a column that is named as a year, or in the cutoff's own unit. Empty if there is none."""
    frame = table.frame
    named = [name for name in frame if is_period_name(name) and name not in table.by.values()]
    years = [name for name in named if are_years(frame[name])]
    year = max(years, key=lambda name: frame[name].median(), default=None)
    if year and are_years(times):
        return quoted(year)
    if year and times.dtype.kind == "M":
        if not set(words(year)) <= {"year", "yr", "id"}:
            return _month_end(quoted(year), "24", times)  # A season may run on into the next year.
        months = [quoted(n) for n in named if words(n) == ["month"] and is_whole(frame[n])]
        return _month_end(quoted(year), months[0] if months else "12", times)
    units = TIME_WORDS & set(words(str(table.main.cutoff))) - {"time", "date"}
    return next((quoted(n) for n in named if has_word(n, units) and _overlap(frame[n], times)), "")


def _bare(expression: str, table: pd.DataFrame) -> str:
    """A column needs no quotes of its own in a config."""
    return next((name for name in table if quoted(name) == expression), expression)


def _overlap(column: pd.Series, times: pd.Series) -> bool:
    are_numbers = column.dtype.kind in "iuf" and times.dtype.kind in "iuf"
    return are_numbers and bool(times.between(column.min(), column.max()).mean() > 0.5)


def _comparable_values(table: pd.DataFrame, expression: str, times: pd.Series) -> pd.Series | None:
    """Its values, if they can be compared with `times`."""
    with suppress(UserError, ValueError):
        ends = evaluated("known", table, expression)
        instants(ends=ends.iloc[:0], times=times.iloc[:0])
        return ends
    return None


def _literal(value: object) -> str:
    if isinstance(value, pd.Timestamp):
        return f"TIMESTAMP{'TZ' * (value.tz is not None)} '{value}'"
    return literal(value)


def split_by_period(table: SideTable, tables: list[SideTable]) -> list[SideTable]:
    """The tables that take its place among `tables`."""
    if table.keys.static.given or (period := find_period(table)) is None:
        return [table]
    if not period.is_current:
        table.settings.known = period.known
        return [table]
    config, frame = table.main.config, table.frame
    entity = {ours: theirs for ours, theirs in table.by.items() if ours not in period.by}
    keys = list(dict.fromkeys([*entity.values(), *period.by.values()]))
    values = frame.drop(columns=keys)
    is_daily = period.frequency.is_dated and period.frequency.size <= WEEK
    is_daily |= not table.is_lookup and any(map(table.is_date, keys))
    has_weather = not config.competition.cutoff.is_given
    ahead = known_in_advance(table.name, values, not entity, is_daily, has_weather)
    is_open = set(period.by) <= set(table.by) and not table.keys.known.given
    if not is_open or table.uneven_coverage(table.by):
        ahead = []
    elif values.columns.empty and not entity and is_neutral_name(table.name):
        table.settings.static = True  # a bare list of dates, such as holidays
        return [table]
    later, parts = [name for name in values if name not in ahead], [table] * bool(ahead)
    if later or not ahead:
        name = f"{table.name}_past" if ahead else table.name
        name += "_" * any(ahead and name == other.name for other in tables)
        settings = deepcopy(table.settings)
        for key, value in (table.keys.given or {}).items():
            setattr(settings, key, value)
        past = replace(table, name=name, frame=frame[[*keys, *later]], settings=settings, date=None)
        past.joins, past.lookups, past.frequency = [Join(entity, False)], [], period.frequency
        settings.known = period.known
        for child in tables:
            if child.parent is table and not (ahead and set(child.by) <= {*keys, *ahead}):
                child.parent = past
        use = "only earlier periods are used" if table.parent is None else "they are left out"
        config.notes.append(
            f"{table.label} has rows for each {listing(period.by)}, and {listing(later or keys)} "
            f"may be known only when that is over, so {use}. If all of the table is known "
            f"beforehand, set tables.{table.name}.static=true."
        )
        parts += [past] * (table.parent is None)
    if ahead:
        table.frame, table.date, table.settings.static = frame[[*keys, *ahead]], None, True
    return parts
