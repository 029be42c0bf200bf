"""A series' past as a table: plain forecasts of each row, and what says how far to trust them."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np
import pandas as pd

from features._core.keys import as_list
from features._core.results import new_columns
from features._core.threads import in_parallel
from features._core.times import Duration, duration_name
from features._ranges.matching import By
from features._ranges.records import LazyColumn
from features._ranges.series import SeriesPast, Values, multiple
from features.expressions import Expression, evaluate
from features.source import Source
from features.steps import rowwise, traits

_Columns = dict[str, LazyColumn]
_ALIKE = (1, 4, 13)  # cycles, over which the values at one place in a cycle are averaged
_REPEATS = 3  # cycles, over which a forecast's errors are averaged
_ROUNDING = 1e-12  # Trees would split on it, and it depends on the order of the source's rows.


@traits(options=["step", "windows", "cycles", "forecast", "keep"])
@rowwise
def lag_table(
    table: pd.DataFrame,
    source: Source,
    by: By,
    column: str,
    step: Duration,
    windows: Duration | Sequence[Duration],
    cycles: Duration | Sequence[Duration] = (),
    forecast: str | Mapping[str, float] | None = None,
    otherwise: Expression | None = None,
    covariates: str | Sequence[str] = (),
    log: bool = False,
    relative: bool = False,
    scale: Sequence[float] | None = None,
    keep: Sequence[str] | None = None,
    time: Expression | None = None,
    cutoff: Expression | None = None,
) -> pd.DataFrame:
    """Describe each row by the past of its series, up to the cutoff.

    It makes plain forecasts of the row, such as `last`, `mean_4w` or `seasonal_last`, and blends
    some into `forecast`. It gives each as its distance above that, so that trees need not
    extrapolate. docs/forecasts.md lists them. Source rows of one key and time count as their mean.

    Args:
        table: The rows that get the new columns.
        source: A `Source` that says when its rows became known.
        by: The key of a series: a column, a list, or a mapping to `source`'s names. None is one.
        column: The source's column of values, or an SQL expression.
        step: The duration from one time to the next, such as `1d`.
        windows: Durations before the cutoff, over which levels and trends are taken.
        cycles: The durations after which the values repeat, each a multiple of the shorter ones.
        forecast: A plain forecast's name, or several with their weights. By default, and where one
            is missing, it is the mean of the shortest window that has a value, or else `last`.
        otherwise: A column or SQL expression that forecasts a series with no past. By default, 0.
        covariates: Columns of both tables, which are compared with their own past in the series.
        log: Whether to work on `log1p` of the values. `forecast` is in their own unit either way.
        relative: Whether to take from each value the mean of all that became known with it.
        scale: A floor and a power. Distances are then in units of `scale`, a further column, which
            is the size of the series' level plus that floor, to that power.
        keep: The names of the columns to return. By default, all.
        time: A column or SQL expression for each row's own time. By default, the cutoff.
        cutoff: When each row is predicted, as a column or SQL. By default, `time`.

    Returns:
        `forecast`, columns such as `last_above`, and others such as `age` and `std_4w`.

    Examples:
        >>> sales = Source(pd.DataFrame({"day": [1, 2, 3], "sold": [10, 20, 30]}), known="day")
        >>> lag_table(pd.DataFrame({"day": [5]}), sales, None, "sold", step=1, windows=[4],
        ...           keep=["forecast", "last_above", "line_4_above", "age"], time="day")
           forecast  last_above  line_4_above  age
        0      20.0        10.0          30.0  2.0
    """
    values = Values(column, as_list(covariates), log, relative)
    past = SeriesPast(table, source, by, values, step, time, cutoff)
    windows, cycles = (past.in_order(as_list(each)) for each in (windows, cycles))
    if not windows:
        raise ValueError("give at least one window")
    levels = _levels(past, windows) | _cyclic(past, windows, cycles)
    start = np.zeros(len(table)) if otherwise is None else past.curved(evaluate(table, otherwise))
    means = (past.over("value", "mean", window) for window in windows)
    usual = _first_of(*means, last := levels["last"](), np.nan_to_num(start))
    blend = _blend(forecast, levels, usual)
    unit = 1.0 if scale is None else _unit(past, windows[-1], usual, as_list(scale))
    columns = {"forecast": lambda: np.expm1(np.maximum(blend, 0)) if log else blend}
    columns |= {} if scale is None else {"scale": lambda: np.asarray(unit)}
    details: _Columns = {
        f"{n}_above": partial(_above, level, blend, unit) for n, level in levels.items()
    }
    details |= _traits(past, windows, unit) | _covariates(past, windows)
    names = as_list(keep or [*columns, *details])
    if unknown := [name for name in names if name not in columns | details]:
        raise ValueError(f"cannot keep {unknown[0]!r}; choose from {', '.join(columns | details)}")

    @np.errstate(all="ignore")
    def made(name: str) -> np.ndarray:
        return columns[name]() if name in columns else details[name]().astype(np.float32)

    return new_columns(table, zip(names, in_parallel(made, names), strict=True), ~np.isnan(last))


def _above(level: LazyColumn, blend: np.ndarray, unit: np.ndarray | float) -> np.ndarray:
    distance = level() - blend
    return np.asarray(np.where(abs(distance) < _ROUNDING * abs(blend), 0, distance) / unit)


def _unit(past: SeriesPast, window: Duration, usual: np.ndarray, scale: list[float]) -> np.ndarray:
    if len(scale) != 2 or not scale[0] > 0:
        raise ValueError(f"scale must be a floor above 0 and a power, not {scale}")
    level = _first_of(past.over("value", "mean", window), usual)
    return np.asarray((abs(level) + scale[0]) ** scale[1])


def _first_of(*choices: np.ndarray) -> np.ndarray:
    return reduce(lambda found, other: np.where(np.isnan(found), other, found), choices)


def _mean_of(choices: Sequence[np.ndarray]) -> np.ndarray:
    counts = sum(~np.isnan(each) for each in choices)
    total = sum(np.where(np.isnan(each), 0, each) for each in choices)
    return np.asarray(total / np.where(counts, counts, np.nan))


def _blend(
    weights: str | Mapping[str, float] | None, levels: _Columns, usual: np.ndarray
) -> np.ndarray:
    if not weights:
        return usual
    weights = weights if isinstance(weights, Mapping) else {weights: 1}
    if unknown := [name for name in weights if name not in levels]:
        raise ValueError(f"no forecast is named {unknown[0]!r}; choose from {', '.join(levels)}")
    if not all(weight > 0 for weight in weights.values()):
        raise ValueError("the weights of forecasts must be above 0")
    parts = (weight * _first_of(levels[name](), usual) for name, weight in weights.items())
    return np.asarray(sum(parts) / sum(weights.values()))


def _levels(past: SeriesPast, windows: list[Duration]) -> _Columns:
    def carried_on(statistic: str, window: Duration) -> np.ndarray:
        """From the window's mean or last value, along its trend."""
        since = past.now - past.over("moment", statistic, window)
        slope = past.over("value", "trend", window)
        return np.asarray(past.over("value", statistic, window) + slope * since)

    def glided(window: Duration) -> np.ndarray:
        """From the last value, at the usual pace, which a single jump does not change."""
        since = past.now - past.over("moment", "last")
        return np.asarray(past.over("value", "last") + past.over("slope", "median", window) * since)

    of = partial(partial, past.over)
    levels: _Columns = {"last": of("value", "last"), "previous": of("previous", "last")}
    levels["mean"] = of("value", "mean")
    levels |= {f"mean_{duration_name(w)}": of("value", "mean", w) for w in windows}
    levels |= {f"median_{duration_name(w)}": of("value", "median", w) for w in windows[1:4]}
    for window in windows[-3:]:
        levels[f"line_{duration_name(window)}"] = partial(carried_on, "mean", window)
        levels[f"drift_{duration_name(window)}"] = partial(carried_on, "last", window)
    for window in [each for each in windows if past.steps(each) > 2][:2]:
        levels[f"glide_{duration_name(window)}"] = partial(glided, window)
    return levels


def _cyclic(past: SeriesPast, windows: list[Duration], cycles: list[Duration]) -> _Columns:
    """Values at the row's own place in each cycle, and forecasts corrected by the longest."""

    def alike(cycle: Duration, statistic: str, count: int) -> np.ndarray:
        return past.alike(cycle).over("value", statistic, multiple(cycle, count))

    def indexed(cycle: Duration, count: int) -> np.ndarray:
        index = alike(cycle, "mean", count) - past.over("value", "mean", multiple(cycle, count))
        return np.asarray(past.over("value", "mean", cycle) + index)

    levels: _Columns = {}
    for cycle in cycles:
        name, most = duration_name(cycle), past.steps(windows[-1]) // past.steps(cycle)
        counts = [count for count in _ALIKE if count <= max(most, 1)]
        levels |= {f"alike_{name}_x{n}": partial(alike, cycle, "mean", n) for n in counts}
        if counts[1:]:
            levels[f"alike_{name}_median"] = partial(alike, cycle, "median", counts[-1])
            levels[f"indexed_{name}"] = partial(indexed, cycle, counts[-1])
    return levels | (_seasonal(past, windows, cycles) if cycles else {})


def _seasonal(past: SeriesPast, windows: list[Duration], cycles: list[Duration]) -> _Columns:
    """Each is a forecast plus the error that it made whole cycles ago, or else the value then."""
    *shorter, cycle = cycles
    length, nudge = past.steps(cycle), past.steps(shorter[-1]) if shorter else 1

    def corrected(statistic: str, window: Duration, repeats: int) -> np.ndarray:
        over = partial((past.alike(shorter[-1]) if shorter else past).over, "value", statistic)
        errors = [
            past.lagged(count * length) - over(window, multiple(cycle, count))
            for count in range(1, repeats + 1)
        ]
        return _first_of(over(window) + _mean_of(errors), past.lagged(length))

    bases = {"last": ("last", windows[-1])}
    bases |= {f"mean_{duration_name(window)}": ("mean", window) for window in windows[:3]}
    if shorter:
        bases = {"alike": ("mean", multiple(shorter[-1], _ALIKE[1]))}
    first = next(iter(bases))
    return {
        "earlier": partial(past.lagged, length + nudge),
        "later": partial(past.lagged, length - nudge),
        f"repeated_{first}": partial(corrected, *bases[first], 1),
        **{f"seasonal_{name}": partial(corrected, *base, _REPEATS) for name, base in bases.items()},
    }


def _traits(past: SeriesPast, windows: list[Duration], unit: np.ndarray | float) -> _Columns:
    """Of series that are new, short, ended, noisy or mostly zero."""

    def steps_since(moments: str, statistic: str) -> np.ndarray:
        return np.asarray((past.now - past.over(moments, statistic)) / past.step_size)

    def spread(window: Duration) -> np.ndarray:
        return past.over("value", "std", window) / unit

    columns: _Columns = {
        "age": partial(steps_since, "moment", "last"),
        "length": partial(steps_since, "moment", "first"),
        "age_of_nonzero": partial(steps_since, "nonzero_moment", "last"),
    }
    for window in (windows[len(windows) // 3], windows[-1]):
        name = duration_name(window)
        columns[f"count_{name}"] = partial(past.over, "value", "count", window)
        columns[f"std_{name}"] = partial(spread, window)
        columns[f"zeros_{name}"] = partial(past.over, "is_zero", "mean", window)
    return columns


def _covariates(past: SeriesPast, windows: list[Duration]) -> _Columns:
    def above(name: str, statistic: str, window: Duration | None) -> np.ndarray:
        own, stored = past.covariates[name]
        return np.asarray(own - past.over(stored, statistic, window))

    ways = {"change": ("last", None), "excess": ("mean", windows[len(windows) // 3])}
    return {
        f"{name}_{ending}": partial(above, name, *way)
        for name in past.covariates
        for ending, way in ways.items()
    }
