"""Features from side tables: lookups, aggregates, pivots and encodings of child rows."""

from typing import Any, NamedTuple

import pandas as pd

from features.expressions import columns_in
from pipeline.auto.columns.calendars import looked_up_calendar
from pipeline.auto.columns.encodings import may_encode, pooled
from pipeline.auto.columns.trends import is_growing
from pipeline.auto.decisions import step
from pipeline.auto.inputs.ids import is_id_name
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.joins import Link
from pipeline.auto.side_tables.periods import cutoff_of
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_kinds import Kind, kind_of, number_in
from pipeline.data.column_names import quoted
from pipeline.data.key_matching import matched_rows
from pipeline.data.tables import evaluated
from pipeline.errors import listing

_MOST_LOOKED_UP_LEVELS = 120
_WINDOWS = ["1h", "1d", "7d", "30d", "90d", "365d"]
_RUNNING = ("count", "sum", "distinct", "time_since_first")
_FEW_LEVELS = 12
_MOST_CODES = 3  # columns of one child table that are pivoted and encoded
_MOST_PAIRS = 30_000_000  # of a main row and a child row, which pivots and encodings list

Steps = list[dict[str, Any]]


class _Offer(NamedTuple):
    """The columns of a side table, with those that its own lookups add."""

    kinds: dict[str, Kind]
    steps: Steps


def add_joins(rows: MainTable, sides: list[SideTable]) -> None:
    offers: dict[SideTable, _Offer] = {}
    for side in reversed(sides):
        offers[side] = _offer(rows, side, sides, offers)
    n_children = sum(not side.is_lookup for side in sides)
    for side in sides:
        kinds, own_steps = offers[side]
        config = side.config | ({"steps": own_steps} if own_steps else {})
        if side.is_lookup and not kinds and not any(other.parent is side for other in sides):
            side.leave_out(rows, "it has nothing to add but keys.")
            continue
        rows.draft.decide(f"tables.{side.name}", config, _describe(side))
        rows.joined.update(side.table.frame.columns, *(link.by for link in side.links))
        if side.is_bridge:
            continue
        if not side.is_lookup:
            describe = _children if side.pace is None else _earlier_periods
            steps, why = describe(rows, side, kinds, max(rows.width // n_children, 20))
            if (prefix := _prefix(rows, side, side.links[0])) != f"{side.name}_":
                steps = [each | {"prefix": prefix} for each in steps]
        elif side.parent is None:
            steps, why = _lookups(rows, side, kinds)
        else:
            continue
        if steps:
            rows.draft.decide(f"features.from_{side.name}", steps, why)


def _describe(side: SideTable) -> str:
    if side.pace is not None:
        keys = f" and {listing(side.links[0].by)}" * bool(side.links[0].by)
        return f"{side.label}, by period{keys}; a row counts once its period is over"
    keys = " and ".join(listing(link.by) for link in side.links)
    above = "the main table" if side.parent is None else side.parent.name
    is_single = side.table.is_unique(list(side.links[0].by.values()))
    count = "one row" if side.is_lookup else "at most one row" if is_single else "many rows"
    text = f"{side.label}, {count} for each {keys}"
    when = f"; a row counts from its {side.config['known']!r}" if side.config.get("known") else ""
    when += "; taken to be known beforehand" * bool(
        side.config.get("static") and not side.is_bridge
    )
    when += "; it serves only to reach its dated children" * side.is_bridge
    return f"{text} of {above}{when}"


def _offer(
    rows: MainTable, side: SideTable, sides: list[SideTable], offers: dict[SideTable, _Offer]
) -> _Offer:
    frame, steps = side.table.frame, []
    keys = {key for link in side.links for key in link.by.values()} | {rows.id}
    keys |= {side.date} if side.date and not side.table.is_date(side.date) else set()
    keys |= {k for other in sides if other.parent is side for k in other.links[0].by if k in frame}
    if side.pace is not None or not (side.date or side.is_lookup):
        keys |= set(columns_in(side.config.get("known", "0"), frame.columns))
    keys |= set(looked_up_calendar(rows, side))
    kinds = {name: kind_of(frame[name]) for name in frame if name not in keys}
    for name in [name for name, kind in kinds.items() if kind.is_numbered]:
        if (number := f"{name}_number") not in frame:
            side.derive(number, number_in(name))
            kinds[number] = Kind("number", kinds[name].levels)
    # Another table's key is no amount, but it may be a code worth counting.
    kinds = {n: k for n, k in kinds.items() if k.name not in ("constant", "id", "text")}
    for other in side.lookups:
        for link in other.links:
            prefix, taken = _prefix(rows, other, link), offers[other].kinds
            if taken := {n: kind for n, kind in taken.items() if kind.name != "date"}:
                args = {"source": other.name, "by": _by(link.by), "columns": list(taken)}
                steps.append(step("lookup", args, prefix=prefix))
                kinds |= {prefix + name: kind for name, kind in taken.items()}
            if not side.is_lookup:
                kinds |= {key: Kind("code", frame[key].nunique()) for key in link.by}
    return _Offer(kinds, steps)


def _prefix(rows: MainTable, side: SideTable, link: Link) -> str:
    prefix = f"{side.name}_" if len(side.links) == 1 else f"{next(iter(link.by))}_{side.name}_"
    is_taken = any(name.startswith(prefix) and name not in link.by for name in rows.kinds)
    return f"from_{prefix}" if is_taken else prefix


def _by(pairs: dict[str, str]) -> Any:
    return list(pairs) or None if list(pairs) == list(pairs.values()) else pairs


def _lookups(rows: MainTable, side: SideTable, kinds: dict[str, Kind]) -> tuple[Steps, str]:
    cutoff, steps = cutoff_of(rows), []
    names = [n for n, kind in kinds.items() if kind.name != "date" and not _repeats(rows, side, n)]
    names = names[: rows.width]
    many = [n for n in names if kinds[n].name == "category"]
    many = [name for name in many if kinds[name].levels > _MOST_LOOKED_UP_LEVELS]
    # Under a cutoff, a second date may lie after it.
    dates = [n for n in kinds if kinds[n].name == "date" and (not cutoff or n == side.date)]
    for link in side.links:
        prefix, args = _prefix(rows, side, link), {"source": side.name, "by": _by(link.by)}
        if plain := [name for name in names if name not in many]:
            steps.append(step("lookup", args | {"columns": plain}, prefix=prefix))
        if many or dates:
            steps.append(
                step("lookup", args | {"columns": many + dates}, prefix=prefix, hidden=True)
            )
        if dates:
            now = f"epoch({quoted(cutoff)})" if cutoff in rows.named("date") else "0"
            ages = {
                f"{prefix}{n}_age": f"({now} - epoch({quoted(prefix + n)})) / 86400" for n in dates
            }
            steps.append(step("derive", {"columns": ages}))
        if many and may_encode(rows):
            steps.append(step("target_encode", {"columns": [prefix + name for name in many]}))
    return steps, f"its columns {listing(names + dates)}"


def _repeats(rows: MainTable, side: SideTable, name: str) -> bool:
    """Whether the main table has this very column already."""
    frame = side.table.frame
    if name not in rows.kinds or name not in frame:
        return False
    probes = rows.train.iloc[:: max(1, len(rows.train) // 1000)]
    found = matched_rows(probes, frame, side.links[0].by)
    ours, theirs = probes[name].to_numpy()[found >= 0], frame[name].to_numpy()[found[found >= 0]]
    return bool((pd.Series(ours == theirs) | pd.isna(ours)).all())


def _earlier_periods(
    rows: MainTable, side: SideTable, kinds: dict[str, Kind], width: int
) -> tuple[Steps, str]:
    """The latest period that is over, and means that fade with age, which do not drift."""
    assert side.pace is not None
    by, frame = side.links[0].by, side.table.frame
    args: dict[str, Any] = {"source": side.name, "by": _by(by)}
    amounts = [n for n, kind in kinds.items() if kind.name in ("number", "code")][: width // 2]
    labels = [n for n, k in kinds.items() if k.name == "category" and k.levels <= _FEW_LEVELS]
    period = columns_in(side.config["known"], frame.columns)
    is_single = not frame.duplicated([*by.values(), *period]).any()
    half_lives = [side.pace.duration(n) for n in ((3,) if is_single else (1, 4))]
    steps = [step("as_of", args | {"columns": (amounts + labels) * is_single, "age": True})]
    fading = {name: ["ewm"] for name in amounts} | ({} if is_single else {"*": ["ewm_count"]})
    if fading:
        steps.append(step("aggregate", args | {"statistics": fading, "half_lives": half_lives}))
    return steps, f"earlier periods' values of {listing(amounts + labels)}"


def _children(
    rows: MainTable, side: SideTable, kinds: dict[str, Kind], width: int
) -> tuple[Steps, str]:
    by = side.root.links[0].by
    args: dict[str, Any] = {"source": side.name, "by": _by(by)}
    has_cutoff, frame = cutoff_of(rows) is not None and side.is_dated, side.table.frame
    codes = [n for n, kind in kinds.items() if kind.name == "category" or _is_code(n, kind)]
    amounts = [n for n, kind in kinds.items() if kind.name in ("number", "code") and n not in codes]
    amounts = amounts[: width // 4]
    if any(side.table.is_date(key) for key in side.links[0].by.values()):
        return _of_dates(
            rows, side, args, amounts, [n for n in codes if kinds[n].levels <= _FEW_LEVELS]
        )

    each = ["mean", "max", "min", "sum", "std", *["last", "trend"] * side.is_dated]
    each = each[: max(2, width // 2 // max(len(amounts), 1))]
    statistics = {"*": ["count", *["time_since", "time_since_first"] * has_cutoff]}
    statistics |= {name: each for name in amounts} | {name: ["distinct"] for name in codes}
    windows = _windows(side) if has_cutoff else []
    # Totals of the whole past would grow with its length, beyond any that models have seen.
    span = {"windows": windows[-1:]} if windows and is_growing(rows, side) else {}
    if span:
        statistics = {n: [s for s in each if s not in _RUNNING] for n, each in statistics.items()}
        statistics = {name: each for name, each in statistics.items() if each}
    steps = [step("aggregate", args | {"statistics": statistics})]
    if span and codes:
        kinds_seen = {name: ["distinct"] for name in codes}
        steps.append(step("aggregate", args | {"statistics": kinds_seen} | span))
    if windows:
        recent = {"*": ["count"]} | {name: ["mean", "sum"] for name in amounts[: width // 16 + 1]}
        steps.append(step("aggregate", args | {"statistics": recent, "windows": windows}))

    n_keys = max(1, len(rows.both[list(by)].drop_duplicates()))
    codes = sorted(codes, key=lambda name: kinds[name].levels)
    codes = codes[: _MOST_CODES - 1] + codes[_MOST_CODES - 1 :][-1:]
    for name in codes:
        if (
            len(rows.both) * min(len(frame) / side.table.share / n_keys, kinds[name].levels)
            > _MOST_PAIRS
        ):
            continue
        support = max(5, min(30, len(rows.train) // 100))
        pivot = args | {"column": name, "min_support": support, "max_columns": width // len(codes)}
        pivot |= span
        own = [n for n in amounts if not n.endswith("_number") and n in frame]
        if len(own) == 1 and len(codes) == 1 and frame[own[0]].min() > 0:
            pivot |= {"values": own[0], "statistic": "sum"}  # as a count would be, but richer
        steps.append(pooled(rows, "pivot", pivot))
        if len(own) > 0 and "values" not in pivot and kinds[name].levels <= _FEW_LEVELS:
            steps.append(pooled(rows, "pivot", pivot | {"values": own[0], "statistic": "sum"}))
        if kinds[name].levels > _FEW_LEVELS and may_encode(rows):
            encode = args | {
                "columns": name,
                "statistics": ["mean", "max", "excess"][: 2 if span else 3],
            }
            steps.append(step("target_encode_children", encode))
    about = [f"statistics of {listing(amounts)}"] * bool(amounts)
    about += [f"pivots and encodings of {listing(codes)}"] * bool(codes)
    return steps, "; ".join(["counts of rows", *about])


def _of_dates(
    rows: MainTable, side: SideTable, args: dict[str, Any], amounts: list[str], codes: list[str]
) -> tuple[Steps, str]:
    """Readings have their means. Holidays are on few dates, so it counts that there is one."""
    is_sparse = (matched_rows(rows.both, side.table.frame, side.links[0].by) >= 0).mean() < 0.5
    statistics = {name: ["mean"] for name in amounts} | ({"*": ["count"]} if is_sparse else {})
    steps = [step("aggregate", args | {"statistics": statistics})] * bool(statistics)
    about = [f"each date's mean of {listing(amounts)}"] * bool(amounts)
    if is_sparse:
        codes = codes[:_MOST_CODES]
        limits = {"min_support": 3, "max_columns": _FEW_LEVELS}
        steps += [pooled(rows, "pivot", args | {"column": name} | limits) for name in codes]
        about.append("each date's count of rows" + f", by {listing(codes)} too" * bool(codes))
    return steps, "; ".join(about)


def _is_code(name: str, kind: Kind) -> bool:
    """Amounts can look like codes, and then their statistics are the safer summary."""
    return kind.name == "code" and (is_id_name(name) or name.lower().endswith(("code", "type")))


def _windows(side: SideTable) -> list[Any]:
    """The longest few that are well short of the table's span."""
    if not side.config.get("known"):
        return _windows(side.parent) if side.parent else []
    dates = evaluated("known", side.table.frame, side.config["known"])
    span = dates.max() - dates.min()
    if dates.dtype.kind != "M":
        return sorted({max(1, round(span / share)) for share in (20, 5)})
    return [name for name in _WINDOWS if 3 * pd.Timedelta(name.replace("d", "D")) <= span][-3:]
