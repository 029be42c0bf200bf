"""Statistics of a source's columns over each row's windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from features._core.keys import as_list
from features._core.threads import in_parallel
from features._core.times import Duration, Times, check_comparable, duration_name
from features._ranges.join import Join
from features._ranges.matching import Keys
from features._ranges.ranges import Ranges
from features._ranges.segment_tree import count_codes
from features._ranges.statistics import (
    DECAYED,
    IN_TIME,
    OF_ROWS,
    KeySummary,
    SortedColumn,
    Statistic,
    Summary,
)
from features.source import Source, named_values

_Plan: TypeAlias = tuple[pd.Series | None, dict[str, Statistic]]  # by the new columns' names


class Aggregation(NamedTuple):
    name: str
    values: pd.Series | None  # None stands for the rows themselves.
    statistics: Sequence[str]

    @classmethod
    def of(cls, source: Source, column: str, statistics: str | Sequence[str]) -> "Aggregation":
        name, values = ("", None) if column == "*" else named_values(source, str(column))
        return cls(name, values, as_list(statistics))


class Aggregates(NamedTuple):
    columns: list[tuple[str, Any]]
    matched: np.ndarray


@dataclass(frozen=True, eq=False)
class Windows:
    """Each runs for its length up to `anchor - offset`, or up to the cutoff if that is earlier."""

    lengths: Duration | Sequence[Duration | None] | None = None  # None or "all" has no beginning.
    offset: Duration | None = None
    anchor: Times | None = None
    half_lives: Duration | Sequence[Duration] = ()

    def of(self, join: Join) -> dict[str, Ranges]:
        """By the suffix of their columns. There are none if each row may see its whole key."""
        lengths = [None if each == "all" else each for each in as_list(self.lengths)] or [None]
        if not join.limit and lengths == [None] and self.offset is None and self.anchor is None:
            return {}
        if not (now := self.anchor or join.cutoff):
            raise ValueError("windows and offsets need a cutoff or an anchor")
        check_comparable(now, join.window_time)
        values, shift = now.moved(self.offset)
        ends = now._replace(values=values - shift if shift else values)
        if join.limit and ends.values is not join.limit.values:
            ends = ends._replace(values=np.minimum(ends.values, join.limit.values))
        past = join.by_time.before(ends.values)
        suffix = f"_offset_{duration_name(self.offset)}" if self.offset else ""
        windows = {}
        for length in lengths:
            if length is None:
                windows[suffix] = past
            else:
                positive(ends, length, "a window")
                windows[f"_{duration_name(length)}{suffix}"] = past.since(*ends.moved(length))
        return windows


def positive(times: Times, duration: Duration, what: str) -> float:
    if (length := times.length(duration)) <= 0:
        raise ValueError(f"{what} must be longer than zero, unlike {duration!r}")
    return length


def summarise(join: Join, aggregations: Sequence[Aggregation], windows: Windows) -> Aggregates:
    plans = [(each.values, dict(_plan(join, each, windows))) for each in aggregations]
    now = windows.anchor or join.cutoff
    if not (ranges := windows.of(join)):
        return _whole_keys(join, plans, now)

    def work(plan: _Plan) -> list[tuple[str, Any]]:
        values, statistics = plan
        column = SortedColumn(values, lambda: next(iter(ranges.values())), join.window_time, now)
        found: list[tuple[str, Any]] = []
        for suffix, window in ranges.items():
            results = Summary(column, [*statistics.values()], window).results()
            found += zip((name + suffix for name in statistics), results, strict=True)
        return found

    matched = np.logical_or.reduce([window.high > window.low for window in ranges.values()])
    return Aggregates([pair for pairs in in_parallel(work, plans) for pair in pairs], matched)


def summarise_groups(keys: Keys, columns: list[tuple[str, Any]], names: list[str]) -> Aggregates:
    """The statistics in `names`, of columns that have no time and whose keys are numbered."""
    if timed := [name for name in names if name in IN_TIME]:
        raise ValueError(f"{timed[0]} needs a time, which the results of a first level lack")
    wanted = [Aggregation(name, pd.Series(values, name=name), names) for name, values in columns]
    return summarise(Join(Source(pd.DataFrame()), keys, None), wanted, Windows())


def _plan(join: Join, request: Aggregation, windows: Windows) -> Iterator[tuple[str, Statistic]]:
    for name in request.statistics:
        statistic = Statistic.parse(name)
        if request.values is None and name not in OF_ROWS:
            raise ValueError(f"{name} needs a column; the rows alone have {', '.join(OF_ROWS)}")
        title = f"{request.name}_{name}" if request.name else name
        if name in IN_TIME and not join.event_time:
            raise ValueError(f"{title} needs a time: give {join.source.name} `known` or `time`")
        if name not in DECAYED:
            yield title, statistic
        elif not (half_lives := as_list(windows.half_lives or ())):
            raise ValueError(f"{title} needs `half_lives`")
        else:
            for each in half_lives:
                half_life = positive(join.window_time, each, "a half-life")
                yield f"{title}_{duration_name(each)}", Statistic(name, half_life)


def _whole_keys(join: Join, plans: list[_Plan], now: Times | None) -> Aggregates:
    """Once for each key, however many rows share it, and with no sorting unless that is needed."""
    keys = join.keys
    each_key = cache(lambda: Ranges.of(keys._replace(table=np.arange(keys.size, dtype=np.int32))))
    counts = count_codes(keys.source, keys.size)

    def work(plan: _Plan) -> list[tuple[str, Any]]:
        values, statistics = plan
        timed = [each for each in statistics.values() if each.name in IN_TIME]
        others = [each for each in statistics.values() if each.name not in IN_TIME]
        by_key = KeySummary(SortedColumn(values, each_key), others, keys=keys, sizes=counts)
        found = {s: own[keys.table] for s, own in zip(others, by_key.results(), strict=True)}
        if timed:
            column = SortedColumn(values, lambda: join.by_time, join.window_time, now)
            found.update(zip(timed, Summary(column, timed).results(), strict=True))
        return [(name, found[each]) for name, each in statistics.items()]

    columns = [pair for pairs in in_parallel(work, plans) for pair in pairs]
    return Aggregates(columns, (counts > 0)[keys.table])
