"""The columns and expressions that may say when a row happens."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.data.column_names import is_named_as_key, is_time_name
from pipeline.data.sql import quoted
from pipeline.data.timeline import MOST_UNDATED
from pipeline.data.values import evenly
from pipeline.errors import UserError
from pipeline.folds.lookalikes import as_numbers
from pipeline.folds.measured.date_expressions import spelled_dates
from pipeline.folds.measured.sample import SIGMAS, Sample

_MOST_TIMES, _PROBES = 8, 500
_STRAYS = 0.01  # the share of train's times that may be mistakes
# From 1990 to 2100: seconds, and their thousandths down to nanoseconds; 202403; 20240301.
_CLOCK_RANGES = [(6.3e8 * 1000**n, 4.1e9 * 1000**n) for n in range(4)]
_CLOCK_RANGES += [(199_001, 210_012), (19_900_101, 21_001_231)]


@dataclass(frozen=True, eq=False)
class Time:
    expression: str
    column: pd.Series  # over the sample's table
    values: np.ndarray  # as numbers; NaN where missing
    train: np.ndarray  # the two parts of `values`
    test: np.ndarray
    is_certain: bool  # by its type or name. Otherwise it may order folds, but is no cutoff.

    @classmethod
    def of(cls, expression: str, sample: Sample, is_certain: bool = True) -> "Time":
        if expression in sample.table or expression not in sample.train:
            column = sample.column(expression)
        else:  # Test lacks it.
            column = sample.train[expression].reset_index(drop=True).reindex(sample.table.index)
        if column.dtype.kind not in "Miuf":
            raise UserError(
                f"The time {expression!r} must hold dates or numbers, not {column.dtype}."
            )
        values = as_numbers(column)
        train, test = np.split(values, [sample.n_train])
        return cls(expression, column, values, train, test, is_certain)

    @property
    def is_date(self) -> bool:
        return self.column.dtype.kind == "M"

    @property
    def missing_share(self) -> float:
        return max(np.isnan(part).mean() for part in (self.train, self.test) if len(part))


def end_of(values: np.ndarray) -> float:
    """The last of some times, but for a few strays."""
    known = values[~np.isnan(values)]
    return float(np.quantile(known, 1 - _STRAYS, method="higher")) if len(known) else -np.inf


def find_times(sample: Sample, label_parts: list[str]) -> list[Time]:
    """The likeliest first."""
    table, n_train = sample.table, sample.n_train
    dates = [Time.of(name, sample) for name, kind in table.dtypes.items() if kind.kind == "M"]
    # Of several moments in a row's life, the first is the safe one to predict at.
    dates.sort(key=lambda time: (time.missing_share > 0.05, -end_of(-time.train)))
    times = [*dates, *(Time.of(expression, sample) for expression in spelled_dates(sample))]
    numbers = _numbers(sample, label_parts)
    times += sorted(numbers, key=lambda time: (not time.is_certain, -time.column.nunique()))
    times = [time for time in times if time.missing_share <= MOST_UNDATED]
    times = [time for time in times if not np.isinf(time.values).any()]
    return [time for time in times if time.column.iloc[:n_train].nunique() > 1][:_MOST_TIMES]


def _numbers(sample: Sample, label_parts: list[str]) -> Iterator[Time]:
    """Those that are named as times, and those in which test goes on from where train ends."""
    table, n_train = sample.table, sample.n_train
    numbers = table.select_dtypes("number", exclude="timedelta")
    is_later = _quantiles(numbers.iloc[n_train:], 0.5) > _quantiles(numbers.iloc[:n_train], 0.9)
    pairs = zip(numbers.columns, is_later, strict=True)
    sources = {name: name for name, later in pairs if later or is_time_name(name)}
    for name in filter(is_time_name, table.select_dtypes(["str", "category"]).columns):
        if table[name].dropna().astype("str").str.fullmatch(r"\D*\d{1,18}").mean() > 0.9:
            sources[f"TRY_CAST(regexp_extract({quoted(name)}, '[0-9]+$') AS BIGINT)"] = name
    sources |= {f"TRY_CAST({part} AS BIGINT)": "" for part in label_parts}
    for expression, name in sources.items():
        time = Time.of(expression, sample)
        train, test = time.train, time.test
        if is_time_name(name):
            yield time
        elif len(test) and (test > end_of(train)).mean() > 0.5 and not is_named_as_key(name):
            least, most = -end_of(-train), end_of(train)
            if any(low <= least and most <= high for low, high in _CLOCK_RANGES):
                yield time
            elif not sample.counts_rows(time.column) and _target_wanders(train, sample.outcomes):
                yield Time.of(expression, sample, is_certain=False)


def _quantiles(numbers: pd.DataFrame, share: float) -> np.ndarray:
    """Of each column's present values, in some of the rows; the lower of two."""
    values = np.sort(evenly(numbers, _PROBES).to_numpy(float, na_value=np.nan), axis=0)
    if not len(values):
        return np.full(numbers.shape[1], np.nan)
    places = (np.count_nonzero(~np.isnan(values), axis=0) - 1) * share
    return np.asarray(values[places.astype(int), np.arange(values.shape[1])])


def _target_wanders(values: np.ndarray, outcomes: np.ndarray) -> bool:
    """Whether successive values have like targets, as days have and patients' numbers have not."""
    means = pd.Series(outcomes).rank().groupby(values).mean()
    if len(means) < 3 or means.iloc[1:].nunique() < 2 or means.iloc[:-1].nunique() < 2:
        return False
    return bool(means.autocorr() * np.sqrt(len(means)) > SIGMAS - 1)
