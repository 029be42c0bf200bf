"""The plain forecast whose errors models learn. It is chosen on rows that no fold is scored on."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

import boosting
import features
from features._core.threads import thread_count
from features._core.times import duration_name
from pipeline.auto.forecast.panels import Panel
from pipeline.data.timeline import just_after

_ROWS, _SERIES, _FEWEST_ORIGINS, _MOST_ORIGINS = 30_000, 300, 6, 40
_SEASONAL = "^(alike|seasonal|repeated)_"
_TERMS, _FEWEST_ON_A_LINE = 4, 5
_LEAST_POWER, _LEAST_SPREAD, _GROUPS = 0.3, 3.0, 10
_FEWEST_ROWS, _BLOCKS, _CLEARLY_LESS = 1000, 8, 0.95
_TRIAL = {"eta": 0.15, "max_depth": 4, "num_round": 60, "colsample_bynode": 0.5, "device": "cpu"}


def fit_baseline(panel: Panel, args: dict[str, Any]) -> dict[str, Any]:
    """The arguments `forecast` and `scale`, for a `lag_table` that has the others."""
    rows, made = _trial(panel, args)
    if rows.empty:
        return {}
    actual = rows[args["column"]]
    curve = np.log1p if args.get("log") else np.asarray
    misses = np.asarray(
        curve(actual.clip(0) if args.get("log") else actual) - curve(made["forecast"])
    )
    above = made.filter(regex="_above$").rename(columns=lambda name: name.removesuffix("_above"))
    # A line through so few values would carry one outlier on for the whole horizon.
    short = [duration_name(panel.frequency.duration(n)) for n in range(1, _FEWEST_ON_A_LINE)]
    above = above.drop(
        columns=[f"{k}_{n}" for k in ("line", "drift") for n in short], errors="ignore"
    )
    is_absolute = "absolute" in str(panel.main.config.gbt.objective.value)
    above, power = above.fillna(0), 1 if is_absolute else 2
    best = (abs(above.rsub(misses, axis=0)) ** power).mean().idxmin()
    # The trial saw only a part of the cycle, and a level would blunt the peaks of the rest.
    if panel.scarce_cycle and best in (seasonal := above.filter(regex=_SEASONAL)):
        above = seasonal
    weights, errors = _blend(above, misses, power)
    levels = (made["forecast"] + made["mean_above"]).abs()
    scale = None if args.get("log") else _scale(levels, pd.Series(abs(errors), levels.index))
    return {"forecast": weights} | ({"scale": scale} if scale else {})


def is_worth_subtracting(panel: Panel, args: dict[str, Any]) -> bool:
    """A plain forecast repeats the past's weather or offers, and trees may do better to start
    without it than to undo that. Quick models tell, on the latest trial rows."""
    if "covariates" not in args or "scale" in args:
        return True
    rows, made = _trial(panel, args)
    if len(rows) < _FEWEST_ROWS:
        return True
    curve = np.log1p if args.get("log") else np.asarray
    actual = rows[args["column"]].clip(0 if args.get("log") else None).astype(float)
    table = made.assign(**rows[args["covariates"]].astype(float).add_prefix("own_"))
    blocks = np.ceil(rows[panel.time].rank(pct=True) * _BLOCKS).to_numpy()
    folds = [(np.flatnonzero(blocks < n), np.flatnonzero(blocks == n)) for n in np.unique(blocks)]
    if not (folds := folds[max(len(folds) // 2, 1) :]):
        return True
    bins, params = boosting.Bins(table), _TRIAL | {"n_jobs": thread_count()}
    residual, direct = (
        np.nanmean((boosting.cv(params, bins, np.asarray(labels), folds).oof - labels) ** 2)
        for labels in (curve(actual) - curve(made["forecast"]), curve(actual))
    )
    return bool(direct > _CLEARLY_LESS * residual)


def _trial(panel: Panel, args: dict[str, Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Labelled rows of series that have a past, and their lag table."""
    train, rows = _trial_rows(panel)
    if rows.empty:
        return rows, rows
    args = args | {"source": features.Source(train, panel.time), "time": panel.time}
    made = features.lag_table(rows, **args, cutoff=just_after(rows["_origin"]))
    is_old = made["last_above"].notna() & rows[args["column"]].notna()
    return rows[is_old], made[is_old]


def _trial_rows(panel: Panel) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Some series, and their rows as they are forecast from several origins."""
    series = pd.factorize(panel.series(panel.main.train))[0]
    share = min(1, max(_SERIES / (series.max() + 1), _ROWS / len(series)))
    train = panel.main.train[series % round(1 / share) == 0]
    times, per_origin = train[panel.time], len(train) * panel.horizon / panel.length
    count = int(np.clip(_ROWS / per_origin, _FEWEST_ORIGINS, _MOST_ORIGINS))
    # In the later half of the past, where a series has as much behind it as it will in test.
    room = panel.length / panel.horizon - panel.n_folds - 1
    backs = np.linspace(0, min(max(room / 2, 0), count - 1), count)
    if panel.scarce_cycle:  # or else after its first round, as far as there is room
        backs = np.linspace(0.7, 1.7, count) * panel.last_fold / panel.horizon - 1
    trials = [train.iloc[:0]]
    for back in backs:
        horizons = panel.n_folds + round(back * panel.horizon) / panel.horizon
        origin, end = panel.origin(horizons + 1), panel.origin(max(horizons, panel.n_folds))
        if pd.notna(origin) and not trials[-1].get("_origin", times[:0]).eq(origin).any():
            trials.append(train[(times > origin) & (times <= end)].assign(_origin=origin))
    return train, pd.concat(trials[1:] or trials, ignore_index=True)


def _blend(
    above: pd.DataFrame, misses: np.ndarray, power: int
) -> tuple[dict[str, int], np.ndarray]:
    """A mean of a few forecasts, added greedily; and its errors."""
    values, total, picks = above.to_numpy(), np.zeros(len(above)), list[str]()
    for count in range(1, _TERMS + 1):
        errors = misses[:, None] - (total[:, None] + values) / count
        best = int((abs(errors) ** power).mean(axis=0).argmin())
        total += values[:, best]
        picks.append(str(above.columns[best]))
    return dict(Counter(picks)), misses - total / _TERMS


def _scale(levels: pd.Series, errors: pd.Series) -> list[float] | None:
    """A floor and a power, where errors grow with levels that differ widely."""
    floor = float(f"{levels[levels > 0].median() / 10:.2g}")
    if not floor > 0:
        return None
    groups = np.ceil(levels.rank(pct=True) * _GROUPS)
    sizes, spreads = (each.groupby(groups).mean() for each in (levels + floor, errors))
    if sizes.max() < _LEAST_SPREAD * sizes.min() or not spreads.all():
        return None
    power = float(np.polyfit(np.log(sizes), np.log(spreads), 1)[0])
    return [floor, round(min(power, 1), 1)] if power >= _LEAST_POWER else None
