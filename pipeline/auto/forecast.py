"""Series that test carries on: their keys, the origins to learn from, and their lags."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pipeline.auto.draft import quoted, step
from pipeline.auto.rows import Rows

_MOST_KEYS = 3
_STACKED_ROWS = 400_000  # that the copies of train, one for each origin, may add up to
_DAY, _WEEK, _YEAR = (pd.Timedelta(days=days) for days in (1, 7, 364))


@dataclass(frozen=True)
class Panel:
    time: str
    keys: list[str]
    step: Any  # between neighbouring times
    horizon: int  # in steps
    length: int  # of train, in steps

    def duration(self, steps: int) -> Any:
        """As the config writes it."""
        if not isinstance(self.step, pd.Timedelta):
            return (self.step * steps).item()
        if pd.Timedelta(days=28) <= self.step <= pd.Timedelta(days=31):
            return f"{steps}mo"
        length = self.step * steps
        units = {"w": _WEEK, "d": _DAY, "h": pd.Timedelta(hours=1), "min": pd.Timedelta(minutes=1)}
        unit = next((name for name, size in units.items() if not length % size), "min")
        return f"{max(1, length // units[unit])}{unit}"

    def steps_in(self, length: pd.Timedelta) -> int:
        """0, where times are numbers or `length` is less than two steps."""
        count = round(length / self.step) if isinstance(self.step, pd.Timedelta) else 0
        return count if count > 1 else 0


def find_panel(rows: Rows, time: str) -> Panel | None:
    """Amounts at regular times, one for each key and time, with enough past to learn from."""
    train, test = rows.train, rows.test
    if rows.draft.get("competition.task") != "regression" or len(rows.targets) > 1:
        return None
    if not len(test) or test[time].min() <= train[time].max():
        return None
    gaps = train[time].drop_duplicates().sort_values().diff().dropna()
    pace = gaps.mode().iloc[0]
    if gaps.between(pace * 0.9, pace * 1.11).mean() < 0.8:
        return None
    horizon = round((test[time].max() - train[time].max()) / pace)
    length = round((train[time].max() - train[time].min()) / pace)
    if length < max(2.5 * horizon, 8) or (keys := _series_keys(rows, time, len(gaps))) is None:
        return None
    return Panel(time, keys, pace, max(horizon, 1), length)


def _series_keys(rows: Rows, time: str, n_times: int) -> list[str] | None:
    train = rows.train
    names = [n for n in rows.named("category", "code", "number") if train[n].dtype.kind != "f"]
    names = [n for n in names if n != time and train[n].nunique() * n_times / 10 < len(train)]
    names = sorted(names, key=lambda name: -rows.kinds[name].levels)[:8]
    parts = [name for name in rows.draft.get("competition.id_parts", []) if name != time]
    sets = [list(keys) for size in range(_MOST_KEYS + 1) for keys in combinations(names, size)]
    for keys in [parts] * bool(parts) + sets:
        most = n_times * np.prod([float(rows.both[name].nunique()) for name in keys])
        if most + 1 >= len(train) * 0.9 and not train.duplicated([*keys, time]).any():
            n_series = len(train[keys].drop_duplicates()) if keys else 1
            if len(train) >= 0.3 * n_series * n_times:
                return keys
    return None


def plan_origins(rows: Rows, panel: Panel) -> None:
    draft, week = rows.draft, panel.steps_in(_WEEK) or 1
    per_origin = len(rows.train) * panel.horizon / panel.length
    folds = 3 if per_origin < 5000 and panel.length >= 8 * panel.horizon else 1
    room = panel.length - folds * panel.horizon
    most = int(np.clip(_STACKED_ROWS // per_origin, 3, 60))
    # Whole weeks apart, so that the days ahead fall on the same weekdays as test's.
    stride = max(panel.horizon // 3, min(room // most, panel.horizon), 1)
    stride = max(stride // week, 1) * week if panel.horizon >= week else stride
    count = max(1, min(most, room // stride))
    draft.decide("cv.n_folds", folds, "each as long as test")
    draft.decide("cv.n_origins", count, "earlier forecasts to learn from")
    draft.decide("cv.stride", panel.duration(stride), "between their origins")


def stacked_rows(rows: Rows, panel: Panel) -> int:
    copies = rows.draft.get("cv.n_origins") * panel.horizon / panel.length
    return max(1, int(len(rows.train) * copies))


def add_history(rows: Rows, panel: Panel) -> None:
    """The target's own past. Models learn the difference from a plain forecast."""
    draft, target = rows.draft, rows.targets[0]
    week, year, day = (panel.steps_in(length) for length in (_WEEK, _YEAR, _DAY))
    unit = week or 1
    steps: list[dict[str, Any]] = []

    def past(prefix: str, by: list[str], statistics: list[str], lengths: list[int]) -> list[str]:
        windows = [panel.duration(length) for length in lengths]
        args = {"source": "history", "by": by or None, "statistics": {target: statistics}}
        steps.append(step("aggregate", args | {"windows": windows}, prefix=prefix, hidden=True))
        return [f"{prefix}{target}_{name}_{window}" for name in statistics for window in windows]

    levels = past("past_", panel.keys, ["median", "mean"], [unit * n for n in (1, 4, 13, 52)])
    plain, others = levels[2:4], levels
    if week:
        slot = f"isodow({quoted(panel.time)})"
        if day:
            slot += f" * 1440 + hour({quoted(panel.time)}) * 60 + minute({quoted(panel.time)})"
        slot = rows.derive(rows.free_name("time_of_week"), slot)
        lengths = [week * n for n in (1, 4, 13, 52)]
        alike = past("weekly_", [*panel.keys, slot], ["median", "mean"], lengths)
        plain, others = [*alike[2:4], *plain], [*others, *alike]
    if year and panel.length >= year + 1.5 * panel.horizon:
        lags = [panel.duration(year + shift * unit) for shift in (0, -1, 1)]
        args = {"source": "history", "by": panel.keys or None, "columns": target, "lags": lags}
        steps.append(step("lag", args, prefix="past_", hidden=True))
        yearly = [f"past_{target}_lag_{lag}" for lag in lags]
        plain, others = yearly[:1] * _repeats_yearly(rows, panel) + plain, [*others, *yearly]
    plain += past("overall_", [], ["median"], [unit * 52])
    name = "baseline" + "_" * ("baseline" in rows.both)
    level = f"coalesce({', '.join(map(quoted, plain))}, 0)"
    is_curved = draft.get("competition.transform") == "log1p"
    curve = "ln(1 + greatest({}, 0))".format if is_curved else str
    columns = {name: f"greatest({level}, 0)" if is_curved else level}
    for other in others:
        columns[f"{other}_above"] = (
            f"CASE WHEN {quoted(other)} IS NOT NULL THEN {curve(quoted(other))} - {curve(name)} END"
        )
    time = quoted(panel.time)
    is_date = isinstance(panel.step, pd.Timedelta)
    columns["ahead"] = f"datediff('hour', _origin, {time})" if is_date else f"{time} - _origin"
    why = f"lags and past levels of the target by {panel.keys}, and the plain forecast {plain[0]!r}"
    group = draft.decide(f"features.{name}", [*steps, step("derive", {"columns": columns})], why)
    if group and draft.get("competition.transform") in (None, "log1p"):
        draft.decide("competition.baseline", name, "models learn the difference from it")


def _repeats_yearly(rows: Rows, panel: Panel) -> bool:
    """Whether last year's value beats the recent level, on rows that no fold is scored on."""
    target, time, keys = rows.targets[0], panel.time, panel.keys
    table = rows.train[[*keys, time, target]]
    reach = panel.step * panel.horizon
    end = table[time].max() - reach * rows.draft.get("cv.n_folds")
    scored = table[table[time].between(end - reach, end, inclusive="right")]
    recent = table[table[time].between(end - reach - 13 * _WEEK, end - reach)]
    before = table.assign(**{time: table[time] + _YEAR})
    pairs = scored.merge(before, on=[*keys, time], suffixes=("", "\tyear"))
    level = recent[target].median()
    if keys:
        medians = recent.groupby(keys)[target].median().rename("\tlevel")
        level = pairs.join(medians, on=keys)["\tlevel"]
    yearly_error = (pairs[target] - pairs[f"{target}\tyear"]).abs().mean()
    return bool(yearly_error < (pairs[target] - level).abs().mean())
