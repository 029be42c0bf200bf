"""A run's rows as series in time: when each row happens, how far ahead, and in which series."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from features._core.keys import group_codes, key_pairs
from pipeline.data.derived_columns import ancestors, descendants
from pipeline.data.sql import evaluated
from pipeline.data.timeline import read_timeline
from pipeline.data.values import as_array, naive
from pipeline.errors import UserError
from pipeline.experiment import Experiment
from pipeline.folds.joins import named_columns, with_joined
from pipeline.folds.schemes import fold_timeline
from pipeline.settings.features import HISTORY

_DAY = 86_400
_SECONDS = {
    "years": 365.25 * _DAY,
    "months": 365.25 / 12 * _DAY,
    "weeks": 7 * _DAY,
    "days": _DAY,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
}
_SLACK = 0.1  # of a unit, since months differ in length, and so do days when clocks change
_MOST_UNITS = 7  # A horizon of more days than this is not given in hours, and so on down.


@dataclass(frozen=True, eq=False)
class TimedRows:
    """The validated rows come fold after fold. Times are as an axis shows them, without a zone."""

    experiment: Experiment

    @cached_property
    def valid(self) -> np.ndarray:
        """The validated rows of the models' table."""
        return np.concatenate([fold.valid for fold in self.experiment.plan.folds])

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of train behind each of them."""
        return np.asarray(self.experiment.plan.rows[self.valid])

    @cached_property
    def fold(self) -> np.ndarray:
        sizes = [len(fold.valid) for fold in self.experiment.plan.folds]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def time_name(self) -> str:
        return self._time_column or "rows from the end"

    @cached_property
    def time(self) -> np.ndarray:
        """Of train's rows. Folds make one up for a row that has none, and a chart must not."""
        if (name := self._time_column) in self._train:
            return _for_axis(self._train[name])
        return _for_axis(self._fold_time)

    @cached_property
    def cycle(self) -> int:
        """How many times a day usually has, or else a week."""
        if self.time.dtype.kind == "M":
            times = pd.unique(self.time[self.rows])
            for period in ("datetime64[D]", "datetime64[W]"):
                counts = np.unique(times.astype(period), return_counts=True)[1]
                if (usual := int(np.median(counts))) > 1:
                    return usual
        return 1

    def horizons(self) -> tuple[np.ndarray, str]:
        """Of the validated rows, with their unit."""
        time, origins = self._fold_time.iloc[self.rows], self.experiment.plan.origins
        if origins is None:
            ahead = time - time.groupby(self.fold).transform("min")
        else:
            ahead = time - origins.array[self.valid]
        if ahead.dtype.kind != "m":
            # Differences of fractions that are meant to be equal need not be.
            return as_array(ahead).astype(float).round(9), self._time_column or "rows"
        return in_calendar_unit(ahead.dt.total_seconds().to_numpy())

    @cached_property
    def keys(self) -> pd.DataFrame:
        """The columns that tell train's series apart. Without any, there is one series."""
        settings, train = self.experiment.settings, self._train
        by_steps = [
            self._timeless(list(key_pairs(step.args.get("by")).values()))
            for steps in settings.steps.values()
            for step in steps
            if step.args.get("source") == HISTORY and _is_key(step.args.get("by"))
        ]
        choices = list(dict.fromkeys(filter(None, by_steps)))
        if len(choices) > 1:
            choices = [max(choices, key=lambda names: len(pd.unique(group_codes(train, names)[0])))]
        names = choices[0] if choices else self._timeless(settings.competition.id_parts)
        if names or not (group := settings.cv.group):
            return train[list(names)]
        return pd.DataFrame({group: evaluated("cv.group", train, group)})

    @cached_property
    def series(self) -> np.ndarray:
        """A number for each row of train."""
        return group_codes(self.keys, list(self.keys))[0]

    def in_test(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of test that go on with the series of this row of train, and their times."""
        name, test = self._time_column, self.experiment.tables.test
        if name is not None and len(test):
            with suppress(UserError):  # Test need not have what only the folds go by.
                test, is_same = self._joined(test), np.ones(len(test), bool)
                for key, values in self.keys.items():
                    is_same &= evaluated(key, test, key).isin(values.iloc[[row]]).to_numpy()
                time = evaluated(name, test[is_same], name)
                if time.dtype.kind in ("M" if self.time.dtype.kind == "M" else "iuf"):
                    return np.flatnonzero(is_same), _for_axis(time)
        return self.rows[:0], self.time[:0]

    @property
    def _time_column(self) -> str | None:
        settings = self.experiment.settings
        return None if settings.cv.within else settings.cv.time or settings.competition.time

    @cached_property
    def _train(self) -> pd.DataFrame:
        return self._joined(self.experiment.tables.train)

    @cached_property
    def _fold_time(self) -> pd.Series:
        settings = self.experiment.settings
        timeline = read_timeline(self.experiment.tables, settings.competition)
        return fold_timeline(settings.cv, self._train, timeline).train_time

    def _joined(self, table: pd.DataFrame) -> pd.DataFrame:
        """With the columns of side tables that the folds go by."""
        cv = self.experiment.settings.cv
        text = named_columns(asdict(cv))
        return with_joined(table, self.experiment.tables.side, cv.joins, lambda name: name in text)

    def _timeless(self, names: list[str]) -> tuple[str, ...]:
        """A series runs through all years and weekdays, whichever of them a key names."""
        settings, train = self.experiment.settings, self._train
        derived, times = settings.competition.columns, {settings.competition.time, settings.cv.time}
        given = [time for time in times if time is not None]
        timed = descendants(derived, given, train)
        timed = timed.union(*(ancestors(derived, time, train) for time in given))
        return tuple(name for name in names if name in train and name not in timed)


def in_calendar_unit(seconds: np.ndarray) -> tuple[np.ndarray, str]:
    """In the longest unit that they are whole numbers of, or else that they span several of."""
    distinct = pd.unique(seconds)
    for name, length in _SECONDS.items():
        steps = distinct[distinct > 0] / length
        if ((steps > 1 - _SLACK) & (abs(steps - steps.round()) < _SLACK)).all():
            return (seconds / length).round(), name
        if length <= _DAY and distinct.max() > _MOST_UNITS * length:
            return seconds / length, name
    return seconds, "seconds"


def _for_axis(time: pd.Series) -> np.ndarray:
    if time.dtype.kind == "M":
        return np.asarray(naive(time).to_numpy("datetime64[us]"))
    return as_array(time).astype(float)


def _is_key(by: object) -> bool:
    """A step of the user's own may mean anything by it."""
    names = by.values() if isinstance(by, Mapping) else by if isinstance(by, list) else [by]
    return all(isinstance(name, str) for name in names)
