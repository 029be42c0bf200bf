"""A forecast's features: the target's own past, and a baseline made of it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import features
from features._core.times import duration_name
from pipeline.auto.forecast.panels import Panel
from pipeline.auto.frequency import DAY, WEEK, YEAR
from pipeline.auto.main_table import MainTable
from pipeline.auto.unused_columns import drop_unused
from pipeline.data.sql import quoted
from pipeline.data.timeline import just_after
from pipeline.settings.features import Step

_SPANS = (1, 4, 13, 52)  # of past levels, in weeks or else in steps
_NUMBERED_CYCLES = (4, 7, 12, 24, 52)
_TRIAL_ORIGINS, _TRIAL_SERIES = 8, 300
_MOST_TRAITS = 2
_LEAST_TRAINED = 0.05  # the share of new rows that models need to learn about them
_DRAWS = 10_000


@dataclass
class _HistorySteps:
    """Steps that read the target's past. Each method gives the names of its columns."""

    panel: Panel
    target: str
    steps: list[Step] = field(default_factory=list)

    def levels(self, prefix: str, by: list[str], names: list[str], spans: list[int]) -> list[str]:
        windows = [self.panel.frequency.duration(span) for span in spans]
        args = {"statistics": {self.target: names}} | ({"windows": windows} if windows else {})
        self.add("aggregate", prefix, by, args)
        ends = [f"_{duration_name(window)}" for window in windows] or [""]
        return [f"{prefix}{self.target}_{name}{end}" for name in names for end in ends]

    def lags(self, spans: list[int]) -> list[str]:
        lags = [self.panel.frequency.duration(span) for span in spans]
        args = {"columns": self.target, "lags": lags, "statistic": "mean"}
        self.add("lag", "past_", self.panel.keys, args)
        return [f"past_{self.target}_mean_lag_{lag}" for lag in lags]

    def add(self, name: str, prefix: str, by: list[str], args: dict[str, Any]) -> None:
        args = {"source": "history", "by": by or None} | args
        self.steps.append(Step(name, args, prefix=prefix, hidden=True))


def add_history(panel: Panel) -> None:
    """The target's own past. Models learn the difference from a plain forecast."""
    main, config, past = panel.main, panel.main.config, _HistorySteps(panel, panel.main.targets[0])
    plain, own = _own_past(past)
    is_log = config.competition.transform.value == "log1p"
    curve = _log1p if is_log else str
    name = "baseline" + "_" * ("baseline" in main.both)
    values = {column: quoted(column) for column in own}
    columns: dict[str, str] = {}
    why = f"past averages of the target by {panel.keys}, and the baseline forecast {plain[0]!r}"
    if panel.new_share(main.train, main.test):
        is_new = main.free_name("is_new")
        columns[is_new] = f"{quoted(plain[-1])} IS NULL OR ({_posing_as_new(panel) or 'false'})"
        values = {n: f"CASE WHEN NOT {is_new} THEN {value} END" for n, value in values.items()}
        columns |= _without_new_categories(main, panel, is_new)
        peers = _peers(past, is_log)
        plain, values = [*plain, *peers], values | peers
        why += "; new series start from similar ones, and some training rows are treated as new"
    overall = past.levels("overall_", [], ["median"], [52 * panel.frequency.week])
    level = f"coalesce({', '.join(values[each] for each in plain)}, {quoted(overall[0])}, 0)"
    columns[name] = f"greatest({level}, 0)" if is_log else level
    for other, value in values.items():
        above = f"{curve(value)} - {curve(name)}"
        guarded = f"CASE WHEN {value} IS NOT NULL THEN {above} END"
        columns[f"{other}_above"] = guarded if is_log else above
    ahead, size = f"({quoted(panel.time)} - _origin)", panel.frequency.size
    if isinstance(size, pd.Timedelta):
        ahead, size = f"(epoch({quoted(panel.time)}) - epoch(_origin))", size.total_seconds()
    columns[main.free_name("ahead")] = f"round({ahead} / {size})"
    steps = [*past.steps, Step("derive", {"columns": columns})]
    is_kept = config.add_features(name, steps, why)
    if is_kept and config.competition.transform.value in (None, "log1p"):
        config.competition.baseline.decide(name, "models learn this forecast's errors")


def _log1p(value: str) -> str:
    return f"ln(1 + greatest({value}, 0))"


def _own_past(past: _HistorySteps) -> tuple[list[str], list[str]]:
    """The plain forecasts, from the best to the one that every old series has; and all columns."""
    panel, both = past.panel, ["median", "mean"]
    unit, year = panel.frequency.week, panel.frequency.steps_in(YEAR)
    own = past.levels("past_", panel.keys, both, [unit * span for span in _SPANS])
    plain = own[2:4]
    if cycle := _cycle(panel):
        name, expression, length = cycle
        slot = panel.main.derive(panel.main.free_name(name), expression)
        spans = [length * span for span in _SPANS if span == 1 or length * span < 4 * panel.length]
        alike = past.levels("alike_", [*panel.keys, slot], both, spans)
        plain, own = [*alike[2 : len(spans)] * (unit > 1), *plain], [*own, *alike]
    if year and not panel.frequency.months and panel.length >= year + 1.5 * panel.horizon:
        own += past.lags([year + shift * unit for shift in (0, -1, 1)])
    latest = past.levels("past_", panel.keys, ["last"], [])
    plain, own = [*plain, *latest], [*own, *latest]
    return [*_better_forecast(past, plain), *plain], own


def _cycle(panel: Panel) -> tuple[str, str, int] | None:
    """A name and SQL for a time's place in the week or year, and the steps in that cycle."""
    time, frequency = quoted(panel.time), panel.frequency
    if week := frequency.steps_in(WEEK):
        minutes = f" * 1440 + hour({time}) * 60 + minute({time})" * bool(frequency.steps_in(DAY))
        return "time_of_week", f"isodow({time}){minutes}", week
    if frequency.months in range(1, 12) and panel.length > frequency.steps_in(YEAR):
        return "month_of_year", f"month({time})", frequency.steps_in(YEAR)
    if frequency.is_dated:
        return None
    # Numbers have no calendar, so the cycle is that after which the changes repeat.
    changes = panel.before_folds.groupby(panel.time)[panel.main.targets[0]].mean().diff()
    fits = {
        n: changes.autocorr(n)
        for n in _NUMBERED_CYCLES
        if changes.count() > 2 * n + 2 and changes.nunique() > 2
    }
    for length, fit in fits.items():
        if fit > max(0.4, 0.9 * max(fits.values())):
            return "time_in_cycle", f"round({time} / {frequency.size})::BIGINT % {length}", length
    return None


def _better_forecast(past: _HistorySteps, plain: list[str]) -> list[str]:
    """The column that clearly beats the usual ones, if any, on rows that no fold is scored on."""
    panel, main, target, folds = past.panel, past.panel.main, past.target, past.panel.n_folds
    series = pd.factorize(panel.series(main.train))[0]
    train = main.train[series % (series.max() // _TRIAL_SERIES + 1) == 0]
    times, trials = train[panel.time], []
    for number in range(folds, folds + _TRIAL_ORIGINS):
        origin, end = panel.origin(number + 1), panel.origin(number)
        if pd.notna(origin):
            trials.append(train[(times > origin) & (times <= end)].assign(_origin=origin))
    if not trials or (table := pd.concat(trials, ignore_index=True)).empty:
        return []
    given = {"source": features.Source(train, panel.time), "cutoff": just_after(table["_origin"])}

    def forecast(step: Step) -> pd.DataFrame:
        args = step.args | given | ({"time": panel.time} if "lags" in step.args else {})
        return getattr(features, step.step)(table, **args).add_prefix(step.prefix)

    forecasts = pd.concat(map(forecast, past.steps), axis=1)
    usual = forecasts[plain].bfill(axis=1).iloc[:, 0]
    errors = forecasts.apply(lambda column: (column.fillna(usual) - table[target]).abs().mean())
    is_better = errors < 0.95 * (usual - table[target]).abs().mean()
    return [errors.idxmin()] if is_better.any() else []


def _peers(past: _HistorySteps, is_log: bool) -> dict[str, str]:
    """SQL for the recent level of the other series that share each trait of a row's own."""
    panel, traits = past.panel, _shared_traits(past.panel)
    value = _log1p(quoted(past.target)) if is_log else quoted(past.target)
    window = panel.frequency.duration(4 * panel.frequency.week)
    args = {"statistics": {f"{value} AS level": ["sum", "count"]}, "windows": [window]}
    past.add("aggregate", "own_", panel.keys, args)
    peers = {}
    for by in [*([trait] for trait in traits), []]:
        past.add("aggregate", prefix := "_".join(["peers", *by, ""]), by, args)
        ends = (f"level_{name}_{duration_name(window)}" for name in ("sum", "count"))
        total, count = (f"{quoted(prefix + end)} - {quoted('own_' + end)}" for end in ends)
        mean = f"({total}) / nullif({count}, 0)"
        peers[f"{prefix}level"] = f"(exp({mean}) - 1)" if is_log else mean
    return peers


def _without_new_categories(main: MainTable, panel: Panel, is_new: str) -> dict[str, str]:
    """Models get a key that has new values in test only for series that they know."""
    keys = [key for key in panel.keys if key not in main.unused]
    keys = [key for key in keys if not main.test[key].isin(main.train[key].unique()).all()]
    if not keys or main.config.competition.drop.is_given:
        return {}
    main.unused |= dict.fromkeys(keys, "used only for series that train has")
    drop_unused(main)
    values = {key: quoted(key) + "::TEXT" * (main.kinds[key].name != "number") for key in keys}
    old = {key: f"CASE WHEN NOT {is_new} THEN {value} END" for key, value in values.items()}
    return {main.free_name(f"old_{key}"): value for key, value in old.items()}


def _shared_traits(panel: Panel) -> list[str]:
    """The columns by which a series' level is best told from those of other series."""
    main, series = panel.main, panel.before_folds.groupby(panel.keys)
    names = [n for n in main.train if n in main.test and n in {*main.kinds, *main.unused}]
    names = [n for n in names if [n] != panel.keys and (series[n].nunique() <= 1).all()]
    levels = series[main.targets[0]].mean().rank()

    def error(groups: pd.Series | np.ndarray) -> float:
        own = levels.groupby(groups)
        others = (own.transform("sum") - levels) / (own.transform("count") - 1)
        return float((levels - others.fillna(levels.mean())).pow(2).mean())

    errors = {name: error(series[name].first()) for name in names}
    useful = [name for name in names if errors[name] < 0.95 * error(np.zeros(len(levels)))]
    return sorted(useful, key=errors.__getitem__)[:_MOST_TRAITS]


def _posing_as_new(panel: Panel) -> str | None:
    """SQL for the rows that do without their series' past, so that folds have as many as test.

    Half of the series pose only for validation and the others only for training, or a model would
    know a new series by heart. None does at the end of train, from where test is forecast.
    """
    train, times = panel.main.train, panel.main.train[panel.time]
    first, last = panel.origin(panel.n_folds), panel.origin(1)
    natural = panel.new_share(train[times <= last], train[times > last])
    wanted = panel.new_share(train, panel.main.test)
    trained, validated = max(max(wanted, _LEAST_TRAINED) - natural, 0), max(wanted - natural, 0)
    if not trained:
        return None
    keys = ", ".join(map(quoted, panel.keys))
    is_reserved = f"md5_number_lower(concat_ws('|', {keys})) % 2 = 0"
    draw = f"md5_number_lower(concat_ws('|', {keys}, _origin)) % {_DRAWS}"
    early, late = (round(2 * share * _DRAWS) for share in (trained, validated))
    return (
        f"CASE WHEN {_is_before(first, panel)} THEN NOT {is_reserved} AND {draw} < {early} "
        f"ELSE {_is_before(times.max(), panel)} AND {is_reserved} AND {draw} < {late} END"
    )


def _is_before(time: pd.Timestamp | float, panel: Panel) -> str:
    limit = time - panel.frequency.size / 2
    if isinstance(limit, pd.Timestamp):
        return f"_origin::TIMESTAMP < TIMESTAMP '{limit:%Y-%m-%d %H:%M:%S.%f}'"
    return f"_origin < {limit}"
