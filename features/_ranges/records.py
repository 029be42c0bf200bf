"""A join's statistics one at a time, for steps that choose among many."""

from collections.abc import Callable
from functools import cache

import numpy as np

from features._core.times import Duration
from features._ranges.join import Join
from features._ranges.ranges import Ranges
from features._ranges.statistics import SortedColumn, Statistic, Summary
from features._ranges.windows import Windows

LazyColumn = Callable[[], np.ndarray]  # It is computed only if it is kept.


class Records:
    """Statistics of the records that each row may see."""

    def __init__(self, join: Join, codes: np.ndarray | slice = slice(None)) -> None:
        self._join, self._codes = join, codes  # These lead from the rows to those of the join.
        self._column, self._window = cache(self._sorted), cache(self._ranges)
        self._summary = cache(self._summarised)

    def over(
        self,
        column: str,
        statistic: str,
        window: Duration | None = None,
        offset: Duration | None = None,
    ) -> np.ndarray:
        return np.asarray(self._summary(column, statistic, window, offset)[self._codes])

    def _summarised(self, column: str, statistic: str, *span: Duration | None) -> np.ndarray:
        summary = Summary(self._column(column), [Statistic(statistic)], self._window(*span))
        return np.asarray(summary.results()[0], np.float64)

    def _ranges(self, window: Duration | None, offset: Duration | None) -> Ranges:
        ranges = Windows(window, offset).of(self._join)
        return next(iter(ranges.values())) if ranges else self._join.eligible

    def _sorted(self, column: str) -> SortedColumn:
        join, whole = self._join, self._window(None, None)
        times = join.window_time if join.event_time else None
        return SortedColumn(join.source.table[column], lambda: whole, times, join.cutoff)
