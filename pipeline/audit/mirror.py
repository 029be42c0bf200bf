"""Whether validation rows stand to their training rows as test stands to train."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from pipeline.audit.findings import PASSED, SKIPPED, WARNING, Finding
from pipeline.featurize.rows import ORIGIN, MainRows

_PERIODS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D"}
_MOST_FOLDS, _FEWEST_ROWS = 5, 20
_MISMATCH, _EXCESS_TWINS, _SIGMAS = 0.4, 0.02, 4  # The first two are shares of the rows.

_Share = Callable[[np.ndarray, np.ndarray], float]  # Of some rows, given the rows trained on.


def duplicates(rows: MainRows) -> Finding:
    """A table with few distinct rows has twins by chance, and then so has test."""
    table, n_train = _main_columns(rows), len(rows.tables.train)
    if not table.shape[1]:
        return Finding("duplicates", SKIPPED, "The main table has no columns to compare.")
    unseen = partial(_unseen, _hashes(table))
    valid = 1 - _in_validation(rows, unseen)
    if (size := len(table) - n_train) >= _FEWEST_ROWS:
        expected, where = 1 - _in_test(rows, unseen), "of test rows in train"
    else:
        random = np.random.default_rng(rows.settings.seed)
        unrelated = {n: c.array[random.permutation(len(c))] for n, c in table.items()}
        expected = 1 - _in_validation(rows, partial(_unseen, _hashes(pd.DataFrame(unrelated))))
        size, where = n_train, "by chance"
    cause = f"{valid:.1%} of validation rows have a twin in training, and {expected:.1%} {where}."
    noise = np.sqrt(expected * (1 - expected) * (1 / size + 2 / n_train))
    if valid - expected <= _EXCESS_TWINS + _SIGMAS * noise:
        return Finding("duplicates", PASSED, cause)
    remedy = "Remove the copies, or keep them together: cv=group, with a cv.group that they share."
    return Finding("duplicates", WARNING, cause, remedy)


def fold_scheme(rows: MainRows) -> Finding:
    if len(rows.tables.test) < _FEWEST_ROWS:
        if rows.clock.time is not None and not rows.plan.is_ordered:
            cause = "Rows have a time, and folds train on later rows than they validate."
            return Finding("fold scheme", WARNING, cause, "cv=forward")
        return Finding("fold scheme", SKIPPED, "There is too little of test to compare.")
    for what, share, remedy in _ways_to_differ(rows):
        if (test := _in_test(rows, share)) > _MISMATCH:
            valid = _in_validation(rows, share)
            if test - valid > _MISMATCH:
                cause = f"{test:.0%} of test rows {what}, but {valid:.0%} of validation rows."
                return Finding("fold scheme", WARNING, cause, remedy)
    return Finding("fold scheme", PASSED, "Validation rows are as new as test's, in time and keys.")


def _ways_to_differ(rows: MainRows) -> Iterator[tuple[str, _Share, str]]:
    """The most telling first, each with the settings that would mirror it."""
    table, time = _main_columns(rows), rows.settings.competition.time
    dates = [name for name in table if name == time or table[name].dtype.kind == "M"]
    dates.sort(key=lambda name: name != time)
    naming = {name: "" if name == time else f" competition.time={name}" for name in table}
    for name in dates:
        later = partial(_later, table[name].rank().to_numpy())
        remedy = f"cv=forward{naming[name]} (or cv=origin, for lags of the target)"
        yield f"lie after all training rows in {name!r}", later, remedy
    for name in (name for name in dates if table[name].dtype.kind == "M"):
        for period, code in _PERIODS.items():
            codes = pd.factorize(table[name].dt.tz_localize(None).dt.to_period(code))[0]
            remedy = f"cv=period cv.period={period}{naming[name]}"
            if period in ("week", "day"):  # too many for a fold each
                remedy = f"cv=group, with cv.group: date_trunc('{period}', {name})"
            yield f"lie in a {period} that training lacks", partial(_unseen, codes), remedy
    for name, column in table.drop(columns=dates).items():
        if column.dtype.kind == "f" and (column.dropna() % 1).any():
            continue
        if column.dtype.kind in "iuf":
            later = partial(_later, column.rank().to_numpy(np.float64, na_value=np.nan))
            remedy = f"cv=forward{naming[name]}, if that is a time; or cv=group cv.group={name}"
            yield f"lie after all training rows in {name!r}", later, remedy
        unseen = partial(_unseen, pd.factorize(column, use_na_sentinel=False)[0])
        yield f"have a {name!r} that training lacks", unseen, f"cv=group cv.group={name}"


def _main_columns(rows: MainRows) -> pd.DataFrame:
    """Train and test, without a forecast's copies."""
    size, n_train = len(rows.table), len(rows.tables.train)
    table = rows.table.take(np.r_[:n_train, size - len(rows.tables.test) : size])
    return table.drop(columns=ORIGIN, errors="ignore")


def _in_test(rows: MainRows, share: _Share) -> float:
    n_train = len(rows.tables.train)
    return share(n_train + np.arange(len(rows.tables.test)), np.arange(n_train))


def _in_validation(rows: MainRows, share: _Share) -> float:
    plan = rows.plan
    folds = plan.folds[-_MOST_FOLDS:]
    if plan.origins is None:
        return float(np.mean([share(fold.valid, fold.train) for fold in folds]))
    # A forecast knows all rows up to its origin, whichever of them it trains on.
    pasts = [rows.clock.train_time <= plan.origins.iloc[fold.valid].max() for fold in folds]
    pairs = zip(folds, pasts, strict=True)
    return float(np.mean([share(plan.rows[f.valid], np.flatnonzero(past)) for f, past in pairs]))


def _hashes(table: pd.DataFrame) -> np.ndarray:
    return np.asarray(pd.factorize(pd.util.hash_pandas_object(table, index=False))[0])


def _unseen(codes: np.ndarray, rows: np.ndarray, trained: np.ndarray) -> float:
    return float(1 - np.isin(codes[rows], codes[trained]).mean())


def _later(ranks: np.ndarray, rows: np.ndarray, trained: np.ndarray) -> float:
    return float((ranks[rows] > np.nanmax(ranks[trained], initial=0)).mean())
