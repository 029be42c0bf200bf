"""Each row's series in a source, with one record for each time, and places in its cycles."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from features._core.columns import column_of, numbers_in
from features._core.threads import lazy
from features._core.times import Duration, Span, Times, check_comparable, offset_name
from features._ranges.join import Join, table_times
from features._ranges.matching import By, Keys, crossed_keys
from features._ranges.records import Records
from features._ranges.windows import positive
from features.expressions import Expression
from features.source import Source

_ON_THE_GRID = 0.01  # of a step: lifts 0.3 / 0.1 to 3


def multiple(duration: Duration, count: int) -> Duration:
    if not isinstance(duration, str):
        return duration * count
    amount, unit = Span.parse(duration, True, "a duration")
    return f"{amount * count:.15g}{unit}"


class Values(NamedTuple):
    """What a series holds, as `lag_table`'s arguments say."""

    column: str
    covariates: list[str]
    log: bool
    relative: bool


class SeriesPast:
    """Times that it gives are in days, or in the unit of plain numbers."""

    def __init__(
        self,
        table: pd.DataFrame,
        source: Source,
        by: By,
        values: Values,
        step: Duration,
        time: Expression | None,
        cutoff: Expression | None,
    ) -> None:
        times, limit = (
            table_times(table, time, "the time"),
            table_times(table, cutoff, "the cutoff"),
        )
        if not (now := times or limit):
            raise ValueError("a lag table needs a `time` or a cutoff")
        join = Join.of(table, source, by, None, limit or now)
        if not (join.known and join.event_time) or join.source.static:
            raise ValueError(f"a lag table needs a dated source: give {join.source.name} `known`")
        check_comparable(now, join.event_time)
        self._times, self._step, self._log = now, step, values.log
        self.now, self.step_size = now.values / now.unit, positive(now, step, "a step") / now.unit
        self.covariates = {
            name: (numbers_in(column_of(table, name, "the table"), "a covariate"), f"_{place}")
            for place, name in enumerate(values.covariates)
        }
        clock = offset_name(time) if isinstance(time, str) else None
        self._offsets = table[clock] if clock in table and clock in join.source.table else None
        self._records = records = self._records_of(join, values)
        assert join.cutoff
        self._cutoff, self._cutoff_codes = join.cutoff, pd.factorize(join.cutoff.values)[0] + 1
        self._keys = join.keys._replace(source=records["key"].to_numpy(np.int32))
        self._source = Source(records, "known", time="time")
        self.over = self._by(self._keys).over
        self.lagged, self.alike = cache(self._lagged), cache(self._alike)

    def _records_of(self, join: Join, values: Values) -> pd.DataFrame:
        """In the order in which they became known. Rows known apart stay apart."""
        source = join.source
        assert source.known is not None and join.event_time
        rows = {
            "key": join.keys.source,
            "known": source.evaluate(source.known).array,
            "time": source.evaluate(source.known if source.time is None else source.time).array,
            "value": self.curved(source.evaluate(values.column)),
        }
        if self._offsets is not None:
            rows["offset"] = source.table[self._offsets.name].array
        for name, (_, stored) in self.covariates.items():
            rows[stored] = numbers_in(source.evaluate(name), "a covariate")
        frame = pd.DataFrame(rows).dropna(subset="value")
        if values.relative:
            frame["value"] -= frame.groupby("known")["value"].transform("mean")
        frame = frame[frame["key"] >= 0]
        records = frame.groupby(["key", "known", "time"]).mean().reset_index()
        moments = Times.of(records["time"], "the time").values / self._times.unit
        previous = records["value"].shift().where(records["key"].duplicated())
        return records.assign(
            moment=moments,
            previous=previous,
            slope=(records["value"] - previous) / pd.Series(moments).diff().replace(0, np.nan),
            is_zero=records["value"] == 0,
            nonzero_moment=np.where(records["value"] == 0, np.nan, moments),
        )

    def curved(self, values: pd.Series) -> np.ndarray:
        numbers = numbers_in(values, "a lag table")
        return np.log1p(np.maximum(numbers, 0)) if self._log else numbers

    def steps(self, duration: Duration) -> int:
        return max(1, round(self._times.length(duration) / self._times.length(self._step)))

    def in_order(self, durations: list[Duration]) -> list[Duration]:
        return sorted(durations, key=lambda each: positive(self._times, each, "a window or cycle"))

    def _lagged(self, steps: int) -> np.ndarray:
        """The value so many steps before each row's own time."""
        ours, theirs = self._positions
        return self._by(crossed_keys(self._keys, ours - steps, theirs)).over("value", "mean")

    def _alike(self, cycle: Duration) -> Records:
        """Only those at each row's own place in the cycle."""
        places = (each % self.steps(cycle) for each in self._positions)
        return self._by(crossed_keys(self._keys, *places))

    def _by(self, keys: Keys) -> Records:
        """A forecast's rows share few keys and cutoffs, and each pair is looked up once."""
        codes, pairs = pd.factorize(self._cutoff_codes * keys.size + keys.table)
        examples = np.empty(len(pairs), np.intp)
        examples[codes] = np.arange(len(codes))
        keys = keys._replace(table=keys.table[examples])
        return Records(Join(self._source, keys, self._cutoff.take(examples)), codes)

    @lazy
    def _positions(self) -> tuple[pd.Series, pd.Series]:
        """The number of each row's step, and of each record's."""
        records, times = self._records, Times.of(self._records["time"], "")
        return self._position(self._times, self._offsets), self._position(
            times, records.get("offset")
        )

    def _position(self, times: Times, offsets: pd.Series | None) -> pd.Series:
        """`offsets` are the minutes by which each time's own clock is ahead of UTC."""
        if offsets is not None:
            ahead = offsets.to_numpy(float, na_value=0) * times.length("1min")
            times = times._replace(values=times.values + ahead, zone=None)
        step, size = Span.parse(self._step, times.dated, times.name), times.length(self._step)
        codes, values = pd.factorize(times.values, use_na_sentinel=False)
        if step.unit in ("mo", "y") or times.zone:  # By the wall clock, as people keep cycles.
            wall = pd.Series(pd.to_datetime(values, unit="us", utc=True))
            wall = wall.dt.tz_convert(times.zone or "UTC").dt.tz_localize(None)
            values = Times.of(wall, times.name).values
            if step.unit in ("mo", "y"):
                values, size = 12 * wall.dt.year + wall.dt.month - 1, size / times.length("1mo")
        steps = np.floor(np.asarray(values / size) + _ON_THE_GRID)
        return pd.Series((steps if np.isnan(steps).any() else steps.astype(np.int64))[codes])
