"""Folds that follow time."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from features._core.times import Span
from pipeline.data.column_names import PERIODS
from pipeline.data.timeline import Timeline
from pipeline.data.values import naive
from pipeline.errors import UserError, blaming, check_choice
from pipeline.folds.plan import Fold, FoldPlan
from pipeline.settings.validation import Validation

logger = logging.getLogger(__name__)


def period_folds(cv: Validation, timeline: Timeline) -> list[Fold]:
    """Leave one period out."""
    rank = period_ranks(cv.period, timeline.train_time)
    if not rank.any():
        raise UserError(f"cv=period needs at least two periods; train has one {cv.period}.")
    return [Fold.numbered(rank, n) for n in range(rank.max() + 1)]


def forward_folds(cv: Validation, timeline: Timeline) -> list[Fold]:
    """Each of the last periods is predicted from the labels known before it, less the gap."""
    time, known = timeline.train_time, timeline.train_known
    rank = period_ranks(cv.period, time)
    if (periods := rank.max() + 1) <= cv.count:
        unit = f"{cv.period}s" if cv.period in PERIODS else f"periods of {cv.period}"
        raise UserError(
            f"{cv.count} forward folds need {cv.count + 1} {unit}; train has {periods}."
        )
    folds = []
    for validated in range(periods - cv.count, periods):
        valid = np.flatnonzero(rank == validated)
        start = time.iloc[valid].min() - _duration("gap", cv.gap or 0, time)
        folds.append(Fold(np.flatnonzero((rank < validated) & (known < start)), valid))
    return folds


def origin_plan(cv: Validation, timeline: Timeline) -> FoldPlan:
    """Forecasts of a horizon from one origin, learnt from the same forecasts at earlier origins."""
    time, known = timeline.train_time, timeline.train_known
    end, gap = time.max(), _duration("gap", cv.gap or 0, time)
    if cv.horizon is None and not (timeline.test_time > end).any():
        raise UserError("set cv.horizon, since test does not lie after train.")
    if (timeline.test_time <= end).any():
        raise UserError("test must lie wholly after train. Try cv=forward.")
    reach = timeline.test_time.max() - end
    horizon = reach if cv.horizon is None else _duration("horizon", cv.horizon, time)
    stride = horizon if cv.stride is None else _duration("stride", cv.stride, time)
    if end + horizon <= end + gap or end + stride <= end:
        raise UserError("cv.stride must be above 0, and cv.horizon above 0 and above cv.gap.")
    observed = pd.Index(time.unique()).sort_values()
    # Months and years differ in length, so a time that is nearly reached counts as reached.
    slack = (observed[1:] - observed[:-1]).min() / 4 if cv.snap and len(observed) > 1 else end - end
    if len(beyond := timeline.test_time[timeline.test_time > end + horizon + slack]):
        message = "%d test rows lie beyond cv.horizon, further ahead than any that is validated."
        logger.warning(message, len(beyond))

    def steps_back(start: Any, step: Any, count: int) -> list[Any]:
        """Moved to observed times, so that origins keep the rhythm of the data."""
        places = np.array([(observed <= start - step * n + slack).sum() for n in range(count)])
        return list(observed[np.unique(places[places > 0]) - 1])

    last = end - horizon if cv.origin is None else _moment(cv.origin, time)
    if last >= end:
        raise UserError(f"cv.origin must lie before the end of train, {end}.")
    validated = steps_back(last, horizon, cv.count)
    if len(validated) < cv.count:
        raise UserError(f"train is too short for {cv.count} fold(s) of this horizon.")
    earlier = {
        origin: steps_back(origin - stride, stride, cv.n_origins)
        for origin in (validated + [end] * bool(cv.refit))
    }
    origins = pd.Index(sorted({*validated, *(o for each in earlier.values() for o in each)}))
    copies = [
        np.flatnonzero(time.between(o + gap + slack, o + horizon + slack, "right")) for o in origins
    ]
    rows, seen_from = np.concatenate(copies), origins.repeat(list(map(len, copies)))

    def training(origin: Any) -> np.ndarray:
        is_known = ((time <= origin) & (known <= origin)).to_numpy()
        return np.flatnonzero(seen_from.isin(earlier[origin]) & is_known[rows])

    folds = [Fold(training(o), np.flatnonzero(seen_from == o)) for o in validated]
    final = training(end) if cv.refit else np.empty(0, np.intp)
    used = np.unique(np.concatenate([final, *(part for fold in folds for part in fold)]))
    return FoldPlan(
        [Fold(*(np.searchsorted(used, part) for part in fold)) for fold in folds],
        rows[used],
        is_ordered=True,
        final=np.searchsorted(used, final),
        origins=pd.Series(seen_from[used].append(observed[-1:].repeat(len(timeline.test_time)))),
    )


def period_ranks(period: Any, time: pd.Series) -> np.ndarray:
    """Of each row's period, among those that have rows."""
    if time.dtype.kind != "M":
        if isinstance(period, str) or not period or period < 0:
            raise UserError(f"{time.name!r} holds numbers, not dates: set cv.period to a length.")
        periods = time // period
    elif str(period)[0].isdigit():
        end = time.max()
        if not (length := end - (end - _duration("period", period, time))):
            raise UserError("cv.period must be above 0.")
        periods = -((end - time) // length)  # back from the end, so that the last is whole
    else:
        check_choice("cv.period", str(period), PERIODS)
        periods = naive(time).dt.to_period(PERIODS[period])  # by the column's own wall clock
    return pd.factorize(periods, sort=True)[0]


def _duration(key: str, given: Any, time: pd.Series) -> Any:
    with blaming(f"cv.{key}"):
        span = Span.parse(given, time.dtype.kind == "M", repr(time.name))
    if span.amount < 0:
        raise UserError(f"cannot be negative, as {given!r} is.", key=f"cv.{key}")
    return span.offset() if span.unit else given


def _moment(given: Any, time: pd.Series) -> Any:
    if time.dtype.kind != "M":
        return float(given)
    moment = pd.Timestamp(str(given))
    return moment if moment.tz else moment.tz_localize(time.dt.tz)
