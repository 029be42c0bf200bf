"""Series that test has and train lacks: what they start from, and how models learn about them."""

from typing import Any

import numpy as np
import pandas as pd

from features._core.times import duration_name
from pipeline.auto.forecast.panels import Panel
from pipeline.auto.main_table import MainTable
from pipeline.auto.unused_columns import drop_unused
from pipeline.data.sql import quoted
from pipeline.settings.features import HISTORY, Step

_MOST_TRAITS = 2
_LEAST_TRAINED = 0.05  # the share of new rows that models need to learn about them
_DRAWS = 10_000


def with_new_series(panel: Panel, own: Step, window: str | float) -> list[Step]:
    """The step `own`, a lag table, between those that prepare it for series without a past."""
    main, (key, *others), args = panel.main, panel.keys, own.args
    steps, levels = _peers(panel, window, bool(args.get("log")))
    more: dict[str, Any] = {
        "otherwise": f"coalesce({', '.join(levels)})" if levels[1:] else levels[0]
    }
    if poses := _posing_as_new(panel):  # A missing key finds no past.
        masked = main.free_name(f"known_{key}")
        mask = f"CASE WHEN NOT ({poses}) THEN {quoted(key)} END"
        steps.append(Step("derive", {"columns": {masked: mask}}, hidden=True))
        more["by"] = {masked: key} | {name: name for name in others}
    steps.append(Step(own.step, args | more, prefix=own.prefix))
    forecast, curve = f"{own.prefix}forecast", _log1p if args.get("log") else str
    unit = f" / {own.prefix}scale" if "scale" in args else ""
    columns = {f"{level}_above": f"({curve(level)} - {curve(forecast)}){unit}" for level in levels}
    columns |= _without_new_categories(main, panel, f"({own.prefix}age IS NULL)")
    return [*steps, Step("derive", {"columns": columns})]


def _log1p(value: str) -> str:
    return f"ln(1 + {value})"


def _peers(panel: Panel, window: str | float, is_log: bool) -> tuple[list[Step], list[str]]:
    """The recent level of the other series that share each trait of a row's own, and of all."""
    target = quoted(panel.main.targets[0])
    value = _log1p(f"greatest({target}, 0)") if is_log else target
    statistics = {"statistics": {f"{value} AS level": ["sum", "count"]}, "windows": [window]}

    def totals(prefix: str, by: list[str]) -> Step:
        args = {"source": HISTORY, "by": by or None} | statistics
        return Step("aggregate", args, prefix=prefix, hidden=True)

    steps, levels = [totals("own_", panel.keys)], {}
    for number, by in enumerate([*([trait] for trait in _shared_traits(panel)), []], 1):
        steps.append(totals(prefix := f"peers{number}_", by))
        ends = (f"level_{name}_{duration_name(window)}" for name in ("sum", "count"))
        total, count = (f"{prefix}{end} - own_{end}" for end in ends)
        mean = f"({total}) / nullif({count}, 0)"
        levels[f"{prefix}level"] = f"exp({mean}) - 1" if is_log else mean
    return [*steps, Step("derive", {"columns": levels}, hidden=True)], list(levels)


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
    if not wanted or not trained:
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
