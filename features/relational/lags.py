"""Values from a fixed stretch of calendar time ago."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from features._core.columns import numbers_in, take
from features._core.keys import as_list, key_pairs
from features._core.results import new_columns
from features._core.threads import in_parallel
from features._core.times import Duration, check_comparable, duration_name
from features._ranges.join import Join, table_times
from features._ranges.matching import By
from features._ranges.ranges import POSITION, Ranges, find_exactly
from features._ranges.statistics import IN_TIME, SortedColumn, Statistic, Summary
from features._ranges.windows import Aggregation
from features.expressions import Expression
from features.source import Source
from features.steps import rowwise, traits


@traits(by_key=True, options=["statistic"])
@rowwise
def lag(
    table: pd.DataFrame,
    source: Source | pd.DataFrame,
    by: By,
    columns: str | Sequence[str],
    lags: Duration | Sequence[Duration],
    time: Expression | None = None,
    differences: bool | Sequence[Sequence[Duration]] = False,
    statistic: str | None = None,
    where: Expression | None = None,
    cutoff: Expression | None = None,
) -> pd.DataFrame:
    """The value whose event happened exactly some time ago, if it was known before the cutoff.

    Where the source has no row at that time the value is missing, and never the previous row's.

    Args:
        table: The rows that get the new columns.
        source: A `Source` that says when its rows happened or became known.
        by: The key: a column, a list, or a mapping to `source`'s names. None matches every row.
        columns: The source's columns or SQL expressions, or `"*"` to count its rows.
        lags: Durations such as `52w`. A static source also allows negative ones.
        time: A column or SQL expression from which the lags count back. By default, the cutoff.
        differences: True for each lag less the next, or pairs of lags such as `[["1w", "52w"]]`.
        statistic: What to take of several rows at one key and time, such as `sum`, or `last` for
            the latest revision. Without it, such rows are an error.
        where: An SQL condition that the source's rows must meet.
        cutoff: When each row is predicted, as a column or SQL. By default, `time`.

    Returns:
        Columns such as `sales_lag_52w` and `sales_diff_52w_104w`.

    Examples:
        >>> sales = pd.DataFrame({"day": [1, 2, 4], "sold": [10, 20, 40]})
        >>> lag(sales, Source(sales, known="day"), None, "sold", [1, 2], time="day")
           sold_lag_1  sold_lag_2
        0         NaN         NaN
        1        10.0         NaN
        2         NaN        20.0
    """
    times, limit = table_times(table, time, "the time"), table_times(table, cutoff, "the cutoff")
    if not (now := times or limit):
        raise ValueError("lags need a `time` or a cutoff")
    join = Join.of(table, source, by, where, limit or now)
    if not (event_time := join.event_time):
        raise ValueError(f"lags need a time: give {join.source.name} `time`")
    check_comparable(now, event_time)
    if not (lags := as_list(lags)):
        raise ValueError("give at least one lag")
    pairs = _pairs(lags, differences)
    requests = [Aggregation.of(join.source, column, []) for column in as_list(columns)]
    chosen = _statistic(statistic, any(each.values is None for each in requests))
    known = join.known.values if join.known and join.known is not event_time else None
    events = Ranges.of(join.keys._replace(table=join.keys.table[:0]), event_time.values, known)
    events = events._replace(keys=join.keys.table)  # Each lag finds its own ranges.
    # The rows of one key and time are in the order in which they became known.
    learned = events.times if known is None else known[events.rows]
    cutoffs = join.limit.values if join.limit else np.empty(0)
    moments = _moments(events) if chosen else None

    def work(length: Duration) -> tuple[list[Any], np.ndarray]:
        wanted, shift = now.moved(length, exact=True)
        rows = np.empty(len(table), POSITION)
        low, high = np.empty((2, len(table) if chosen else 0), POSITION)
        several = find_exactly(events, learned, wanted, shift, cutoffs, rows, low, high)
        if chosen and moments is not None:
            keys = np.searchsorted(moments, low).astype(np.int32)
            found = events._replace(starts=moments, keys=keys, low=low, high=high)
            own = [SortedColumn(each.values, lambda: found) for each in requests]
            return [Summary(column, [chosen]).results()[0] for column in own], rows >= 0
        if several >= 0:
            raise ValueError(_several(join.source, by, several))
        return [take(each.values, rows) for each in requests], rows >= 0

    needed = list(dict.fromkeys([*lags, *(length for pair in pairs for length in pair)]))
    results = dict(zip(needed, in_parallel(work, needed), strict=True))

    def named_columns() -> Iterator[tuple[str, Any]]:
        for number, each in enumerate(requests):
            name = "_".join(filter(None, [each.name, statistic]))
            for length in lags:
                yield f"{name}_lag_{duration_name(length)}", results[length][0][number]
            for pair in pairs:
                first, second = (pd.Series(results[at][0][number], name=name) for at in pair)
                with np.errstate(invalid="ignore"):
                    change = numbers_in(first, "a difference") - numbers_in(second, "a difference")
                yield "_".join([name, "diff", *map(duration_name, pair)]), change

    matched = np.logical_or.reduce([found for _, found in results.values()])
    return new_columns(table, named_columns(), matched)


def _pairs(lags: list[Duration], differences: Any) -> list[Sequence[Duration]]:
    if isinstance(differences, bool | None):
        return list(pairwise(lags)) if differences else []
    if any(len(as_list(pair)) != 2 for pair in differences):
        raise ValueError("differences must be true, or pairs of lags such as [[7d, 14d]]")
    return list(differences)


def _statistic(name: str | None, of_rows: bool) -> Statistic | None:
    if of_rows and name != "count":
        raise ValueError("a lag of * needs the statistic count")
    if name in IN_TIME and name not in ("first", "last"):
        raise ValueError(f"the rows of a lag share one time, so they have no {name}")
    return None if name is None else Statistic.parse(name)


def _moments(events: Ranges) -> np.ndarray:
    """Where each run of one key and time begins, and where the last ends."""
    begins = np.ones(len(events.rows) + 1, bool)
    begins[1:-1] = events.times[1:] != events.times[:-1]
    begins[events.starts] = True
    return np.flatnonzero(begins).astype(POSITION)


def _several(source: Source, by: By, row: int) -> str:
    time = source.known if source.time is None else source.time
    assert time is not None
    columns = map(source.evaluate, [*key_pairs(by).values(), time])
    example = ", ".join(f"{column.name} = {column.iloc[row]}" for column in columns)
    return f"{source.name} has several rows with {example}: add a key, or give a `statistic`"
