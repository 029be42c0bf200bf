"""From when each side table's rows count, so that no row is described by its own future."""

import pandas as pd

from pipeline.auto.frequency import DAY, Frequency, as_duration
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.periods import end_of_own_period
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_names import TIME_WORDS, has_word, is_period_name
from pipeline.data.sql import evaluated, quoted
from pipeline.data.values import naive
from pipeline.settings.features import Parent

_DAYS_OF_A_MONTH = 31
_MOST_STALE = 0.3  # of test's rows, further from a table's last row than train's ever are


def date_of(table: SideTable) -> str | None:
    """Of an event, its last date, by which all of it was known. Of a thing, its first."""
    frame, keys = table.frame, table.by.values()
    if table.has_date_key:
        return None
    dates = [name for name in frame if table.is_date(name) and frame[name].notna().any()]
    complete = [name for name in dates if frame[name].notna().mean() > 0.95]
    dates = complete if complete or table.is_lookup else dates
    if not dates and not table.is_lookup:
        return next((n for n in frame if n not in keys and _is_time_counter(table.main, n)), None)
    pick = min if table.is_lookup else max
    return pick(dates, key=lambda name: naive(frame[name]).median(), default=None)


def _is_time_counter(main: MainTable, name: str) -> bool:
    """Whether the main table counts time in a number of this name, such as `week`."""
    if name not in main.kinds or main.both[name].dtype.kind not in "iuf":
        return False
    is_counted = has_word(name, TIME_WORDS) and main.kinds[name].n_unique > _DAYS_OF_A_MONTH
    return name == main.cutoff or (is_counted and bool(main.both[name].notna().all()))


def choose_cutoff(main: MainTable, tables: list[SideTable]) -> None:
    """Dated children may run on past a row's own date, into what it is meant to foresee."""
    config = main.config
    events = [table for table in tables if table.has_events]
    if main.time:
        return
    if not events:
        _cut_at_period(main, tables)
        return
    starts = [naive(t.frame[t.date]).min() for t in events if t.is_date(str(t.date))]
    medians = {name: naive(main.both[name]).median() for name in main.of_kind("date") if starts}
    dates = [n for n in medians if medians[n] > min(starts) and main.both[n].notna().all()]
    counters = [table.date for table in events if not table.is_date(str(table.date))]
    date = next(iter(sorted(dates, key=medians.__getitem__) + counters), None)
    if date or config.competition.cutoff.is_given:
        _cut_at(main, date, f"rows of {events[0].label} count only if they are dated before it")
    else:
        config.notes.append(
            f"Every row of {events[0].label} counts, as train has no date to stop at. "
            "If some came after the outcome, set competition.cutoff."
        )


def _cut_at_period(main: MainTable, tables: list[SideTable]) -> None:
    """Folds may do without a time where test is later seasons, but a table of seasons cannot."""
    config = main.config
    keys = [(key, table) for table in tables if table.parent is None for key in table.by]
    for key, table in keys if len(main.test) and not config.competition.cutoff.is_given else []:
        if key == config.cv.time.value or (is_period_name(key) and key != main.id):
            is_text = main.both[key].dtype.kind not in "iufM"
            number = f"TRY_CAST(regexp_extract({quoted(key)}, '[0-9]+') AS BIGINT)"
            times = evaluated("competition.cutoff", main.both, cutoff := number if is_text else key)
            train, test = times[: len(main.train)], times[len(main.train) :]
            if times.notna().all() and train.nunique() > 1 and test.min() > train.max():
                why = f"test is later in {key!r}, for each of which {table.label} has rows"
                _cut_at(main, cutoff, why)
                return


def _cut_at(main: MainTable, cutoff: str | None, why: str) -> None:
    cutoff = main.config.competition.cutoff.decide(cutoff, why)
    if cutoff and evaluated("competition.cutoff", main.train, cutoff).nunique() > 1:
        main.config.competition.known.decide(cutoff, "target encodings use only earlier labels")


def place_in_time(table: SideTable, tables: list[SideTable]) -> bool:
    """Sets `known` or `static`. False, for a table that cannot be used safely."""
    main, keys, settings, parent = table.main, table.keys, table.settings, table.parent
    cutoff = main.cutoff
    if parent is not None and not table.is_lookup:
        settings.parent = Parent(parent.name, {b: a for a, b in table.by.items()})
    if keys.known.given or keys.static.given:
        if keys.known.is_given:
            settings.known = keys.known.given
        if keys.static.is_given:
            settings.static = bool(keys.static.given)
    elif settings.static:
        pass
    elif cutoff and (known := settings.known or end_of_own_period(table)):
        settings.known = known
        is_forecast = main.config.cv.scheme.value == "origin"
        if not (_measure_reach if is_forecast else _delay_if_stale)(table, known):
            return False
    elif table.has_events and not cutoff:
        settings.known = table.date
    elif cutoff and not table.is_dated:
        # A row's own lines, in a folder that gives no sign of holding the rows' future.
        is_own = main.id in table.by and not any(other.has_events for other in tables)
        is_own &= parent is None and not main.config.competition.cutoff.value
        if table.date or not (table.is_lookup or is_own):
            table.is_bridge = any(other.parent is table and other.has_events for other in tables)
            table.leave_out(
                f"it has no date to compare with {cutoff!r}, so its rows may come after the "
                f"outcome. Set tables.{table.name}.known, or tables.{table.name}.static=true.",
            )
            if not table.is_bridge:
                return False
        settings.static = True
    if parent is not None and table.is_lookup:
        if cutoff and table.is_dated and not parent.is_dated:
            table.leave_out(f"it is dated, and reached through the undated {parent.name}.")
            return False
        parent.lookups.append(table)
    return True


def _measure_reach(table: SideTable, name: str) -> bool:
    """Let it run as far past each origin as it does past the end of train.

    `name` is its `known`. False, if it ends too early for that.
    """
    main = table.main
    known = evaluated("known", table.frame, name).dropna().drop_duplicates().sort_values()
    if main.time not in main.train or known.empty:
        return True
    times = main.train[main.time].dropna().drop_duplicates()
    step, reach = Frequency.of(times), known.iloc[-1] - times.max()
    if known.iloc[-1] > times.max():
        # A row that is dated by the end of its week would be told of that very week.
        is_open = not step.is_dated or step.size <= DAY or bool((times.dt.day == 1).all())
        is_moved = is_open or table.is_lookup or table.frequency is not None
    else:
        usual = max(step.size, known.diff().quantile(0.95)) if len(known) > 1 else step.size
        is_moved = not table.is_lookup and -reach > 1.5 * usual
    if is_moved and -reach > (times.max() - times.min()) / 2:
        table.leave_out(f"it ends long before test. Set tables.{table.name}.known to use it.")
        return False
    if is_moved:
        table.settings.reach = as_duration(reach)
    return True


def _delay_if_stale(table: SideTable, name: str) -> bool:
    """Where a table stops before test does, hold it as far back from train's rows as from test's.

    `name` is its `known`. False, if that leaves too little of it.
    """
    main = table.main
    if table.is_lookup or main.config.cv.scheme.value != "forward" or not len(main.test):
        return True
    known = evaluated("known", table.frame, name).dropna().sort_values()
    times = main.cutoffs().dropna()
    before = known.searchsorted(times) - 1
    ages = times[before >= 0] - known.array[before[before >= 0]]
    train, test = ages[ages.index < len(main.train)], ages[ages.index >= len(main.train)]
    if train.empty or test.empty:
        return True
    is_stale = (test > 1.5 * train.quantile(0.95)) & (times[test.index] > known.iloc[-1])
    if is_stale.mean() < _MOST_STALE:
        return True
    delay = test.max() - train.median()
    if delay > (times.max() - times.min()) / 2:
        table.leave_out(f"it ends long before test. Set tables.{table.name}.known to use it.")
        return False
    is_dated = isinstance(delay, pd.Timedelta)
    length = f"to_seconds({delay.total_seconds():.0f})" if is_dated else f"{delay:.12g}"
    table.settings.known = f"{quoted(name) if name in table.frame else name} + {length}"
    main.config.notes.append(
        f"{table.label} ends before test does, so every row gets it as it stood {delay} earlier."
    )
    return True
