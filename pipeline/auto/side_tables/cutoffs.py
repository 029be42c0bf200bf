"""From when each side table's rows count, so that no row is described by its own future."""

import pandas as pd

from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.periods import cutoff_of, cutoffs, end_of_own_period
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_kinds import naive
from pipeline.data.column_names import TIME_WORDS, is_period_name, quoted, words
from pipeline.data.tables import evaluated

_DAYS_OF_A_MONTH = 31
_MOST_STALE = 0.3  # of test's rows, further from a table's last row than train's ever are


def date_of(rows: MainTable, side: SideTable) -> str | None:
    """Of an event, its last date, by which all of it was known. Of a thing, its first."""
    frame, keys = side.table.frame, side.links[0].by.values()
    if any(side.table.is_date(key) for key in keys):
        return None
    dates = [name for name in frame if side.table.is_date(name) and frame[name].notna().any()]
    dates = [name for name in dates if frame[name].notna().mean() > 0.95] or (
        [] if side.is_lookup else dates
    )
    if not dates and not side.is_lookup:
        return next((name for name in frame if name not in keys and _is_clock(rows, name)), None)
    pick = min if side.is_lookup else max
    return pick(dates, key=lambda name: naive(frame[name]).median(), default=None)


def _is_clock(rows: MainTable, name: str) -> bool:
    """Whether the main table counts time in a number of this name, such as `week`."""
    if name not in rows.kinds or rows.both[name].dtype.kind not in "iuf":
        return False
    is_counted = bool(TIME_WORDS & set(words(name))) and rows.kinds[name].levels > _DAYS_OF_A_MONTH
    return name == cutoff_of(rows) or (is_counted and bool(rows.both[name].notna().all()))


def choose_cutoff(rows: MainTable, sides: list[SideTable]) -> None:
    """Dated children may run on past a row's own date, into what it is meant to foresee."""
    draft = rows.draft
    events = [side for side in sides if side.date and not side.is_lookup]
    if draft.get("competition.time"):
        return
    if not events:
        _cut_at_period(rows, sides)
        return
    starts = [naive(s.table.frame[s.date]).min() for s in events if s.table.is_date(str(s.date))]
    medians = {name: naive(rows.both[name]).median() for name in rows.named("date") if starts}
    dates = [n for n in medians if medians[n] > min(starts) and rows.both[n].notna().all()]
    clocks = [side.date for side in events if not side.table.is_date(str(side.date))]
    date = next(iter(sorted(dates, key=medians.__getitem__) + clocks), None)
    if date or draft.is_given("competition.cutoff"):
        why = f"rows of {events[0].label} count only if they are dated before it"
        cutoff = draft.decide("competition.cutoff", date, why)
        if cutoff and evaluated("competition.cutoff", rows.train, cutoff).nunique() > 1:
            draft.decide("competition.known", cutoff, "encodings use only earlier labels")
    else:
        draft.notes.append(
            f"Every row of {events[0].label} counts, as train has no date to stop at. "
            "If some came after the outcome, set competition.cutoff."
        )


def _cut_at_period(rows: MainTable, sides: list[SideTable]) -> None:
    """Folds may do without a time where test is later seasons, but a table of seasons cannot."""
    draft = rows.draft
    keys = [(key, side) for side in sides if side.parent is None for key in side.links[0].by]
    for key, side in keys if len(rows.test) and not draft.is_given("competition.cutoff") else []:
        if key == draft.get("cv.time") or (is_period_name(key) and key != rows.id):
            is_text = rows.both[key].dtype.kind not in "iufM"
            number = f"TRY_CAST(regexp_extract({quoted(key)}, '[0-9]+') AS BIGINT)"
            times = evaluated("competition.cutoff", rows.both, cutoff := number if is_text else key)
            train, test = times[: len(rows.train)], times[len(rows.train) :]
            if times.notna().all() and train.nunique() > 1 and test.min() > train.max():
                why = f"test is later in {key!r}, for each of which {side.label} has rows"
                draft.decide("competition.cutoff", cutoff, why)
                draft.decide("competition.known", cutoff, "encodings use only earlier labels")
                return


def place_in_time(rows: MainTable, side: SideTable, sides: list[SideTable]) -> bool:
    """Sets `known` or `static`. False, for a table that cannot be used safely."""
    given, config, parent = rows.draft.asked(f"tables.{side.name}", {}), side.config, side.parent
    cutoff, link = cutoff_of(rows), side.links[0]
    if parent is not None and not side.is_lookup:
        config["parent"] = {"table": parent.name, "by": {b: a for a, b in link.by.items()}}
    if given.get("known") or given.get("static"):
        config |= {key: given[key] for key in ("known", "static") if key in given}
    elif config.get("static"):
        pass
    elif cutoff and (known := config.get("known") or end_of_own_period(rows, side)):
        config["known"] = known
        if not _keep_level(rows, side):
            return False
    elif side.date and not cutoff and not side.is_lookup:
        config["known"] = side.date
    elif cutoff and not side.is_dated:
        # A row's own lines, in a folder that gives no sign of holding the rows' future.
        is_own = rows.id in link.by and not any(s.date and not s.is_lookup for s in sides)
        is_own &= parent is None and not rows.draft.get("competition.cutoff")
        if side.date or not (side.is_lookup or is_own):
            side.is_bridge = any(s.parent is side and s.date and not s.is_lookup for s in sides)
            side.leave_out(
                rows,
                f"it has no date to compare with {cutoff!r}, so its rows may come after the "
                f"outcome. Set tables.{side.name}.known, or tables.{side.name}.static=true.",
            )
            if not side.is_bridge:
                return False
        config["static"] = True
    if parent is not None and side.is_lookup:
        if cutoff and side.is_dated and not parent.is_dated:
            side.leave_out(rows, f"it is dated, and reached through the undated {parent.name}.")
            return False
        parent.lookups.append(side)
    return True


def _keep_level(rows: MainTable, side: SideTable) -> bool:
    """Where a table stops before test does, hold it as far back from train's rows as from test's.

    False, if that leaves too little of it.
    """
    if side.is_lookup or rows.draft.get("cv.scheme") != "forward" or not len(rows.test):
        return True
    known = evaluated("known", side.table.frame, side.config["known"]).dropna().sort_values()
    times = cutoffs(rows).dropna()
    before = known.searchsorted(times) - 1
    ages = times[before >= 0] - known.array[before[before >= 0]]
    train, test = ages[ages.index < len(rows.train)], ages[ages.index >= len(rows.train)]
    if train.empty or test.empty:
        return True
    is_stale = (test > 1.5 * train.quantile(0.95)) & (times[test.index] > known.iloc[-1])
    if is_stale.mean() < _MOST_STALE:
        return True
    delay = test.max() - train.median()
    if delay > (times.max() - times.min()) / 2:
        side.leave_out(rows, f"it ends long before test. Set tables.{side.name}.known to use it.")
        return False
    is_dated = isinstance(delay, pd.Timedelta)
    length = f"to_seconds({delay.total_seconds():.0f})" if is_dated else f"{delay:.12g}"
    name = side.config["known"]
    side.config["known"] = f"{quoted(name) if name in side.table.frame else name} + {length}"
    rows.draft.notes.append(
        f"{side.label} ends before test does, so every row gets it as it stood {delay} earlier."
    )
    return True
