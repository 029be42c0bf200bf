"""Steps that sum up many rows of a side table: aggregates, pivots and target encodings."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

import features
from features._core.times import Times
from features.expressions import columns_in
from pipeline.auto.frequency import Frequency
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_kinds import ColumnKind, of_kind
from pipeline.data.column_names import is_id_name
from pipeline.data.key_matching import matched_rows
from pipeline.data.sql import evaluated
from pipeline.data.values import is_whole
from pipeline.errors import listing
from pipeline.settings.features import Step

_WINDOWS = ["1h", "1d", "7d", "30d", "90d", "365d"]
_RUNNING = ("count", "sum", "distinct", "time_since_first")
_FEW_VALUES = 12
_MOST_CODES = 3  # columns of one child table that are pivoted and encoded
_MOST_PAIRS = 30_000_000  # of a main row and a child row, which pivots and encodings list
_PROBES, _MOST_PERIODS = 2000, 200
_GROWTH, _RECENT_PERIODS = 1.25, 3
_PERIODS = (1, 2, 3, 6)  # the windows of what is offered
_FEWEST_OFFERS, _MOST_NUMBERS, _MOST_KINDS, _EVENT_CELLS = 30, 20, 8, 10_000_000

_Span = Mapping[str, object]  # the argument that limits a step to one window, or none


def summarize(table: SideTable, kinds: dict[str, ColumnKind], width: int) -> tuple[list[Step], str]:
    """Steps that add about `width` columns, and their description."""
    if frequency := table.frequency or _shared_frequency(table):
        return _earlier_periods(table, frequency, kinds, width)
    codes, numbers = _codes_and_numbers(kinds)
    numbers = numbers[: width // 4]
    if table.has_date_key:
        return _of_dates(table, numbers, [n for n in codes if kinds[n].n_unique <= _FEW_VALUES])
    windows = _windows(table) if table.main.cutoff and table.is_dated else []
    # Totals of the whole past would grow with its length, beyond any that models have seen.
    span = {"windows": windows[-1:]} if windows and _is_growing(table.root) else {}
    steps = _statistics(table, numbers, codes, width, span)
    if windows:
        recent = {"*": ["count"]} | {name: ["mean", "sum"] for name in numbers[: width // 16 + 1]}
        steps.append(_aggregate(table, recent, windows=windows))
    codes = sorted(codes, key=lambda name: kinds[name].n_unique)
    codes = codes[: _MOST_CODES - 1] + codes[_MOST_CODES - 1 :][-1:]
    steps += _pivots(table, numbers, {name: kinds[name].n_unique for name in codes}, width, span)
    about = [f"statistics of {listing(numbers)}"] * bool(numbers)
    about += [f"pivots and encodings of {listing(codes)}"] * bool(codes)
    return steps, "; ".join(["counts of rows", *about])


def offer_events(table: SideTable, kinds: dict[str, ColumnKind], most: int) -> Step | None:
    """A step that gives the search up to `most` columns to choose from."""
    frame, is_timed = table.frame, bool(table.main.cutoff and table.is_dated)
    if table.share < 1 or table.has_date_key or most < _FEWEST_OFFERS:
        return None
    codes, numbers = _codes_and_numbers(kinds)
    numbers = numbers[: min(_MOST_NUMBERS, _EVENT_CELLS // len(frame))]
    codes = sorted(filter(frame.__contains__, codes), key=lambda name: kinds[name].n_unique)
    common = {name: own for name in codes[:_MOST_CODES] if (own := _common_values(frame[name]))}
    if not is_timed:
        windows: list[str | float] = []
    elif frequency := table.frequency or _shared_frequency(table):
        windows = [frequency.duration(count) for count in _PERIODS]
    else:
        windows = [*_windows(table)]
    amounts = [name for name in numbers if not name.endswith("_number")]
    if not (numbers or common if windows else amounts[1:] or (amounts and common)):
        return None  # The other steps say it all.
    windows += ["all"] * bool(windows and not _is_growing(table.root))
    args = {"numbers": numbers, "kinds": common, "windows": windows, "most": most}
    args = table.source_args(table.root.by) | {name: each for name, each in args.items() if each}
    return Step("event_table", args, offered=True)


def _codes_and_numbers(kinds: dict[str, ColumnKind]) -> tuple[list[str], list[str]]:
    codes = [n for n, kind in kinds.items() if kind.name == "category" or _is_code(n, kind)]
    return codes, [name for name in of_kind(kinds, "number", "code") if name not in codes]


def _common_values(column: pd.Series) -> list[object]:
    shares = column.value_counts(normalize=True)[:_MOST_KINDS]
    return list(shares.index[shares.between(0.02, 0.98)].tolist())


def _shared_frequency(table: SideTable) -> Frequency | None:
    """That of the main rows, if the table's events are dated by the same periods."""
    main, known = table.main, table.settings.known
    if table.parent or not main.time or main.time not in main.train or known not in table.frame:
        return None
    ours, theirs = (
        each.dropna().drop_duplicates() for each in (main.train[main.time], table.frame[known])
    )
    if len(theirs) > _MOST_PERIODS or ours.dtype.kind != theirs.dtype.kind or len(theirs) < 3:
        return None
    return frequency if (frequency := Frequency.of(ours)) == Frequency.of(theirs) else None


def _aggregate(table: SideTable, statistics: dict[str, list[str]], **more: object) -> Step:
    short = {name: own[0] if len(own) == 1 else own for name, own in statistics.items()}
    return Step("aggregate", table.source_args(table.root.by) | {"statistics": short} | more)


def _statistics(
    table: SideTable, numbers: list[str], codes: list[str], width: int, span: _Span
) -> list[Step]:
    each = ["mean", "max", "min", "sum", "std", *["last", "trend"] * table.is_dated]
    each = each[: max(2, width // 2 // max(len(numbers), 1))]
    ages = ["time_since", "time_since_first"] if table.main.cutoff and table.is_dated else []
    distinct = {name: ["distinct"] for name in codes}
    statistics = {"*": ["count", *ages]} | dict.fromkeys(numbers, each) | distinct
    if not span:
        return [_aggregate(table, statistics)]
    statistics = {n: [s for s in own if s not in _RUNNING] for n, own in statistics.items()}
    steady = _aggregate(table, {name: own for name, own in statistics.items() if own})
    return [steady, _aggregate(table, distinct, **span)] if codes else [steady]


def _pivots(
    table: SideTable, numbers: list[str], codes: dict[str, int], width: int, span: _Span
) -> list[Step]:
    """And target encodings. `codes` gives each column's number of categories."""
    main, frame, args, steps = table.main, table.frame, table.source_args(table.root.by), []
    n_keys = max(1, len(main.both[list(table.root.by)].drop_duplicates()))
    own = [name for name in numbers if not name.endswith("_number") and name in frame]
    sums = {"values": own[0], "statistic": "sum"} if own else {}
    # Such a sum tells all that a count would, and more.
    replaces_count = len(own) == 1 and len(codes) == 1 and frame[own[0]].min() > 0
    support = max(5, min(30, len(main.train) // 100))
    for name, n_unique in codes.items():
        if len(main.both) * min(len(frame) / table.share / n_keys, n_unique) > _MOST_PAIRS:
            continue
        limits = {"min_support": support, "max_columns": width // len(codes), **span}
        pivot = args | {"column": name} | limits
        if not replaces_count:
            steps.append(main.pooled("pivot", pivot))
        if replaces_count or (sums and n_unique <= _FEW_VALUES):
            steps.append(main.pooled("pivot", pivot | sums))
        if n_unique > _FEW_VALUES and main.may_encode:
            encode = {"columns": name, "statistics": ["mean", "max", "excess"][: 2 if span else 3]}
            steps.append(Step("target_encode_children", args | encode))
    return steps


def _earlier_periods(
    table: SideTable, frequency: Frequency, kinds: dict[str, ColumnKind], width: int
) -> tuple[list[Step], str]:
    """The latest period that is over, totals of amounts, and fading means of the rest."""
    frame, numbers = table.frame, of_kind(kinds, "number", "code")[: width // 2]
    codes = [name for name in of_kind(kinds, "category") if kinds[name].n_unique <= _FEW_VALUES]
    period = columns_in(str(table.settings.known), frame.columns)
    is_single = not frame.duplicated([*table.by.values(), *period]).any()
    latest = table.source_args(table.by) | {"columns": (numbers + codes) * is_single, "age": True}
    steps = [Step("as_of", latest)]
    amounts = [name for name in numbers if table.by and name in frame and _is_amount(frame[name])]
    recent = [frequency.duration(n) for n in (1, _RECENT_PERIODS)]
    # Totals of the whole past would grow with its length, beyond any that models have seen.
    whole = frequency.duration(3 * _RECENT_PERIODS) if _is_growing(table) else "all"
    if table.by:
        totals = {"*": ["count"]} | {name: ["sum"] for name in amounts}
        steps.append(_aggregate(table, totals, windows=[*recent[is_single:], whole]))
    if fading := {name: ["ewm"] for name in numbers if name not in amounts}:
        steps.append(_aggregate(table, fading, half_lives=recent[is_single:]))
    if table.by and not is_single:
        kinds_of_row = {n: kinds[n].n_unique for n in of_kind(kinds, "category")}
        few = dict(sorted(kinds_of_row.items(), key=lambda each: -each[1])[:_MOST_CODES])
        few = {n: size for n, size in few.items() if n not in table.main.both and size <= 50}
        steps += _pivots(table, amounts[:1], few, width // 4, {"windows": recent[1:]})
    return steps, f"earlier periods' values of {listing(numbers + codes)}"


def _is_amount(column: pd.Series) -> bool:
    """Of something that is counted, and so adds up over periods."""
    return is_whole(column) and column.min() == 0


def _of_dates(table: SideTable, numbers: list[str], codes: list[str]) -> tuple[list[Step], str]:
    """Readings have their means. Holidays are on few dates, so it counts that there is one."""
    is_sparse = (matched_rows(table.main.both, table.frame, table.by) >= 0).mean() < 0.5
    statistics = {name: ["mean"] for name in numbers} | ({"*": ["count"]} if is_sparse else {})
    steps = [_aggregate(table, statistics)] * bool(statistics)
    about = [f"each date's mean of {listing(numbers)}"] * bool(numbers)
    if is_sparse:
        codes, args = codes[:_MOST_CODES], table.source_args(table.root.by)
        limits = {"min_support": 3, "max_columns": _FEW_VALUES}
        steps += [table.main.pooled("pivot", args | {"column": name} | limits) for name in codes]
        about.append("each date's count of rows" + f", by {listing(codes)} too" * bool(codes))
    return steps, "; ".join(about)


def _is_code(name: str, kind: ColumnKind) -> bool:
    """Quantities can look like codes, and then their statistics are the safer summary."""
    return kind.name == "code" and (is_id_name(name) or name.lower().endswith(("code", "type")))


def _windows(table: SideTable) -> list[str] | list[int]:
    """The longest few that are well short of the table's span."""
    if not table.settings.known:
        return _windows(table.parent) if table.parent else []
    dates = evaluated("known", table.frame, table.settings.known)
    span = dates.max() - dates.min()
    if dates.dtype.kind != "M":
        return sorted({max(1, round(span / share)) for share in (20, 5)})
    length, microseconds = Times.of(dates.iloc[:0], "known").length, span / pd.Timedelta(1, "us")
    return [name for name in _WINDOWS if 3 * length(name) <= microseconds][-3:]


def _is_growing(table: SideTable) -> bool:
    """Whether test's rows have more children than train's, as they look back on a longer past."""
    main, known = table.main, table.settings.known
    if not known or not len(main.test) or not main.has_ordered_folds or main.id in table.by:
        return False
    source, cutoffs = features.Source(table.frame, known), main.cutoffs()

    def mean_count(start: int, stop: int) -> float:
        rows = np.unique(np.linspace(start, stop - 1, _PROBES, dtype=int))
        probes, times = main.both.iloc[rows], cutoffs.iloc[rows]
        counts = features.aggregate(probes, source, table.by, {"*": "count"}, cutoff=times)
        return float(counts["count"].mean())

    return mean_count(len(main.train), len(main.both)) > _GROWTH * mean_count(0, len(main.train))
