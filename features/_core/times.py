"""Times as plain numbers that kernels can compare, and durations that move them."""

import re
from datetime import timedelta, tzinfo
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from features._core.threads import in_chunks

Duration = str | float | timedelta  # "90min", "3h", "7d", "52w", "1mo", "1y", or a plain number

_DAY = 86_400e6
_MICROSECONDS = {"s": 1e6, "min": 60e6, "h": 3_600e6, "d": _DAY, "w": 7 * _DAY}
_MONTHS = {"mo": 1, "y": 12}
_DURATION = re.compile(r"\s*([+-]?\d+(?:\.\d+)?)\s*(s|min|h|d|w|mo|y)\s*")


class Span(NamedTuple):
    """A duration between dates, or with no unit between numbers."""

    amount: float
    unit: str

    @classmethod
    def parse(cls, duration: Duration, dated: bool, name: str) -> "Span":
        """`name` is that of the times which it is to move, for messages."""
        if not dated:
            if not isinstance(duration, int | float | np.number) or not np.isfinite(duration):
                raise ValueError(f"{name} holds numbers, so {duration!r} must be a number")
            return cls(float(duration), "")
        if isinstance(duration, timedelta):
            return cls(duration.total_seconds(), "s")
        if not (match := _DURATION.fullmatch("0d" if duration == 0 else str(duration))):
            raise ValueError(
                f"{name} holds dates, so {duration!r} must be a duration "
                "such as 30s, 90min, 3h, 7d, 52w, 1mo or 1y"
            )
        if match[2] in _MONTHS and not float(match[1]).is_integer():
            raise ValueError(f"months and years must be whole, unlike {duration!r}")
        return cls(float(match[1]), match[2])

    def offset(self) -> pd.DateOffset:
        """To add to dates or take from them."""
        if self.unit in _MONTHS:
            return pd.DateOffset(months=int(self.amount) * _MONTHS[self.unit])
        seconds = self.amount * _MICROSECONDS[self.unit] / 1e6
        if self.unit in ("d", "w"):  # These follow the wall clock. pandas drops a part of a day.
            return pd.DateOffset(days=seconds // 86_400, seconds=seconds % 86_400)
        return pd.DateOffset(seconds=seconds)


class Times(NamedTuple):
    values: np.ndarray  # Floats, NaN where missing: microseconds for dates, else their own numbers.
    name: str  # for messages
    dated: bool
    zone: tzinfo | None

    @classmethod
    def of(cls, column: pd.Series, name: str) -> "Times":
        if column.dtype.kind in "iuf":
            return cls(column.to_numpy(np.float64, copy=True, na_value=np.nan), name, False, None)
        if column.dtype.kind != "M":
            raise ValueError(f"{name} must hold dates or numbers, not {column.dtype}")
        return cls(_microseconds(column), name, True, column.dt.tz)

    @property
    def kind(self) -> str:
        return (
            f"dates {'with' if self.zone else 'without'} a time zone" if self.dated else "numbers"
        )

    @property
    def unit(self) -> float:
        """Features measure time in days, or in the times' own unit."""
        return _DAY if self.dated else 1.0

    def length(self, duration: Duration) -> float:
        """On the scale of `values`; a month is a twelfth of the mean year."""
        amount, unit = Span.parse(duration, self.dated, self.name)
        if unit in _MONTHS:
            return amount * _MONTHS[unit] * 365.2425 / 12 * _DAY
        return amount * _MICROSECONDS.get(unit, 1.0)

    def take(self, rows: np.ndarray) -> "Times":
        return self._replace(values=self.values[rows])

    def moved(self, duration: Duration | None, exact: bool = False) -> tuple[np.ndarray, float]:
        """The times a duration earlier, as values and a shift that a kernel can subtract itself.

        Days and longer units follow the calendar and the wall clock. A time that the clock
        skipped becomes the next one, or missing if it must be `exact`.
        """
        if duration is None or not (length := self.length(duration)):
            return self.values, 0.0
        span = Span.parse(duration, self.dated, self.name)
        if span.unit not in _MONTHS and not (self.zone and span.unit in ("d", "w")):
            return self.values, length
        codes, distinct = pd.factorize(self.values)
        wall = pd.Series(distinct.astype(np.int64).view("datetime64[us]"))
        if self.zone:
            wall = wall.dt.tz_localize("UTC").dt.tz_convert(self.zone).dt.tz_localize(None)
        wall -= span.offset() if span.unit in _MONTHS else np.timedelta64(round(length), "us")
        first = np.ones(len(wall), bool)  # of an hour that the clock repeats
        moved = wall.dt.tz_localize(self.zone, first, "NaT" if exact else "shift_forward")
        return np.append(_microseconds(moved), np.nan)[codes], 0.0


def instants(**columns: Any) -> list[np.ndarray]:
    """Each column as floats, NaN where missing: microseconds for dates, else its own numbers.

    The columns are to be compared, so they must be of one kind. Their keywords name them in errors.
    """
    times = [Times.of(pd.Series(column), name) for name, column in columns.items()]
    check_comparable(*times)
    return [each.values for each in times]


def check_comparable(*times: Times | None) -> None:
    given = [each for each in times if each is not None]
    if len({each.kind for each in given}) > 1:
        found = ", ".join(f"{each.name} holds {each.kind}" for each in given)
        raise ValueError(f"times cannot be compared: {found}")


def duration_name(duration: Duration) -> str:
    if isinstance(duration, timedelta):
        duration = f"{duration.total_seconds():.15g}s"
    return str(duration).replace(" ", "").replace("-", "minus").replace(".", "_")


def offset_name(column: str) -> str:
    """Of the column that holds the minutes by which each row's clock is ahead of UTC."""
    return f"{column} (offset)"


def wall_clock(table: pd.DataFrame, column: str) -> pd.Series:
    """A time column without its zone: by each row's own offset, where the table has them."""
    times = table[column]
    if times.dt.tz is None or offset_name(column) not in table:
        return times.dt.tz_localize(None)
    minutes = table[offset_name(column)].fillna(0).to_numpy("int64")
    return times.dt.tz_convert(None) + minutes.astype("timedelta64[m]")


def _microseconds(column: pd.Series) -> np.ndarray:
    ticks = column.to_numpy("datetime64[us]")
    values = np.empty(len(ticks))

    def convert(rows: slice) -> None:
        values[rows] = ticks[rows].view(np.int64)
        if values[rows].min(initial=0) == np.iinfo(np.int64).min:  # NaT
            values[rows][np.isnat(ticks[rows])] = np.nan

    in_chunks(convert, len(ticks))
    return values
