"""The step from one time to the next: a number, a fixed stretch, or some months."""

from dataclasses import dataclass

import pandas as pd

DAY, WEEK, YEAR = (pd.Timedelta(days=days) for days in (1, 7, 364))
_MONTH = pd.Timedelta(days=365.2425 / 12)
_UNITS = {"w": WEEK, "d": DAY} | {unit: pd.Timedelta(1, unit) for unit in ("h", "min", "s")}


def as_duration(length: pd.Timedelta | float) -> str | float:
    """As the config writes it."""
    if not isinstance(length, pd.Timedelta):
        return int(length) if float(length).is_integer() else round(float(length), 9)
    unit = next((name for name, size in _UNITS.items() if not length % size), "s")
    return f"{length / _UNITS[unit]:.15g}{unit}"


@dataclass(frozen=True)
class Frequency:
    size: pd.Timedelta | float  # of months, their mean
    months: int = 0

    @classmethod
    def of(cls, times: pd.Series) -> "Frequency":
        """The commonest step between the different times."""
        gaps = times.dropna().drop_duplicates().sort_values().diff().dropna()
        if times.dtype.kind != "M":
            size = float(f"{gaps.round(9).mode().iloc[0]:.9g}") if len(gaps) else 1.0
            return cls(int(size) if size.is_integer() else size)
        size = gaps.mode().iloc[0] if len(gaps) else DAY
        months = round(size / _MONTH)
        is_weekly = not (gaps % WEEK).any() and gaps.nunique() == 1 and len(gaps) > 1
        if months and abs(size - months * _MONTH) < 5 * DAY and not is_weekly:
            return cls(months * _MONTH, months)
        return cls(size)

    @property
    def is_dated(self) -> bool:
        return isinstance(self.size, pd.Timedelta)

    @property
    def week(self) -> int:
        """The steps in a week, or 1 where that is no cycle."""
        return self.steps_in(WEEK) or 1

    def duration(self, steps: int) -> str | float:
        """Of so many steps.

        >>> Frequency(DAY).duration(14), Frequency(3 * _MONTH, 3).duration(4)
        ('2w', '1y')
        """
        if months := self.months * steps:
            return f"{months}mo" if months % 12 else f"{months // 12}y"
        return as_duration(self.size * steps)

    def steps_in(self, length: pd.Timedelta) -> int:
        """0, where times are numbers or `length` is less than two steps."""
        count = round(length / self.size) if self.is_dated else 0
        return count if count > 1 else 0
