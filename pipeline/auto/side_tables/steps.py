"""Each side table's entry in the config, and the feature group that draws on it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from features.expressions import columns_in
from pipeline.auto.decisions import plain
from pipeline.auto.frequency import DAY, Frequency
from pipeline.auto.main_table import MainTable, as_offers
from pipeline.auto.side_tables.aggregates import offer_events, summarize
from pipeline.auto.side_tables.joins import Join
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.auto.unused_columns import calendar_columns
from pipeline.data.column_kinds import ColumnKind, kind_of, of_kind
from pipeline.data.column_names import has_word, is_calendar_name
from pipeline.data.key_matching import matched_rows
from pipeline.data.sql import number_in, quoted
from pipeline.data.values import are_years, evenly, is_halved
from pipeline.errors import listing
from pipeline.settings.features import Step

_YEAR_WORDS = {"year", "yr", "born", "birthyear", "built", "founded", "opened", "since"}
_MOST_VALUES = 120  # of a looked-up category that models get as it is
_FEWEST_PEERS, _MOST_PEER_CELLS = 4, 4_000_000


def add_side_features(main: MainTable, tables: list[SideTable]) -> None:
    usable: dict[SideTable, dict[str, ColumnKind]] = {}
    for table in reversed(tables):
        usable[table] = _usable_columns(table, tables, usable)
    n_children = sum(not table.is_lookup for table in tables)
    for table in tables:
        kinds = usable[table]
        if table.is_lookup and not kinds and not any(other.parent is table for other in tables):
            table.leave_out("it has nothing to add but keys.")
            continue
        table.keys.decide(table.settings, _describe(table))
        main.joined.update(table.frame.columns, *(join.by for join in table.joins))
        if table.is_bridge or (table.is_lookup and table.parent):
            continue
        if table.is_lookup:
            steps, why = _lookups(table, kinds)
        else:
            steps, why = summarize(table, kinds, max(main.width // n_children, 20))
            if offer := offer_events(table, kinds, main.offers // n_children):
                steps, why = [*steps, offer], f"{why}; many more are offered to the search"
            if (prefix := _prefix(table, table.joins[0])) != f"{table.name}_":
                steps = [replace(step, prefix=prefix) for step in steps]
        if main.has_few_dates and list(table.by) == [main.time]:
            steps, why = as_offers(steps), f"{why}, if the search finds that they help"
        main.config.add_features(f"from_{table.name}", steps, why)
    _add_usual_children(main, tables)


def _add_usual_children(main: MainTable, tables: list[SideTable]) -> None:
    """One more hop: from a row to the others of its place or owner, and on to their children."""
    groups = [f"from_{t.name}" for t in tables if not t.is_lookup and main.id in t.root.by]
    groups = [name for name in groups if main.config.features[name].value]
    sizes = {name: main.kinds[name].n_unique for name in main.of_kind("category")}
    owners = [
        n for n, size in sizes.items() if _MOST_VALUES < size <= len(main.both) / _FEWEST_PEERS
    ]
    if groups and owners and not main.cutoff and main.width * len(main.train) <= _MOST_PEER_CELLS:
        owner = max(owners, key=sizes.__getitem__)
        step = Step("group_statistics", {"by": owner, "statistics": "mean"}, needs=groups)
        main.config.add_features("usual", step, f"the means of those features for each {owner!r}")


def _describe(table: SideTable) -> str:
    reach = table.settings.reach
    ends = f", up to {reach} past the origin, as in test" * (reach is not None)
    if table.frequency is not None:
        keys = f" and {listing(table.by)}" * bool(table.by)
        return f"{table.label}, by period{keys}; a row counts once its period is over{ends}"
    keys = " and ".join(listing(join.by) for join in table.joins)
    above = "the main table" if table.parent is None else table.parent.name
    is_single = table.is_unique(list(table.by.values()))
    count = "one row" if table.is_lookup else "at most one row" if is_single else "many rows"
    when = f"; a row counts from its {table.settings.known!r}{ends}" * bool(table.settings.known)
    if table.is_bridge:
        when += "; it serves only to reach its dated children"
    elif table.settings.static:
        when += "; assumed to be known in advance"
    return f"{table.label}, {count} for each {keys} of {above}{when}"


def _usable_columns(
    table: SideTable, tables: list[SideTable], usable: dict[SideTable, dict[str, ColumnKind]]
) -> dict[str, ColumnKind]:
    """With those that its own lookups add, whose steps go into its settings."""
    main, frame, steps = table.main, table.frame, []
    keys = {key for join in table.joins for key in join.by.values()} | {main.id}
    keys |= {table.date} if table.date and not table.is_date(table.date) else set()
    keys |= {k for other in tables if other.parent is table for k in other.by if k in frame}
    if table.frequency is not None or not (table.date or table.is_lookup):
        keys |= set(columns_in(table.settings.known or "0", frame.columns))
    if main.time and not table.parent:
        if table.has_date_key:
            keys |= set(filter(is_calendar_name, frame))
        if table.has_date_key or table.is_lookup:
            keys |= set(calendar_columns(main, frame, table.by))
    kinds = {name: kind_of(frame[name]) for name in frame if name not in keys}
    for name in [name for name, kind in kinds.items() if kind.is_numbered]:
        if (number := f"{name}_number") not in frame:
            table.derive(number, number_in(name))
            kinds[number] = ColumnKind("number", kinds[name].n_unique)
    # Another table's key is no quantity, but it may be a code worth counting.
    kinds = {n: k for n, k in kinds.items() if k.name not in ("constant", "id", "text")}
    for other in table.lookups:
        for join in other.joins:
            prefix, taken = _prefix(other, join), usable[other]
            if taken := {n: kind for n, kind in taken.items() if kind.name != "date"}:
                args = other.source_args(join.by) | {"columns": list(taken)}
                steps.append(Step("lookup", args, prefix=prefix))
                kinds |= {prefix + name: kind for name, kind in taken.items()}
            if not table.is_lookup:
                kinds |= {key: ColumnKind("code", frame[key].nunique()) for key in join.by}
    if steps:
        table.settings.steps = plain(steps)
    return kinds


def _prefix(table: SideTable, join: Join) -> str:
    prefix = f"{table.name}_" if len(table.joins) == 1 else f"{next(iter(join.by))}_{table.name}_"
    is_taken = any(name.startswith(prefix) and name not in join.by for name in table.main.kinds)
    return f"from_{prefix}" if is_taken else prefix


def _lookups(table: SideTable, kinds: dict[str, ColumnKind]) -> tuple[list[Step], str]:
    main, cutoff, steps = table.main, table.main.cutoff, []
    names = [n for n, kind in kinds.items() if kind.name != "date" and not _repeats(table, n)]
    names = [name for name in names if not _is_scarce_in_test(table, name)][: main.width]
    now = _year_of_cutoff(main)
    years = [n for n in names if now and main.has_ordered_folds and _is_year(table, n)]
    names = [name for name in names if name not in years]
    many = [n for n in names if kinds[n].name == "category" and kinds[n].n_unique > _MOST_VALUES]
    # Under a cutoff, a second date may lie after it.
    dates = [name for name in of_kind(kinds, "date") if not cutoff or name == table.date]
    for join in table.joins:
        prefix, args = _prefix(table, join), table.source_args(join.by)
        if shown := [name for name in names if name not in many]:
            steps.append(Step("lookup", args | {"columns": shown}, prefix=prefix))
        if flags := [name for name in names if _is_daily_flag(table, name)]:
            steps.append(_adjacent_days(table, flags, prefix))
        if many or dates or years:
            hidden = args | {"columns": many + dates + years}
            steps.append(Step("lookup", hidden, prefix=prefix, hidden=True))
        ages = {f"{prefix}{name}_age": _age(main, quoted(prefix + name)) for name in dates}
        ages |= {f"{prefix}{name}_age": f"{now} - {quoted(prefix + name)}" for name in years}
        if ages:
            steps.append(Step("derive", {"columns": ages}))
        if many and main.may_encode:
            steps.append(Step("target_encode", {"columns": [prefix + name for name in many]}))
    return steps, f"its columns {listing(names + dates + years)}"


def _is_daily_flag(table: SideTable, name: str) -> bool:
    """Such as a holiday, in a calendar that is known in advance."""
    time, frame = table.main.time, table.frame
    if not (table.settings.static and time in table.by and name in frame):
        return False
    dates, values = frame[table.by[time]], frame[name]
    is_flag = values.dtype.kind in "biuf" and values.nunique() == 2
    return is_flag and dates.dtype.kind == "M" and Frequency.of(dates).size == DAY


def _adjacent_days(table: SideTable, flags: list[str], prefix: str) -> Step:
    """The eve of a holiday is no ordinary day."""
    by = dict(table.by)
    table.settings.time = by.pop(str(table.main.time))
    args = table.source_args(by) | {"columns": flags, "lags": ["-1d", "1d"]}
    return Step("lag", args, prefix=prefix)


def _age(main: MainTable, date: str) -> str:
    """SQL for the time from a date to the cutoff, in days, or in years where the cutoff is one."""
    if main.cutoff in main.of_kind("date"):
        return f"(epoch({quoted(str(main.cutoff))}) - epoch({date})) / 86400"
    if year := _year_of_cutoff(main):
        return f"{year} - 1970 - epoch({date}) / 31556952"
    return f"-epoch({date}) / 86400"


def _year_of_cutoff(main: MainTable) -> str | None:
    if (cutoff := main.cutoff) is None or cutoff not in main.both:
        return None
    if main.both[cutoff].dtype.kind == "M":
        return f"year({quoted(cutoff)})"
    return quoted(cutoff) if are_years(main.both[cutoff]) else None


def _is_year(table: SideTable, name: str) -> bool:
    is_named = name in table.frame and has_word(name, _YEAR_WORDS)
    return is_named and are_years(table.frame[name])


def _is_scarce_in_test(table: SideTable, name: str) -> bool:
    main = table.main
    if name not in table.frame or not len(main.test) or table.frame[name].notna().all():
        return False
    found = matched_rows(main.both, table.frame, table.by)
    is_there = (found >= 0) & table.frame[name].notna().to_numpy()[found]
    train, test = (part.mean() for part in np.split(is_there, [len(main.train)]))
    return is_halved(train, test, table.share)


def _repeats(table: SideTable, name: str) -> bool:
    """Whether the main table has this very column already."""
    main, frame = table.main, table.frame
    if name not in main.kinds or name not in frame:
        return False
    probes = evenly(main.train, 1000)
    found = matched_rows(probes, frame, table.by)
    ours, theirs = probes[name].to_numpy()[found >= 0], frame[name].to_numpy()[found[found >= 0]]
    return bool((pd.Series(ours == theirs) | pd.isna(ours)).all())
