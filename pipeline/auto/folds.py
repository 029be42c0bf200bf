"""Folds that differ from their training rows as test differs from train."""

from typing import Any

import numpy as np
import pandas as pd

from pipeline.auto.draft import quoted, words
from pipeline.auto.forecast import Panel, find_panel, plan_origins
from pipeline.auto.kinds import is_whole
from pipeline.auto.rows import Rows
from pipeline.errors import UserError
from pipeline.settings.validation import ORDERED

_PERIODS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D"}
TIME_WORDS = {*_PERIODS, "time", "timestamp", "date", "dt", "period", "era", "hour", "step"}
_FOLDS = 5
_FORWARD_FOLDS = 3
_MOST_PERIODS = 12
_TINY = 2000  # rows
_STRAYS = 0.05  # the share of test's rows that may go against a pattern


def choose_folds(rows: Rows) -> Panel | None:
    """Returns the series, where test is a forecast of them."""
    draft = rows.draft
    scheme = draft.asked("cv.scheme")
    if scheme is None and draft.asked("cv.column"):
        scheme = "column"
    if scheme is None and (draft.asked("cv.group") or draft.get("competition.query")):
        scheme = _shuffled(rows, "group")
    times = _time_columns(rows)
    later = [name for name in times if _is_later(rows, name)]
    if scheme in ORDERED or (scheme is None and later):
        return _in_order(rows, _one_time(rows, later or times), scheme)
    apart = {name: period for name in times if (period := _period_apart(rows, name))}
    if scheme == "period" or (scheme is None and apart):
        name = _one_time(rows, list(apart) or times)
        _by_period(rows, name, apart.get(name, "year"), scheme)
        return None
    group = None if draft.get("competition.query") else _group(rows)
    if group is not None and (scheme is None or "group" in scheme):
        why = f"test has other values of {group!r} than train, so each fold has too"
        draft.decide("cv.scheme", _shuffled(rows, "group"), why)
        draft.decide("cv.group", group, "no fold splits the rows that share it")
        _limit_folds(rows, rows.train[group].nunique())
    elif scheme is not None:
        draft.decide("cv.scheme", scheme, "it follows from the settings given")
    else:
        why = "shuffled folds, as nothing sets test apart from train in time or by group"
        draft.decide("cv.scheme", _shuffled(rows, "plain"), why)
        if len(rows.train) < _TINY:
            draft.decide("cv.repeats", 3, "a steadier score for a small table")
    return None


def _shuffled(rows: Rows, kind: str) -> str:
    if rows.draft.get("competition.task") in ("binary", "multiclass"):
        return "stratified" if kind == "plain" else "stratified_group"
    return kind


def _limit_folds(rows: Rows, units: int) -> None:
    if units < _FOLDS:
        rows.draft.decide("cv.n_folds", int(units), "train has no more groups")


def _time_columns(rows: Rows) -> list[str]:
    if rows.draft.is_given("competition.time"):
        return [name for name in [rows.draft.asked("competition.time")] if name in rows.both]
    counted = [n for n in rows.named("number", "code", "id") if TIME_WORDS & set(words(n))]
    counted = [n for n in counted if rows.both[n].dtype.kind in "iuf" and _is_later(rows, n)]
    names = [name for name in (*rows.named("date"), *counted) if rows.both[name].notna().all()]
    # The finest comes first.
    return sorted(names, key=lambda n: (n in counted, -rows.kinds[n].levels))


def _one_time(rows: Rows, names: list[str]) -> str:
    if not names:
        raise UserError("Cannot tell which column holds the time. Set competition.time.")
    # Of several moments in a row's life, the first is the safe one to predict at.
    dates = [name for name in names if rows.both[name].dtype.kind == "M"]
    return min(dates, key=lambda n: naive(rows.train[n]).median()) if dates else names[0]


def naive(times: pd.Series) -> pd.Series:
    """On the column's own wall clock."""
    return times.dt.tz_localize(None)


def _is_later(rows: Rows, name: str) -> bool:
    train, test = rows.train[name], rows.test[name]
    if not len(test) or train.nunique() < 3:
        return False
    return bool(test.quantile(_STRAYS) >= train.quantile(1 - _STRAYS / 5)) and (
        test.max() > train.max()
    )


def _in_order(rows: Rows, time: str, scheme: str | None) -> Panel | None:
    draft = rows.draft
    draft.decide("competition.time", time, "when each row happens; features see only its past")
    panel = None if scheme == "forward" else find_panel(rows, time)
    if panel is not None or scheme == "origin":
        why = "forward folds from a forecast's origin, as test carries train's series on"
        draft.decide("cv.scheme", "origin", why)
        if panel is not None:
            plan_origins(rows, panel)
    else:
        draft.decide("cv.scheme", "forward", "forward folds, as test is later than train")
        period, count = _forward_period(rows, time)
        draft.decide("cv.period", period, "as near to test's length as train allows")
        folds = min(_FORWARD_FOLDS, count - 1)
        draft.decide("cv.n_folds", folds, "the last periods, each from all before it")
    draft.decide("cv.refit", True, "the folds' models have not seen the latest rows")
    return panel


def _forward_period(rows: Rows, time: str) -> tuple[Any, int]:
    """The period, and how many train has. No fold may be a stub, or learn from too little."""
    train, test = rows.train[time], rows.test[time]
    if train.dtype.kind != "M":
        span = float(train.max() - train.min())
        length = min(float(test.max() - train.max()), span / 6) if len(test) else span / 6
        lengths = [length * share for share in (1, 0.9, 0.8, 0.7, 0.6, 0.5) if length > 0]
        if is_whole(train):
            lengths = [max(1, round(each)) for each in lengths]
        options: dict[Any, pd.Series] = {each: train // each for each in lengths or [1]}
    else:
        options = {name: naive(train).dt.to_period(code) for name, code in _PERIODS.items()}
    sizes = {period: ranks.value_counts().sort_index() for period, ranks in options.items()}
    if not (sizes := {period: size for period, size in sizes.items() if len(size) > 1}):
        raise UserError(f"{time!r} spans too little for forward folds. Set cv=plain.")

    def fault(period: Any) -> tuple[bool, bool, bool, float]:
        last = sizes[period].iloc[-_FORWARD_FOLDS:]
        wanted = min(len(test) or len(train), len(train) / 6)
        distance = abs(np.log(last.mean() / wanted))
        outcomes = rows.train[rows.targets[0]].groupby(options[period]).nunique()
        is_unscorable = outcomes[last.index].min() < 2
        is_stub = last.min() < min(30, last.max() / 5)
        return is_unscorable, last.sum() > 0.7 * len(train), is_stub, distance

    best = min(sizes, key=fault)
    return best, len(sizes[best])


def _period_apart(rows: Rows, name: str) -> str | None:
    """The longest kind of period that holds rows of train or of test, but not of both."""
    if not len(rows.test) or rows.both[name].dtype.kind != "M":
        return None
    for period, code in _PERIODS.items():
        train, test = (naive(t[name]).dt.to_period(code) for t in (rows.train, rows.test))
        if train.nunique() > 1 and _are_apart(train, test):
            return period
    return None


def _are_apart(train: pd.Series, test: pd.Series) -> bool:
    """Whether test lacks train's values, though a random part of train would share them."""
    repeated = train.duplicated(keep=False).mean()
    return bool(repeated > 0.6 and test.isin(train.unique()).mean() < _STRAYS)


def _by_period(rows: Rows, time: str, period: str, scheme: str | None) -> None:
    draft, code = rows.draft, _PERIODS[period]
    draft.decide("competition.time", time, "when each row happens; features see only its past")
    if scheme or naive(rows.train[time]).dt.to_period(code).nunique() <= _MOST_PERIODS:
        why = f"{period}-wise folds, as test is other {period}s than train"
        draft.decide("cv.scheme", "period", why)
        draft.decide("cv.period", period, "each is predicted from all the others")
        return
    # Test's rows lie in stretches of days. Single days would sit too near their neighbours.
    first = naive(rows.train[time]).min().normalize()
    days = np.unique((naive(rows.train[time]) - first).dt.days)
    test_days = np.unique((naive(rows.test[time]) - first).dt.days)
    stretch = int(np.median(np.unique(np.searchsorted(days, test_days), return_counts=True)[1]))
    stretch = min(stretch, max(1, len(days) // (2 * _FOLDS)))
    why = f"period-wise folds, as test is stretches of about {stretch} day(s) between train's"
    draft.decide("cv.scheme", "column", why)
    number = f"datediff('day', DATE '{first:%Y-%m-%d}', {quoted(time)}::DATE) // {stretch}"
    count = next(n for n in (_FOLDS, 7, 3, 4, 2) if n == 2 or _is_even(days // stretch % n, n))
    draft.decide("cv.column", f"({number}) % {count}", "the stretches, dealt out in turn")


def _is_even(folds: np.ndarray, count: int) -> bool:
    return bool(np.bincount(folds, minlength=count).min() > len(folds) / count / 2)


def _group(rows: Rows) -> str | None:
    """The coarsest, which keeps the finer ones whole too."""
    if not len(rows.test):
        return None
    found = {}
    for name in rows.named("category", "code", "number"):
        train = rows.train[name]
        is_label = train.dtype.kind != "f" and train.notna().all()
        if is_label and _are_apart(train, rows.test[name]) and train.nunique() > 1:
            found[name] = train.nunique()
    enough = [name for name in found if found[name] >= _FOLDS]
    size = found.__getitem__
    return min(enough, key=size) if enough else max(found, key=size, default=None)
