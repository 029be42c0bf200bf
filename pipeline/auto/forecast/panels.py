"""Series that test carries on: their keys, their frequency, and the origins to learn from."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from features._core.keys import group_codes
from pipeline.auto.forecast.cycles import calendar_cycles
from pipeline.auto.frequency import Frequency
from pipeline.auto.main_table import MainTable
from pipeline.data.values import is_whole

_STACKED_ROWS = 400_000  # that the copies of train, one for each origin, may add up to
_TELLING_ROWS = 5000
_SPARE_PARTS = 3  # of what follows a scarce cycle, of which the fold gets one
_MOST_KEYS = 3
_MOST_REPEATS = 0.01  # of train's rows, at the time of another in their series
_LEAST_CONTINUED = 0.5  # of train's rows, whose series has a row at the time before
_MOST_NEW = 0.5  # of test's rows, in series that train lacks


@dataclass(frozen=True)
class Panel:
    main: MainTable
    time: str
    keys: list[str]
    frequency: Frequency
    horizon: int  # in steps
    length: int  # of train, in steps

    @property
    def n_folds(self) -> int:
        return self.main.config.cv.n_folds.value or 1

    @property
    def rows_per_origin(self) -> float:
        return len(self.main.train) * self.horizon / self.length

    @property
    def is_small(self) -> bool:
        """Whether one fold's score is mostly luck."""
        return self.rows_per_origin < _TELLING_ROWS

    @property
    def scarce_cycle(self) -> int:
        """A calendar cycle that has come round, but for too short a time to spare a whole horizon
        for the fold. Else 0."""
        spare = [(self.length - n, n) for n in calendar_cycles(self.frequency)]
        least = max(2 * self.horizon / 3, _SPARE_PARTS)
        return next((n for rest, n in spare if least <= rest < 1.5 * min(self.horizon, n)), 0)

    @property
    def last_fold(self) -> int:
        """Its steps."""
        cycle = self.scarce_cycle
        return (self.length - cycle) // _SPARE_PARTS if cycle else self.horizon

    @property
    def n_training_rows(self) -> int:
        """Train is copied for each origin."""
        return max(1, int((self.main.config.cv.n_origins.value or 1) * self.rows_per_origin))

    @property
    def before_folds(self) -> pd.DataFrame:
        """The rows of train on which no fold is scored."""
        return self.main.train[self.main.train[self.time] <= self.origin(self.n_folds)]

    def series(self, table: pd.DataFrame) -> pd.Index:
        """Each row's."""
        keys = self.keys
        return pd.MultiIndex.from_frame(table[keys]) if keys else pd.Index([0] * len(table))

    def new_share(self, earlier: pd.DataFrame, later: pd.DataFrame) -> float:
        """Of the later rows, those of a series that the earlier ones lack."""
        return float(np.mean(~self.series(later).isin(self.series(earlier)))) if len(later) else 0.0

    def origin(self, horizons: float) -> pd.Timestamp | float:
        """The last time of train that lies so many folds before its end."""
        times, steps = self.main.train[self.time], self.horizon * (horizons - 1) + self.last_fold
        return times[times <= times.max() - self.frequency.size * (steps - 0.5)].max()


def find_panel(main: MainTable, time: str) -> Panel | None:
    """Numbers at regular times, one for each key and time, with enough past to learn from."""
    if main.config.competition.task.value != "regression" or len(main.targets) > 1:
        return None
    train, test = (table[time].dropna().drop_duplicates() for table in (main.train, main.test))
    if len(train) < 4 or not len(test) or test.min() <= train.max():
        return None
    step = Frequency.of(train)
    gaps = train.sort_values().diff().dropna() / step.size
    horizon = max(round((test.max() - train.max()) / step.size), 1)
    length = round((train.max() - train.min()) / step.size)
    # Weekends or nights may be left out.
    if gaps.between(0.9, 1.11).mean() < 0.7 or length < max(2 * horizon, horizon + 2):
        return None
    if not step.is_dated and len(train) < 0.6 * length:  # such as 201912, then 202001
        return None
    if (keys := _series_keys(main, time, len(train))) is None:
        return None
    panel = Panel(main, time, keys, step, horizon, length)
    return panel if panel.new_share(main.train, main.test) <= _MOST_NEW else None


def plan_origins(panel: Panel) -> None:
    cv, train, step = panel.main.config.cv, panel.main.train, panel.frequency
    per_origin = panel.rows_per_origin
    wanted = int(np.clip(100 // per_origin, 3, 10)) if panel.is_small else 1
    folds = int(np.clip(3 * panel.length // (8 * panel.horizon), 1, wanted))
    latest = train[panel.time].dropna().drop_duplicates().nlargest(folds * panel.horizon + 2)
    if (pause := round(latest.diff().abs().max() / step.size)) > panel.horizon:
        cv.horizon.decide(step.duration(pause), "long enough to span a gap in train's times")
        folds = int(np.clip(panel.length // (3 * pause), 1, folds))
    room = panel.length - folds * panel.horizon
    if panel.scarce_cycle:
        folds, room, origin = 1, panel.length - panel.scarce_cycle, panel.origin(1)
        why = "a short fold, so that its model too has seen a season come round"
        cv.origin.decide(str(origin), why)
    most = int(np.clip(_STACKED_ROWS // per_origin, 3, max(60, 1000 // per_origin)))
    # Whole weeks apart, so that the days ahead fall on the same weekdays as test's.
    stride = max(panel.horizon // 3, min(room // most, panel.horizon), 1)
    stride = max(stride // step.week, 1) * step.week if panel.horizon >= step.week else stride
    count = max(-(-panel.horizon // stride) if panel.scarce_cycle else 1, min(most, room // stride))
    why = "each fold validates a period as long as test's"
    cv.n_folds.decide(folds, "as many as train allows" if panel.scarce_cycle else why)
    cv.n_origins.decide(count, "the number of past forecast origins to train on")
    cv.stride.decide(step.duration(stride), "the time between those origins")


def _series_keys(main: MainTable, time: str, n_times: int) -> list[str] | None:
    """The fewest columns that tell a time's rows apart, and whose rows recur."""
    train = main.train.dropna(subset=time)
    steps = pd.Series(pd.factorize(train[time], sort=True)[0], train.index)
    names = [n for n in main.of_kind("category", "code", "number") if _may_be_key(train[n])]
    names = [n for n in names if n != time and 2 * main.kinds[n].n_unique < len(main.both)]
    names = sorted(names, key=lambda name: -main.kinds[name].n_unique)[:8]
    parts = [name for name in main.config.competition.id_parts.value or [] if name != time]
    sets = [list(keys) for size in range(_MOST_KEYS + 1) for keys in combinations(names, size)]
    for keys in [parts] * bool(parts) + sets:
        if n_times * np.prod([float(train[n].nunique()) for n in keys]) < len(train) * 0.9:
            continue
        is_keyed = train[keys].notna().all(axis=1)
        series = group_codes(train[is_keyed], keys)[0]
        cells = pd.Index(series * (n_times + 1) + steps[is_keyed])
        if is_keyed.mean() >= 0.9 and cells.duplicated().mean() <= _MOST_REPEATS:
            is_dense = len(cells) >= 0.3 * len(np.unique(series)) * n_times
            if is_dense or (cells - 1).isin(cells).mean() >= _LEAST_CONTINUED:
                return keys
    return None


def _may_be_key(column: pd.Series) -> bool:
    return column.dtype.kind != "f" or is_whole(column)
