"""Features of the target's past, for anything that recurs over time."""

from typing import Any

import numpy as np
import pandas as pd

from features._core.times import duration_name, offset_name
from pipeline.auto.forecast.baseline import fit_baseline, is_worth_subtracting
from pipeline.auto.forecast.cycles import calendar_cycles, measured_cycles, windows_for
from pipeline.auto.forecast.new_series import with_new_series
from pipeline.auto.forecast.panels import Panel
from pipeline.auto.main_table import MainTable
from pipeline.auto.unused_columns import drop_unused
from pipeline.data.sql import quoted
from pipeline.errors import listing
from pipeline.settings.features import HISTORY, Step

_MOST_COVARIATES, _MOST_GROUPS, _MOST_KEY_VALUES = 6, 3, 100
_FEWEST_STEPS_TO_LEAD = 10


def add_forecast(panel: Panel) -> None:
    """Models learn the error of a plain forecast."""
    main, config, frequency = panel.main, panel.main.config, panel.frequency
    _hide_keys(panel)
    cycles = _cycles(panel)
    windows = windows_for(cycles, panel.length)
    args = lag_table_args(main, panel.keys, frequency.duration(1))
    args["windows"] = list(map(frequency.duration, windows))
    args |= {"cycles": list(map(frequency.duration, cycles))} if cycles else {}
    args |= {"time": panel.time} if offset_name(panel.time) in main.both else {}
    args |= fit_baseline(panel, args)
    args |= {"covariates": names} if (names := _covariates(panel)) else {}
    prefix = "past_" if not any(str(n).startswith("past_") for n in main.both) else "own_past_"
    steps = [Step("lag_table", args, prefix=prefix)]
    by = f" by {listing(panel.keys)}" * bool(panel.keys)
    why = f"the target's past{by}, and a plain forecast made of it"
    first = main.train[main.train[panel.time] <= main.train[panel.time].quantile(0.1)]
    if panel.new_share(first, main.both):
        steps = with_new_series(panel, steps[0], args["windows"][len(windows) // 3])
        why += "; new series start from similar ones"
    name = "baseline" + "_" * ("baseline" in main.both)
    columns = {name: f"{prefix}forecast", main.free_name("ahead"): _steps_ahead(panel)}
    last = steps.pop().args["columns"] if steps[-1].step == "derive" else {}
    is_kept = config.add_features(name, [*steps, Step("derive", {"columns": last | columns})], why)
    is_usable = is_kept and config.competition.transform.value in (None, "log1p")
    if is_usable and is_worth_subtracting(panel, args):
        why = "models learn this forecast's errors"
        if config.competition.baseline.decide(name, why) == name and "scale" in args:
            why = "and in this unit, because the errors grow with a series' level"
            config.competition.scale.decide(f"{prefix}scale", why)
    _add_groups(panel, args)
    _add_nearby(panel, names, cycles)
    _add_later_columns(panel, args["windows"])


def lag_table_args(main: MainTable, by: list[str], step: str | float) -> dict[str, Any]:
    args = {"source": HISTORY, "by": by or None, "column": main.targets[0], "step": step}
    return args | ({"log": True} if main.config.competition.transform.value == "log1p" else {})


def _hide_keys(panel: Panel) -> None:
    """Copies of a row share their label, so trees would learn a short series by heart."""
    main = panel.main
    for key in panel.keys:
        if key in main.kinds and main.kinds[key].n_unique > _MOST_KEY_VALUES:
            main.unused.setdefault(key, "models get each series' past instead")
    drop_unused(main)


def _cycles(panel: Panel) -> list[int]:
    """Those of the calendar that train has come round, or else those that the series show."""
    cycles = calendar_cycles(panel.frequency)
    cycles = [n for n in cycles if panel.length >= n + 1.5 * min(panel.horizon, n)]
    if cycles := cycles + [panel.scarce_cycle] * bool(panel.scarce_cycle):
        return cycles
    rows = panel.before_folds.dropna(subset=panel.main.targets[0])
    if rows.empty:
        return []
    steps = ((rows[panel.time] - rows[panel.time].min()) / panel.frequency.size).round()
    series = pd.Series(pd.factorize(panel.series(rows))[0], rows.index)
    return measured_cycles(steps.astype(int), series, rows[panel.main.targets[0]].astype(float))


def _steps_ahead(panel: Panel) -> str:
    ahead, size = f"({quoted(panel.time)} - _origin)", panel.frequency.size
    if isinstance(size, pd.Timedelta):
        ahead, size = f"(epoch({quoted(panel.time)}) - epoch(_origin))", size.total_seconds()
    return f"round({ahead} / {size})"


def _covariates(panel: Panel) -> list[str]:
    """Numbers that test has too, and that move within a series. Those that follow it come first."""
    main, rows = panel.main, panel.before_folds
    names = [n for n in main.of_kind("number") if n not in (panel.time, *panel.keys)]
    return _following_target(panel, rows, names)


def _following_target(panel: Panel, rows: pd.DataFrame, names: list[str]) -> list[str]:
    target = panel.main.targets[0]
    values = rows[[target, *names]].astype(float)
    values -= values.groupby(pd.factorize(panel.series(rows))[0]).transform("mean")
    names = [name for name in names if values[name].std() > 1e-9 * rows[name].abs().max()]
    with np.errstate(all="ignore"):
        strength = values[names].corrwith(values[target]).abs()
    return list(strength.dropna().nlargest(_MOST_COVARIATES).index)


def _add_groups(panel: Panel, own: dict[str, Any]) -> None:
    """How the series that share a key or a category have moved, which is steadier than one."""
    main, n_series = panel.main, panel.series(panel.main.train).nunique()
    if n_series < 4:
        return
    names = dict.fromkeys([*panel.keys, *main.of_kind("category")])
    sizes = {name: main.train[name].nunique() for name in names}
    groups = sorted((n for n in names if 2 < sizes[n] <= n_series / 4), key=lambda n: -sizes[n])
    args = {key: own[key] for key in own if key not in ("covariates", "scale")}
    windows = list(map(duration_name, own["windows"]))
    keep = ["last", *(f"mean_{name}" for name in (windows[0], windows[len(windows) // 2]))]
    keep = [f"{name}_above" for name in dict.fromkeys([*keep, f"mean_{windows[-1]}"])]
    steps = [
        Step("lag_table", args | {"by": by or None, "keep": keep}, prefix="_".join([*by, "all_"]))
        for by in [*([name] for name in groups[:_MOST_GROUPS]), []]
    ]
    why = "the same forecast for all series together"
    why += f", and by {listing(groups[:_MOST_GROUPS])}" * bool(groups)
    main.config.add_features("groups", steps, why)


def _add_nearby(panel: Panel, covariates: list[str], cycles: list[int]) -> None:
    """Heat builds up, and shoppers wait for tomorrow's offer."""
    duration = panel.frequency.duration
    windows = sorted({1, 3, *[n for n in cycles[:1] if n < panel.length / 10]})
    args: dict[str, Any] = {"by": panel.keys or None, "time": panel.time, "columns": covariates}
    args |= {"windows": list(map(duration, windows))}
    # Test's last step has no next one, so it must be one of many.
    args |= {"leads": duration(1)} if panel.horizon >= _FEWEST_STEPS_TO_LEAD else {}
    if covariates:
        why = f"{listing(covariates)} around each row, since test has them in advance"
        panel.main.config.add_features("nearby", Step("nearby", args, scope="all"), why)


def _add_later_columns(panel: Panel, windows: list[str | float]) -> None:
    """Train's columns that test lacks are known only afterwards, so rows get their past."""
    main = panel.main
    names = [name for name in main.outcomes if main.train[name].dtype.kind in "biuf"]
    if names := _following_target(panel, panel.before_folds, names):
        args = {"source": HISTORY, "by": panel.keys or None, "windows": windows[::2]}
        step = Step("aggregate", args | {"statistics": dict.fromkeys(names, "mean")})
        why = f"the past of {listing(names)}, which test lacks"
        main.config.add_features("known_afterwards", step, why)
