"""A forecast of series: the origins to learn from, and the series' own past."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import features
from features._core.times import duration_name
from pipeline.auto.columns.unused import drop_unused
from pipeline.auto.decisions import step
from pipeline.auto.forecast.new_series import posing_as_new, shared_traits
from pipeline.auto.forecast.panels import Panel, find_panel
from pipeline.auto.frequency import DAY, WEEK, YEAR
from pipeline.auto.main_table import MainTable
from pipeline.data.column_names import quoted
from pipeline.data.timeline import just_after

__all__ = ["Panel", "add_history", "find_panel", "plan_origins", "stacked_rows"]

_STACKED_ROWS = 400_000  # that the copies of train, one for each origin, may add up to
_SPANS = (1, 4, 13, 52)  # of past levels, in weeks or else in steps
_NUMBERED_CYCLES = (4, 7, 12, 24, 52)
_TRIAL_ORIGINS, _TRIAL_SERIES = 8, 300


def plan_origins(rows: MainTable, panel: Panel) -> None:
    draft, week = rows.draft, panel.step.steps_in(WEEK) or 1
    per_origin = len(rows.train) * panel.horizon / panel.length
    wanted = 1 if per_origin >= 5000 else int(np.clip(100 // per_origin, 3, 10))
    folds = int(np.clip(3 * panel.length // (8 * panel.horizon), 1, wanted))
    latest = rows.train[panel.time].dropna().drop_duplicates().nlargest(folds * panel.horizon + 2)
    if (pause := round(latest.diff().abs().max() / panel.step.size)) > panel.horizon:
        draft.decide("cv.horizon", panel.step.duration(pause), "so as to reach across a pause")
        folds = int(np.clip(panel.length // (3 * pause), 1, folds))
    room = panel.length - folds * panel.horizon
    most = int(np.clip(_STACKED_ROWS // per_origin, 3, max(60, 1000 // per_origin)))
    # Whole weeks apart, so that the days ahead fall on the same weekdays as test's.
    stride = max(panel.horizon // 3, min(room // most, panel.horizon), 1)
    stride = max(stride // week, 1) * week if panel.horizon >= week else stride
    count = max(1, min(most, room // stride))
    draft.decide("cv.n_folds", folds, "each as long as test")
    draft.decide("cv.n_origins", count, "earlier forecasts to learn from")
    draft.decide("cv.stride", panel.step.duration(stride), "between their origins")


def stacked_rows(rows: MainTable, panel: Panel) -> int:
    copies = rows.draft.get("cv.n_origins") * panel.horizon / panel.length
    return max(1, int(len(rows.train) * copies))


@dataclass
class _Past:
    """Steps that read the target's past. Each method gives the names of its columns."""

    panel: Panel
    target: str
    steps: list[dict[str, Any]] = field(default_factory=list)

    def levels(self, prefix: str, by: list[str], names: list[str], spans: list[int]) -> list[str]:
        windows = [self.panel.step.duration(span) for span in spans]
        args = {"statistics": {self.target: names}} | ({"windows": windows} if windows else {})
        self.add("aggregate", prefix, by, args)
        ends = [f"_{duration_name(window)}" for window in windows] or [""]
        return [f"{prefix}{self.target}_{name}{end}" for name in names for end in ends]

    def lags(self, spans: list[int]) -> list[str]:
        lags = [self.panel.step.duration(span) for span in spans]
        args = {"columns": self.target, "lags": lags, "statistic": "mean"}
        self.add("lag", "past_", self.panel.keys, args)
        return [f"past_{self.target}_mean_lag_{lag}" for lag in lags]

    def add(self, name: str, prefix: str, by: list[str], args: dict[str, Any]) -> None:
        args = {"source": "history", "by": by or None} | args
        self.steps.append(step(name, args, prefix=prefix, hidden=True))


def add_history(rows: MainTable, panel: Panel) -> None:
    """The target's own past. Models learn the difference from a plain forecast."""
    draft, past = rows.draft, _Past(panel, rows.targets[0])
    plain, own = _own_past(rows, past)
    is_curved = draft.get("competition.transform") == "log1p"
    curve = "ln(1 + greatest({}, 0))".format if is_curved else str
    name = "baseline" + "_" * ("baseline" in rows.both)
    values = {column: quoted(column) for column in own}
    columns: dict[str, str] = {}
    why = f"past levels of the target by {panel.keys}, and the plain forecast {plain[0]!r}"
    if panel.new_share(rows.train, rows.test):
        is_new = rows.free_name("is_new")
        columns[is_new] = (
            f"{quoted(plain[-1])} IS NULL OR ({posing_as_new(rows, panel) or 'false'})"
        )
        values = {n: f"CASE WHEN NOT {is_new} THEN {value} END" for n, value in values.items()}
        columns |= _without_new_labels(rows, panel, is_new)
        peers = _peers(rows, past, is_curved)
        plain, values = [*plain, *peers], values | peers
        why += "; a new series starts from series like it, and some rows of train pose as new"
    overall = past.levels("overall_", [], ["median"], [(panel.step.steps_in(WEEK) or 1) * 52])
    level = f"coalesce({', '.join(values[each] for each in plain)}, {quoted(overall[0])}, 0)"
    columns[name] = f"greatest({level}, 0)" if is_curved else level
    for other, value in values.items():
        above = f"{curve(value)} - {curve(name)}"
        columns[f"{other}_above"] = (
            f"CASE WHEN {value} IS NOT NULL THEN {above} END" if is_curved else above
        )
    time = quoted(panel.time)
    is_date = panel.step.is_dated
    ahead = f"(epoch({time}) - epoch(_origin))" if is_date else f"({time} - _origin)"
    size = panel.step.size.total_seconds() if is_date else panel.step.size
    columns[rows.free_name("ahead")] = f"round({ahead} / {size})"
    steps = [*past.steps, step("derive", {"columns": columns})]
    group = draft.decide(f"features.{name}", steps, why)
    if group and draft.get("competition.transform") in (None, "log1p"):
        draft.decide("competition.baseline", name, "models learn the difference from it")


def _own_past(rows: MainTable, past: _Past) -> tuple[list[str], list[str]]:
    """The plain forecasts, from the best to the one that every old series has; and all columns."""
    panel, both = past.panel, ["median", "mean"]
    week, year = panel.step.steps_in(WEEK), panel.step.steps_in(YEAR)
    unit = week or 1
    own = past.levels("past_", panel.keys, both, [unit * span for span in _SPANS])
    plain = own[2:4]
    if cycle := _cycle(rows, panel):
        slot = rows.derive(rows.free_name(cycle[0]), cycle[1])
        spans = [
            cycle[2] * span for span in _SPANS if span == 1 or cycle[2] * span < 4 * panel.length
        ]
        alike = past.levels("alike_", [*panel.keys, slot], both, spans)
        plain, own = [*alike[2 : len(spans)] * bool(week), *plain], [*own, *alike]
    if year and not panel.step.months and panel.length >= year + 1.5 * panel.horizon:
        own += past.lags([year + shift * unit for shift in (0, -1, 1)])
    latest = past.levels("past_", panel.keys, ["last"], [])
    plain, own = [*plain, *latest], [*own, *latest]
    return [*_better_forecast(rows, past, plain), *plain], own


def _cycle(rows: MainTable, panel: Panel) -> tuple[str, str, int] | None:
    """A name and SQL for a time's place in the week or year, and the steps in that cycle."""
    time, pace = quoted(panel.time), panel.step
    if week := pace.steps_in(WEEK):
        clock = f" * 1440 + hour({time}) * 60 + minute({time})" * bool(pace.steps_in(DAY))
        return "time_of_week", f"isodow({time}){clock}", week
    if pace.months in range(1, 12) and panel.length > pace.steps_in(YEAR):
        return "month_of_year", f"month({time})", pace.steps_in(YEAR)
    if pace.is_dated:
        return None
    # Numbers have no calendar, so the cycle is that after which the changes repeat.
    train = rows.train[rows.train[panel.time] <= panel.origin(rows, rows.draft.get("cv.n_folds"))]
    changes = train.groupby(panel.time)[rows.targets[0]].mean().diff()
    fits = {
        n: changes.autocorr(n)
        for n in _NUMBERED_CYCLES
        if changes.count() > 2 * n + 2 and changes.nunique() > 2
    }
    length = next((n for n in fits if fits[n] > max(0.4, 0.9 * max(fits.values()))), None)
    if length is None:
        return None
    return "time_in_cycle", f"round({time} / {pace.size})::BIGINT % {length}", length


def _better_forecast(rows: MainTable, past: _Past, plain: list[str]) -> list[str]:
    """The column that clearly beats the usual ones, if any, on rows that no fold is scored on."""
    panel, target, folds = past.panel, past.target, rows.draft.get("cv.n_folds")
    series = pd.factorize(panel.series(rows.train))[0]
    train = rows.train[series % (series.max() // _TRIAL_SERIES + 1) == 0]
    times, trials = train[panel.time], []
    for number in range(folds, folds + _TRIAL_ORIGINS):
        origin, end = panel.origin(rows, number + 1), panel.origin(rows, number)
        if pd.notna(origin):
            trials.append(train[(times > origin) & (times <= end)].assign(_origin=origin))
    if not trials or (table := pd.concat(trials, ignore_index=True)).empty:
        return []
    given = {"source": features.Source(train, panel.time), "cutoff": just_after(table["_origin"])}
    forecasts = pd.concat(
        [
            getattr(features, each["step"])(
                table,
                **each["args"] | given | ({"time": panel.time} if "lags" in each["args"] else {}),
            ).add_prefix(each["prefix"])
            for each in past.steps
        ],
        axis=1,
    )
    usual = forecasts[plain].bfill(axis=1).iloc[:, 0]
    errors = forecasts.apply(lambda column: (column.fillna(usual) - table[target]).abs().mean())
    is_better = errors < 0.95 * (usual - table[target]).abs().mean()
    return [errors.idxmin()] if is_better.any() else []


def _peers(rows: MainTable, past: _Past, is_curved: bool) -> dict[str, str]:
    """SQL for the recent level of the other series that share each trait of a row's own."""
    panel, traits = past.panel, shared_traits(rows, past.panel)
    value = f"ln(1 + greatest({quoted(past.target)}, 0))" if is_curved else quoted(past.target)
    window = panel.step.duration(4 * (panel.step.steps_in(WEEK) or 1))
    args = {"statistics": {f"{value} AS level": ["sum", "count"]}, "windows": [window]}
    past.add("aggregate", "own_", panel.keys, args)
    peers = {}
    for by in [*([trait] for trait in traits), []]:
        past.add("aggregate", prefix := "_".join(["peers", *by, ""]), by, args)
        total, count = (
            " - ".join(
                quoted(f"{whose}level_{name}_{duration_name(window)}") for whose in (prefix, "own_")
            )
            for name in ("sum", "count")
        )
        mean = f"({total}) / nullif({count}, 0)"
        peers[f"{prefix}level"] = f"(exp({mean}) - 1)" if is_curved else mean
    return peers


def _without_new_labels(rows: MainTable, panel: Panel, is_new: str) -> dict[str, str]:
    """Models get a key that has new labels in test only for series that they know."""
    keys = [key for key in panel.keys if key not in rows.unused]
    keys = [key for key in keys if not rows.test[key].isin(rows.train[key].unique()).all()]
    if not keys or rows.draft.is_given("competition.drop"):
        return {}
    rows.unused |= dict.fromkeys(keys, "models get it only for old series")
    drop_unused(rows)
    labels = {key: quoted(key) + "::TEXT" * (rows.kinds[key].name != "number") for key in keys}
    return {
        rows.free_name(f"old_{k}"): f"CASE WHEN NOT {is_new} THEN {v} END"
        for k, v in labels.items()
    }
