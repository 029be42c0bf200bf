"""When each main row happens, when it is predicted, and when its label becomes known."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features._core.times import instants
from pipeline.data.sql import evaluated
from pipeline.data.tables import Tables
from pipeline.errors import UserError, blaming
from pipeline.settings.competition import Competition

MOST_UNDATED = 0.5  # the share of rows that may lack a time


@dataclass(frozen=True, eq=False)
class Timeline:
    """Over the rows of train and then those of test; `known` is over train's alone."""

    time: pd.Series | None
    cutoff: pd.Series | None
    known: pd.Series | None
    n_train: int
    # Why `competition.time` cannot serve as a cutoff. That stops only what needs one.
    flaw: str | None = None
    time_for_folds: pd.Series | None = None  # Train's, where the flaw lies in test.

    @property
    def train_time(self) -> pd.Series:
        if self.time_for_folds is not None:
            return self.time_for_folds
        return self._time.iloc[: self.n_train]

    @property
    def test_time(self) -> pd.Series:
        return self._time.iloc[self.n_train :]

    @property
    def train_known(self) -> pd.Series:
        return self.train_time if self.known is None else self.known

    @property
    def _time(self) -> pd.Series:
        if self.time is None:
            raise UserError(
                self.flaw or "Folds in time need competition.time, the name of a time column."
            )
        return self.time


def read_timeline(tables: Tables, competition: Competition) -> Timeline:
    time = cutoff = known = None
    if competition.time is not None:
        try:
            time = cutoff = _on_all_rows("competition.time", tables, competition.time, MOST_UNDATED)
        except UserError as error:
            if competition.cutoff is not None or competition.known is not None:
                raise
            with suppress(UserError):
                time = row_times("competition.time", tables.train, competition.time, "train")
            return Timeline(None, None, None, len(tables.train), str(error), time)
        known = label_times("competition.time", tables.train, competition.time)
    if competition.cutoff is not None:
        cutoff = _on_all_rows("competition.cutoff", tables, competition.cutoff, 0)
    if competition.known is not None:
        if cutoff is None:
            raise UserError("competition.known needs competition.time or competition.cutoff.")
        known = row_times("competition.known", tables.train, competition.known, "train", 0)
    given = {"time": time, "cutoff": cutoff, "known": known}
    with blaming("competition"):
        instants(**{key: times.iloc[:0] for key, times in given.items() if times is not None})
    return Timeline(time, cutoff, known, len(tables.train))


def just_after(times: pd.Series) -> pd.Series:
    """Cutoffs that admit what is known at `times`. A cutoff admits only what is known before it."""
    if times.dtype.kind == "M":
        return times.dt.as_unit("us") + pd.Timedelta(microseconds=1)
    values = times.astype(np.float64)
    return np.maximum(values + 1e-6, np.nextafter(values, np.inf))


def row_times(
    key: str, table: pd.DataFrame, expression: str, part: str, most_undated: float = MOST_UNDATED
) -> pd.Series:
    """A row without a time is taken to be as early as any of its table, so that it sees least."""
    times = evaluated(f"{key} (in {part})", table, expression)
    problem = f"{expression!r} must hold a date in every row"
    if times.dtype.kind not in "Miuf":
        raise UserError(f"{problem}, not {times.dtype}.", key=key)
    if (missing := times.isna()).mean() > most_undated:
        raise UserError(f"{problem}; data row {missing.argmax() + 1} of {part} has none.", key=key)
    return times.fillna(times.min()) if missing.any() else times


def label_times(key: str, train: pd.DataFrame, expression: str) -> pd.Series:
    """The label of a row without a time is taken to be known last, so that no row sees it early."""
    times = evaluated(key, train, expression)
    return times.fillna(times.max())


def _on_all_rows(key: str, tables: Tables, expression: str, most_undated: float) -> pd.Series:
    parts = [row_times(key, tables.train, expression, "train", most_undated)]
    if len(tables.test):
        if expression in tables.train and expression not in tables.test:
            raise UserError(f"test has no column {expression!r}.", key=key)
        parts.append(row_times(key, tables.test, expression, "test", most_undated))
    return pd.concat(parts, ignore_index=True)
