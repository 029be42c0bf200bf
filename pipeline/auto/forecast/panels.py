"""Series that test carries on: their keys, and the step between their times."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pipeline.auto.frequency import Pace
from pipeline.auto.main_table import MainTable
from pipeline.data.column_kinds import is_whole

_MOST_KEYS = 3
_MOST_REPEATS = 0.002  # of train's rows, at the time of another in their series
_MOST_NEW = 0.5  # of test's rows, in series that train lacks


@dataclass(frozen=True)
class Panel:
    time: str
    keys: list[str]
    step: Pace
    horizon: int  # in steps
    length: int  # of train, in steps

    def series(self, table: pd.DataFrame) -> pd.Index:
        """Each row's."""
        return (
            pd.MultiIndex.from_frame(table[self.keys]) if self.keys else pd.Index([0] * len(table))
        )

    def new_share(self, earlier: pd.DataFrame, later: pd.DataFrame) -> float:
        """Of the later rows, those of a series that the earlier ones lack."""
        return float(np.mean(~self.series(later).isin(self.series(earlier)))) if len(later) else 0.0

    def origin(self, rows: MainTable, horizons: int) -> Any:
        """The last time of train that lies so many horizons before its end."""
        times = rows.train[self.time]
        return times[times <= times.max() - self.step.size * (self.horizon * horizons - 0.5)].max()


def find_panel(rows: MainTable, time: str) -> Panel | None:
    """Amounts at regular times, one for each key and time, with enough past to learn from."""
    if rows.draft.get("competition.task") != "regression" or len(rows.targets) > 1:
        return None
    train, test = (table[time].dropna().drop_duplicates() for table in (rows.train, rows.test))
    if len(train) < 4 or not len(test) or test.min() <= train.max():
        return None
    step = Pace.of(train)
    gaps = train.sort_values().diff().dropna() / step.size
    horizon = max(round((test.max() - train.max()) / step.size), 1)
    length = round((train.max() - train.min()) / step.size)
    # Weekends or nights may be left out.
    if gaps.between(0.9, 1.11).mean() < 0.7 or length < max(2 * horizon, horizon + 2):
        return None
    if not step.is_dated and len(train) < 0.6 * length:  # such as 201912, then 202001
        return None
    if (keys := _series_keys(rows, time, len(train))) is None:
        return None
    panel = Panel(time, keys, step, horizon, length)
    return panel if panel.new_share(rows.train, rows.test) <= _MOST_NEW else None


def _series_keys(rows: MainTable, time: str, n_times: int) -> list[str] | None:
    train = rows.train.dropna(subset=time)
    names = [n for n in rows.named("category", "code", "number") if not _is_fractional(train[n])]
    names = [n for n in names if n != time and train[n].nunique() * n_times / 10 < len(train)]
    names = sorted(names, key=lambda name: -rows.kinds[name].levels)[:8]
    parts = [name for name in rows.draft.get("competition.id_parts", []) if name != time]
    sets = [list(keys) for size in range(_MOST_KEYS + 1) for keys in combinations(names, size)]
    for keys in [parts] * bool(parts) + sets:
        if n_times * np.prod([float(rows.both[n].nunique()) for n in keys]) < len(train) * 0.9:
            continue
        keyed = train[[*keys, time]].dropna()
        if len(keyed) >= 0.9 * len(train) and keyed.duplicated().mean() <= _MOST_REPEATS:
            n_series = len(keyed[keys].drop_duplicates()) if keys else 1
            if len(keyed) >= 0.3 * n_series * n_times:
                return keys
    return None


def _is_fractional(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and not is_whole(column.dropna())
