"""Each statistic of a column over ranges, written once."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from features._core.columns import numbers_in, take, take_floats
from features._core.threads import lazy
from features._core.times import Times
from features._ranges.matching import Keys
from features._ranges.quantiles import distinct_counts, quantiles
from features._ranges.ranges import Ranges
from features._ranges.segment_tree import (
    DECAY,
    MOMENTS,
    SUM,
    TREND,
    SegmentTree,
    count_codes,
    moments_by_code,
)

DECAYED = ("ewm", "ewm_sum", "ewm_count")
IN_TIME = ("first", "last", "time_since", "time_since_first", "trend", *DECAYED)
ADDITIVE = ("count", "distinct", "sum", "ewm_sum", "ewm_count")  # Zero for no rows, not missing.
OF_ROWS = ("count", "time_since", "time_since_first", "ewm_count")  # These need no values.


class Statistic(NamedTuple):
    name: str
    half_life: float = 0.0

    @property
    def quantile(self) -> float | None:
        if match := re.fullmatch(r"q(100|\d\d?(\.\d+)?)", self.name):
            return float(match[1]) / 100
        return 0.5 if self.name == "median" else None

    @classmethod
    def parse(cls, name: str) -> "Statistic":
        if (statistic := cls(str(name))).quantile is None and name not in _FORMULAS:
            choices = ", ".join([*_FORMULAS, "median"])
            raise ValueError(f"unknown statistic {name!r}; choose from {choices}, or q0 to q100")
        return statistic


@dataclass
class SortedColumn:
    """A source column in the order of `ranges`, with the work that its windows share.

    With no `values`, it stands for the rows themselves. `now` is when each range is looked at.
    """

    values: pd.Series | None
    all_ranges: Callable[[], Ranges]  # with the rows whose value is missing
    window_time: Times | None = None
    now: Times | None = None
    _trees: dict[tuple[int, float], SegmentTree] = field(default_factory=dict)

    @lazy
    def present(self) -> np.ndarray | None:
        if self.values is None or (present := self.values.notna().to_numpy()).all():
            return None
        return present[self.all_ranges().rows]

    @lazy
    def ranges(self) -> Ranges:
        return self.narrow(self.all_ranges())

    def narrow(self, window: Ranges) -> Ranges:
        return window if self.present is None else window.keeping(self.present)

    def all_numbers(self) -> np.ndarray:
        assert self.values is not None
        return numbers_in(self.values, "this statistic")

    @lazy
    def numbers(self) -> np.ndarray:
        rows = self.ranges.rows
        return np.ones(len(rows)) if self.values is None else take_floats(self.all_numbers(), rows)

    @lazy
    def codes(self) -> tuple[np.ndarray, int]:
        codes, levels = pd.factorize(self.values)
        return codes[self.ranges.rows], len(levels)

    def tree(self, kind: int, scale: float = 0.0) -> SegmentTree:
        """Its times are divided by `scale`; without one, it has no use for them."""
        if (kind, scale) not in self._trees:
            times = self.numbers
            if scale:
                # From each key's own first time, or the division would round them coarsely.
                starts, times = self.ranges.starts, self.ranges.times
                times = (times - times[np.repeat(starts[:-1], np.diff(starts))]) / scale
            self._trees[kind, scale] = SegmentTree.of(kind, self.numbers, times, self.ranges.starts)
        return self._trees[kind, scale]


@dataclass
class Summary:
    """Statistics of a column over a window: by default, over the column's own ranges."""

    column: SortedColumn
    statistics: Sequence[Statistic]
    window: Ranges | None = None
    _decayed: dict[float, np.ndarray] = field(default_factory=dict)

    def results(self) -> list[Any]:
        with np.errstate(all="ignore"):  # A statistic of too few rows is NaN.
            return [
                self.quantiles[each.quantile]
                if each.quantile is not None
                else _FORMULAS[each.name](self, each.half_life)
                for each in self.statistics
            ]

    @lazy
    def ranges(self) -> Ranges:
        return self.column.ranges if self.window is None else self.column.narrow(self.window)

    @lazy
    def count(self) -> np.ndarray:
        return self.ranges.sizes

    @lazy
    def moments(self) -> np.ndarray:
        spread = self.asks("std", "min", "max")
        return self.column.tree(MOMENTS if spread else SUM).over(self.ranges)

    @lazy
    def quantiles(self) -> dict[float, np.ndarray]:
        levels = [each.quantile for each in self.statistics if each.quantile is not None]
        return dict(zip(levels, quantiles(self.column.numbers, self.ranges, levels), strict=True))

    def mean(self) -> np.ndarray:
        if self.window is not None and not self.asks("sum", "std", "min", "max"):
            return self.column.tree(SUM).over(self.ranges, per_row=True)[0]
        return self.moments[0] / self.count

    def asks(self, *names: str) -> bool:
        return any(each.name in names for each in self.statistics)

    def given(self, least: int, values: np.ndarray) -> np.ndarray:
        return np.where(self.count >= least, values, np.nan)

    def age(self, positions: np.ndarray) -> np.ndarray:
        if self.column.now is None:
            raise ValueError("time_since, ewm_sum and ewm_count need a cutoff or an anchor")
        times = np.append(self.ranges.times, np.nan)[positions]
        return self.given(1, self.column.now.values - times)

    @property
    def unit(self) -> float:
        assert self.column.window_time is not None
        return self.column.window_time.unit

    def trend(self) -> np.ndarray:
        products, squares = self.column.tree(TREND, self.unit).over(self.ranges)
        return np.where(squares > 0, products / squares, np.nan)

    def decayed(self, half_life: float) -> np.ndarray:
        if half_life not in self._decayed:
            self._decayed[half_life] = self.column.tree(DECAY, half_life).over(self.ranges)
        return self._decayed[half_life]

    def faded(self, output: int, half_life: float) -> np.ndarray:
        fade = np.exp2(-self.age(self.ranges.high - 1) / half_life)
        return np.where(self.count > 0, self.decayed(half_life)[output] * fade, 0.0)


@dataclass(kw_only=True)
class KeySummary(Summary):
    """The same for each key's whole range, where counts and moments need no sorting."""

    keys: Keys
    sizes: np.ndarray

    @lazy
    def count(self) -> np.ndarray:
        if self.asks("sum", "mean", "std", "min", "max"):
            return self.moments[-1].astype(np.int64)
        if (values := self.column.values) is None:
            return self.sizes
        return self.sizes - count_codes(self.keys.source[values.isna()], self.keys.size)

    @lazy
    def moments(self) -> np.ndarray:
        return moments_by_code(self.keys.source, self.keys.size, self.column.all_numbers())


_FORMULAS: dict[str, Callable[[Summary, float], Any]] = {
    "count": lambda of, _: of.count,
    "distinct": lambda of, _: distinct_counts(*of.column.codes, of.ranges),
    "sum": lambda of, _: of.moments[0],
    "mean": lambda of, _: of.mean(),
    "std": lambda of, _: of.given(2, np.sqrt(of.moments[3] / (of.count - 1))),
    "min": lambda of, _: of.given(1, of.moments[1]),
    "max": lambda of, _: of.given(1, of.moments[2]),
    "first": lambda of, _: take(of.column.values, of.ranges.rows_at(of.ranges.low)),
    "last": lambda of, _: take(of.column.values, of.ranges.rows_at(of.ranges.high - 1)),
    "time_since": lambda of, _: of.age(of.ranges.high - 1) / of.unit,
    "time_since_first": lambda of, _: of.age(of.ranges.low) / of.unit,
    "trend": lambda of, _: of.trend(),
    "ewm": lambda of, half_life: of.decayed(half_life)[0] / of.decayed(half_life)[1],
    "ewm_sum": lambda of, half_life: of.faded(0, half_life),
    "ewm_count": lambda of, half_life: of.faded(1, half_life),
}
