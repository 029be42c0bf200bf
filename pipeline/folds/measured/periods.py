"""Periods and gaps that would make folds in time resemble test."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.column_names import PERIODS
from pipeline.data.sql import evaluated, literal
from pipeline.data.timeline import row_times
from pipeline.folds.lookalikes import as_numbers
from pipeline.folds.measured.partial_cv import PartialCV
from pipeline.folds.measured.sample import Sample
from pipeline.folds.measured.times import Time, end_of
from pipeline.folds.timed import period_ranks

FORWARD_FOLDS = 3
_MOST_PERIODS = 12  # that get a fold each
_FEWEST_ROWS = 30  # of a fold
_SECONDS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}


def forward_keys(sample: Sample, time: Time, period: Any, n_folds: int) -> Iterator[PartialCV]:
    """The soundest calendar period and the soundest length; each with test's gap, and without."""
    expression = _without_strays(sample, time)
    column = row_times("cv.time", sample.whole_train, expression, "train")
    codes, moments = pd.factorize(column, sort=True)
    if len(values := as_numbers(pd.Series(moments))) < 3:
        return
    start, end = -end_of(-time.train), end_of(time.train)
    step, longest = float(np.median(np.diff(values))), (end - start) / 6
    test = time.test[time.test > end]
    idle, length = 0.0, longest
    if len(test):
        last = values[values <= test.min()].max()
        idle, length = test.min() - last - step, min(end_of(test) - test.min() + step, longest)
    lengths = [length * share for share in (1, 0.9, 0.8, 0.7, 0.6, 0.5)]
    lengths += [longest / 2**n for n in range(6) if longest / 2**n > length]
    families = [[period]] if period is not None else [[*PERIODS]] * time.is_date
    families += [[_written(max(each, step), time) for each in lengths]] * (period is None)
    ranks = {each: period_ranks(each, pd.Series(moments)) for f in families for each in f}
    moment_rows = pd.Series(sample.whole_outcomes).groupby(codes).agg(["size", "min", "max"])
    # Half a step allows for months of uneven length.
    wanted = int(np.count_nonzero(values[codes] > values[-1] - max(length, step) + step / 2))
    faults = {each: _faults(moment_rows, ranks[each], n_folds, wanted) for each in ranks}
    soundest = min(fault[:-1] for fault in faults.values())
    for best in (min(family, key=faults.__getitem__) for family in families):
        if faults[best][:-1] == soundest and (count := int(ranks[best].max())):
            keys = PartialCV(time=expression, period=best, n_folds=min(n_folds, count))
            yield keys
            if idle > max(length / 4, step / 2):
                yield keys | {"gap": _written(min(idle, (end - start) / 4), time)}


def period_keys(sample: Sample, time: Time, lead: float) -> Iterator[PartialCV]:
    """For test rows that lie between train's, most of them `lead` away."""
    train = time.column.iloc[: sample.n_train].dropna()
    for period in PERIODS if time.is_date else []:
        if 0 < period_ranks(period, train).max() < _MOST_PERIODS:
            yield {"scheme": "period", "time": time.expression, "period": period}
    values = np.unique(as_numbers(train))
    source = sample.in_sql(time.expression)
    # Single days would sit too near their neighbours, so stretches of them are dealt out in turn.
    lengths = (min(lead * factor, np.ptp(values) / 10) for factor in (1, 2, 4))
    for length in dict.fromkeys(_rounded(each, time) for each in lengths):
        if not time.is_date:
            number = f"floor(({source} - {values[0]:.15g}) / {length:g})"
        elif length % _SECONDS["d"]:
            number = f"floor((epoch({source}) - {values[0]:.15g}) / {length:g})"
        else:
            days = f"datediff('day', DATE '{train.min():%Y-%m-%d}', {source}::DATE)"
            number = f"({days} // {length // _SECONDS['d']})"
        turns = ((values - values[0]) // length).astype(np.int64)
        count = next(n for n in (5, 7, 3, 4, 2) if n == 2 or _is_even(turns % n, n))
        yield {"scheme": "column", "column": f"{number} % {count}"}


def _without_strays(sample: Sample, time: Time) -> str:
    """A few of train's times that lie after test's start would make the last folds tiny."""
    if np.isnan(time.test).all() or (start := -end_of(-time.test)) < end_of(time.train):
        return time.expression
    last = time.column.iloc[np.flatnonzero(time.values == start)[0]]
    if not (evaluated("cv.time", sample.whole_train, time.expression) > last).any():
        return time.expression
    source = sample.in_sql(time.expression)
    return f"CASE WHEN {source} <= {literal(last)} THEN {source} END"


def _faults(
    moments: pd.DataFrame, ranks: np.ndarray, n_folds: int, wanted: float
) -> tuple[Any, ...]:
    """Of forward folds, the gravest first. The last is how far they are from the wanted size."""
    periods = moments.groupby(ranks).agg({"size": "sum", "min": "min", "max": "max"})
    if len(periods) < 2:
        return (True,) * 7
    first, last = np.split(np.arange(len(periods)), [max(len(periods) - n_folds, 1)])
    past, folds, sizes = periods.iloc[first], periods.iloc[last], periods["size"].iloc[last]
    return (
        past["min"].min() == past["max"].max(),  # nothing to learn
        (folds["min"] == folds["max"]).any(),  # nothing to score
        sizes.sum() > 0.7 * periods["size"].sum(),
        sizes.min() < min(_FEWEST_ROWS, sizes.max() / 5),
        sizes.mean() < min(_FEWEST_ROWS, periods["size"].sum() / 12),
        len(folds) < min(n_folds, 2),
        abs(np.log(sizes.mean() / wanted)),
    )


def _rounded(length: float, time: Time) -> Any:
    """To whole units of a date, or to whole numbers where the times are."""
    if time.is_date:
        unit = next((size for size in _SECONDS.values() if length >= 0.75 * size), 1)
        return max(round(length / unit), 1) * unit
    is_whole = not np.nanmax(time.values % 1)
    return max(round(length), 1) if is_whole else float(f"{length:.2g}")


def _written(length: float, time: Time) -> Any:
    """As a config gives a duration."""
    length = _rounded(length, time)
    if not time.is_date:
        return length
    return next(f"{length // size}{unit}" for unit, size in _SECONDS.items() if not length % size)


def _is_even(folds: np.ndarray, count: int) -> bool:
    return bool(np.bincount(folds, minlength=count).min() > len(folds) / count / 2)
