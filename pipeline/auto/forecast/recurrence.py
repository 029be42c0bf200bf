"""Entities that recur at any time, where test is later than train but is no regular forecast."""

from typing import Any

import numpy as np
import pandas as pd

import features
from features._core.times import Span, duration_name
from features._ranges.series import multiple
from pipeline.auto.forecast.history import lag_table_args
from pipeline.auto.frequency import Frequency
from pipeline.auto.main_table import MainTable
from pipeline.data.column_names import PERIODS, is_named_as_key
from pipeline.data.sql import evaluated, quoted
from pipeline.errors import listing
from pipeline.folds.timed import period_ranks
from pipeline.settings.features import Step

_MOST_TRIED, _MOST_ENTITIES, _MOST_ROWS = 6, 3, 200_000
_FEWEST_ENTITIES = 20  # The past of fewer would tell trees the date, which they learn by heart.
_LEAST_GAIN, _LEAST_EVIDENCE = 0.05, 20  # of the target's variance; and that times the rows
_PRIOR_ROWS = 5
_PERIOD_LENGTHS = {"year": "1y", "quarter": "3mo", "month": "1mo", "week": "1w", "day": "1d"}


def add_recurrence(main: MainTable) -> None:
    """Where an entity's latest labels say more than its old ones, rows get its past. They get it
    as it stood when their period began, since test sees no label of its own period either."""
    if not _is_followed_by_test(main):
        return
    config, time, period = main.config, str(main.time), main.config.cv["period"].value
    times = main.train[time]
    ends = _end_of_period(quoted(time), period, times.max())
    known = evaluated("competition.known", main.train, config.competition.known.given or ends)
    if not (entities := _moving_entities(main, known)):
        return
    length: Any = _PERIOD_LENGTHS.get(str(period), period)
    if known.nunique() < times.nunique():
        why = "a label counts once its period is over, as test sees none of its own period's"
        config.competition.known.decide(ends, why)
    else:
        length = Frequency.of(times).duration(1)
    if main.n_outputs > 1:  # Its target encodings have to do.
        return
    windows = [multiple(length, count) for count in (1, 3, 9) if count < known.nunique()]
    means = [f"mean_{duration_name(window)}" for window in windows[1:]]
    levels = ["last", "previous", *means, "mean", f"line_{duration_name(windows[-1])}"]
    keep = ["forecast", *(f"{name}_above" for name in levels), "age"]
    steps = []
    for name in entities:
        args = lag_table_args(main, [name], length) | {"windows": windows, "keep": keep}
        args |= {} if _sets_the_level(main, name) else {"relative": True}
        steps.append(Step("lag_table", args, prefix=f"past_of_{name}_"))
    config.add_features("recurrence", steps, f"the target's past for each of {listing(entities)}")


def _sets_the_level(main: MainTable, entity: str) -> bool:
    """Whether its past says much more about a row than about the row's period."""
    labels = main.train[main.targets[0]]
    if labels.dtype.kind not in "iuf":
        return False
    ranks = labels.rank(pct=True)
    return bool(ranks.groupby(main.train[entity]).var().mean() < ranks.var() / 4)


def _is_followed_by_test(main: MainTable) -> bool:
    """Whether forward folds stand for a test that begins where train ends."""
    cv, time = main.config.cv, main.time
    if cv.scheme.value != "forward" or time not in main.test or not len(main.test):
        return False
    is_plain = cv["period"].value and not (
        cv["within"].value or cv["rolling"].value or cv.time.value
    )
    is_plain = is_plain and main.may_encode and len(main.targets) == 1 and main.cutoff == time
    times = main.train[time]
    return bool(is_plain and times.notna().all() and main.test[time].min() > times.max())


def _end_of_period(time: str, period: Any, end: Any) -> str:
    """SQL that agrees with the folds' periods."""
    if not isinstance(end, pd.Timestamp):
        return f"greatest({time}, least((floor({time} / {period}) + 0.999999) * {period}, {end}))"
    if period in PERIODS:
        over = f"date_trunc('{period}', {time}) + INTERVAL 1 {period} - INTERVAL 1 SECOND"
        return f"greatest({time}, least({over}, TIMESTAMP{'TZ' * bool(end.tz)} '{end}'))"
    length = (end - (end - Span.parse(period, True, time).offset())) // pd.Timedelta(1, "us")
    return f"{time} + to_microseconds(({end.value // 1000} - epoch_us({time})) % {length})"


def _moving_entities(main: MainTable, known: pd.Series) -> list[str]:
    """Measured on the periods before the folds."""
    cv, time, labels = main.config.cv, str(main.time), main.train[main.targets[0]]
    ranks = period_ranks(cv["period"].value, main.train[time])
    is_early = (ranks <= ranks.max() - (cv.n_folds.value or 1)) & labels.notna().to_numpy()
    if main.config.competition.task.value != "regression":
        labels = labels == labels.mode().iloc[0]
    if labels.dtype.kind not in "biuf" or known[is_early].nunique() < 2:
        return []
    values = labels[is_early].rank(pct=True)
    rows = pd.DataFrame({"time": main.train[time], "known": known})[is_early]
    rows["value"] = values - values.groupby(rows["known"]).transform("mean")
    names = [name for name in main.of_kind("category", "code", "number") if _may_recur(main, name)]
    names = sorted(names, key=lambda name: -main.kinds[name].n_unique)[:_MOST_TRIED]
    gains = {name: _gain(rows.assign(key=main.train[name])) for name in names}
    return sorted(filter(gains.get, names), key=lambda name: -gains[name])[:_MOST_ENTITIES]


def _may_recur(main: MainTable, name: str) -> bool:
    column = main.train[name]
    if name == main.time or (main.kinds[name].name == "number" and not is_named_as_key(name)):
        return False
    is_spread = (column.value_counts(normalize=True) ** 2).sum() * _FEWEST_ENTITIES <= 1
    return bool(is_spread and main.test[name].isin(column.dropna().unique()).any())


def _gain(rows: pd.DataFrame) -> float:
    """What the latest labels explain beyond the mean of earlier periods, or 0 if that is little."""
    codes = pd.factorize(rows["key"])[0]
    rows = rows[codes % (len(rows) // _MOST_ROWS + 1) == 0]
    columns = [np.ones(len(rows))]
    for known in ("known", "time"):
        source, statistics = features.Source(rows, known), {"value": ["sum", "count", "last"]}
        past = features.aggregate(rows, source, "key", statistics, cutoff="time")
        columns += [past["value_sum"] / (past["value_count"] + _PRIOR_ROWS), past["value_last"]]
    inputs, values = np.nan_to_num(np.column_stack(columns)), rows["value"].to_numpy()

    def unexplained(width: int) -> float:
        weights = np.linalg.lstsq(inputs[:, :width], values, rcond=None)[0]
        return float(np.var(values - inputs[:, :width] @ weights))

    gain = (unexplained(2) - unexplained(len(columns))) / (values.var() or 1)
    return gain if gain > max(_LEAST_GAIN, _LEAST_EVIDENCE / len(rows)) else 0.0
