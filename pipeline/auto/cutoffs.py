"""From when each side table's rows count, so that no row is described by its own future."""

from pipeline.auto.draft import words
from pipeline.auto.folds import TIME_WORDS, naive
from pipeline.auto.rows import Rows
from pipeline.auto.side import Side
from pipeline.tables import evaluated

_DAYS_OF_A_MONTH = 31


def date_of(rows: Rows, side: Side) -> str | None:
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


def _is_clock(rows: Rows, name: str) -> bool:
    """Whether the main table counts time in a number of this name, such as `week`."""
    if name not in rows.kinds or rows.both[name].dtype.kind not in "iuf":
        return False
    is_counted = bool(TIME_WORDS & set(words(name))) and rows.kinds[name].levels > _DAYS_OF_A_MONTH
    return name == cutoff_of(rows) or (is_counted and bool(rows.both[name].notna().all()))


def choose_cutoff(rows: Rows, sides: list[Side]) -> None:
    """Dated children may run on past a row's own date, into what it is meant to foresee."""
    draft = rows.draft
    events = [side for side in sides if side.date and not side.is_lookup]
    if draft.get("competition.time") or not events:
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


def cutoff_of(rows: Rows) -> str | None:
    return rows.draft.get("competition.cutoff") or rows.draft.get("competition.time") or None


def place_in_time(rows: Rows, side: Side, sides: list[Side]) -> bool:
    """Sets `known` or `static`. False, for a table that cannot be used safely."""
    given, config, parent = rows.draft.asked(f"tables.{side.name}", {}), side.config, side.parent
    cutoff, link = cutoff_of(rows), side.links[0]
    if parent is not None and not side.is_lookup:
        config["parent"] = {"table": parent.name, "by": {b: a for a, b in link.by.items()}}
    if given.get("known") or given.get("static"):
        config |= {key: given[key] for key in ("known", "static") if key in given}
    elif side.date and (cutoff or not side.is_lookup) and _is_comparable(rows, side):
        config["known"] = side.date
    elif cutoff and not side.is_dated:
        is_calendar = any(side.table.is_date(key) for key in link.by.values())
        # A row's own lines, in a folder that gives no sign of holding the rows' future.
        is_own = rows.id in link.by and not any(s.date and not s.is_lookup for s in sides)
        is_own &= parent is None and not rows.draft.get("competition.cutoff")
        if side.date or not (side.is_lookup or is_calendar or is_own):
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


def _is_comparable(rows: Rows, side: Side) -> bool:
    if (cutoff := cutoff_of(rows)) is None:
        return True
    times = evaluated("competition.cutoff", rows.train.iloc[:1], cutoff)
    ours = times.dt.tz is not None if times.dtype.kind == "M" else None
    return ours == side.table.clock(str(side.date))
