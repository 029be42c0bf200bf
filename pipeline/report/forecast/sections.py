"""Where in time, and in which series, the final out-of-fold prediction goes wrong."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from pipeline.outcome import Outcome
from pipeline.report import charts
from pipeline.report.forecast.errors import FINAL, NAIVE, Errors
from pipeline.report.forecast.timed_rows import TimedRows
from pipeline.report.tables import Section
from pipeline.settings.validation import ORDERED

logger = logging.getLogger(__name__)

_MOST_BINS = 40
_FEWEST_CYCLES = 6
_MOST_SERIES = 10  # in the table
# The chart of a series:
_MOST_FOLDS = 12
_MOST_TIMES = 300
_FEWEST_PAST = 24


def forecast_sections(outcome: Outcome) -> list[Section]:
    sections: list[Section] = []
    if outcome.experiment.settings.cv.scheme in ORDERED:
        try:
            sections.extend(_sections(outcome))
        except Exception as error:  # The run is not saved yet, and no chart is worth losing it.
            logger.warning("The report lacks some of its charts over time: %r", error)
    return sections


def binned(values: np.ndarray, most: int, cycle: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bin, and each bin's middle. Bins hold equally many distinct values."""
    ranks, distinct = pd.factorize(values, sort=True)
    size = -(-len(distinct) // most) or 1
    if size > 1 and len(distinct) >= _FEWEST_CYCLES * cycle:
        size += -size % cycle  # Bins that cut a day or a week in changing places would zigzag.
    starts = np.arange(0, len(distinct), size)
    first, last = distinct[starts], distinct[np.minimum(starts + size, len(distinct)) - 1]
    return ranks // size, first + (last - first) / 2


def _sections(outcome: Outcome) -> Iterator[Section]:
    experiment, timed = outcome.experiment, TimedRows(outcome.experiment)
    valid = outcome.blended.predictions.valid[: len(experiment.plan.folds)]
    predictions = {FINAL: np.concatenate(valid)}
    if outcome.data is not None and (baseline := outcome.data.scale.baseline) is not None:
        predictions[NAIVE] = baseline[timed.valid]
    errors = Errors(experiment, timed.valid, predictions)

    horizons, unit = timed.horizons()
    start = "the start of its fold" if experiment.plan.origins is None else "its origin"
    note = f"By a row's time from {start}."
    yield from _error_by(
        "Error by horizon", note, horizons, f"horizon in {unit}", errors, timed.cycle
    )
    note, times = "By a row's own time.", timed.time[timed.rows]
    yield from _error_by("Error by period", note, times, timed.time_name, errors, timed.cycle)
    if not errors.has_loss:
        return
    totals = _totals(timed, errors)
    if len(totals) > 1:
        yield _worst(totals, timed, errors)
    if experiment.settings.competition.task == "regression":
        for row, roles in _examples(totals).items():
            title = f"The {' and '.join(roles)} series" if len(totals) > 1 else "The forecast"
            yield _course(title, row, timed, errors, outcome.blended.predictions.test)


def _error_by(
    title: str, note: str, values: np.ndarray, x_title: str, errors: Errors, cycle: int
) -> Iterator[Section]:
    counted = np.flatnonzero((errors.weight > 0) & pd.notna(values))
    bins, middles = binned(values[counted], _MOST_BINS, cycle)
    if len(middles) < 2:
        return
    order = np.argsort(bins.astype(np.int16), kind="stable")  # Short numbers sort sooner.
    parts = np.split(counted[order], np.bincount(bins).cumsum()[:-1])
    scores, measure = errors.on_parts(parts)
    scores = scores.set_axis(middles).dropna()
    if scores.empty:
        return
    if len(middles) < (distinct := len(pd.unique(values[counted]))):
        note += f" The {distinct:,} values are in {len(middles)} bins."
    metric = errors.experiment.scorer.metric
    is_error = measure != metric.name or not metric.maximize
    lines = {name: [scores[name]] for name in reversed(scores.columns)}  # the final one on top
    chart = charts.over_time(lines, x_title, measure, NAIVE, from_zero=is_error)
    yield Section(title, note=note + _fallback(measure, errors), charts=[chart])


def _fallback(measure: str, errors: Errors) -> str:
    name = errors.experiment.scorer.metric.name
    return "" if measure == name else f" Some have no {name}, so all show their {measure}."


def _totals(timed: TimedRows, errors: Errors) -> pd.DataFrame:
    """Of each series that counts, the worst first. `row` is one of its rows in train."""
    series, weight = timed.series[timed.rows], errors.weight
    losses, row = errors.losses(FINAL)[0], np.zeros(series.max() + 1, int)
    row[series] = timed.rows
    sums = {"weight": weight, "loss": weight * losses, "size": abs(errors.actual.values)}
    totals = pd.DataFrame({name: np.bincount(series, each) for name, each in sums.items()})
    totals = totals.assign(row=row)[totals["weight"] > 0]
    return totals.sort_values("loss", ascending=False, kind="stable")


def _worst(totals: pd.DataFrame, timed: TimedRows, errors: Errors) -> Section:
    worst, series = totals.head(_MOST_SERIES), timed.series[timed.rows]
    parts = [np.flatnonzero((series == each) & (errors.weight > 0)) for each in worst.index]
    scores, measure = errors.on_parts(parts)
    shares = worst[["loss", "weight"]] / totals[["loss", "weight"]].sum().replace(0, 1)
    of_what = "rows" if errors.actual.weight is None else "weight"
    figures = {
        "% of loss": 100 * shares["loss"].to_numpy(),
        f"% of {of_what}": 100 * shares["weight"].to_numpy(),
        "rows": list(map(len, parts)),
        measure: scores[FINAL],
    }
    if NAIVE in scores:
        figures[NAIVE] = scores[NAIVE]
    note = (
        f"{len(worst)} of {len(totals):,} series, which have {shares['loss'].sum():.1%} "
        f"of the total {errors.losses(FINAL)[1]}.{_fallback(measure, errors)}"
    )
    if errors.actual.classes is None:
        excess = errors.predictions[FINAL] - errors.actual.values
        figures["bias"] = [np.average(excess[part], weights=errors.weight[part]) for part in parts]
        note += " Bias is the mean of prediction minus target."
    keys = pd.DataFrame([_key_texts(timed, row) for row in worst["row"]])
    return Section("Error by series", pd.concat([keys, pd.DataFrame(figures)], axis=1), note)


def _examples(totals: pd.DataFrame) -> dict[int, list[str]]:
    """A row of each series to draw, and why. The typical one has the median loss."""
    rows, examples = totals["row"].to_numpy(), dict[int, list[str]]()
    places = {"worst": 0, "most typical": len(rows) // 2, "largest": totals["size"].argmax()}
    for role, place in places.items():
        examples.setdefault(rows[place], []).append(role)
    return examples


def _course(title: str, row: int, timed: TimedRows, errors: Errors, test: np.ndarray) -> Section:
    """The series of this row of train."""
    is_own = (timed.series == timed.series[row]) & pd.notna(timed.time)
    own = np.flatnonzero(is_own[timed.rows])
    folds = [own[timed.fold[own] == n] for n in np.unique(timed.fold[own])[-_MOST_FOLDS:]]
    forecasts = [pd.Series(errors.predictions[FINAL][f], timed.time[timed.rows[f]]) for f in folds]
    if all(each.index.nunique() == 1 for each in forecasts):  # Single steps read better as a line.
        forecasts = [pd.concat(forecasts)]
    actual = pd.Series(timed.experiment.target.values[is_own], timed.time[is_own])
    test_rows, test_times = timed.in_test(row)
    lines = {
        "actual": [_recent(actual, forecasts[0].index.min())],
        "validated forecast": forecasts,
        "test forecast": [pd.Series(test[test_rows], test_times)],
    }
    means, target = _on_one_grid(lines, timed.cycle), timed.experiment.settings.competition.target
    y_title = target if len(means["actual"][0]) == len(lines["actual"][0]) else f"mean {target}"
    note = ", ".join(f"{key}: {text}" for key, text in _key_texts(timed, row).items())
    chart = charts.over_time(means, timed.time_name, y_title, "actual")
    return Section(title, note=note, charts=[chart])


def _recent(actual: pd.Series, start: object) -> pd.Series:
    """What comes before `start` is cut to the length of the rest, so that both can be made out."""
    times = actual.index.unique().sort_values()
    first = times.searchsorted(start)
    past = max(len(times) - first, _FEWEST_PAST)
    return actual[actual.index >= times[max(0, first - past)]]


def _on_one_grid(lines: Mapping[str, list[pd.Series]], cycle: int) -> dict[str, list[pd.Series]]:
    """The means at each time. Where there are too many to draw, all lines share their bins."""
    indexes = [piece.index.dropna() for pieces in lines.values() for piece in pieces]
    times = pd.unique(np.concatenate(indexes))
    bins, middles = binned(times, _MOST_TIMES, cycle)
    middle = pd.Series(middles[bins], times)
    return {
        name: [piece.groupby(middle.reindex(piece.index).to_numpy()).mean() for piece in pieces]
        for name, pieces in lines.items()
    }


def _key_texts(timed: TimedRows, row: int) -> dict[str, str]:
    def text(value: object) -> str:
        if pd.isna(value):
            return "(missing)"
        # A gap turns a column of whole numbers into floats.
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

    return {name: text(values.iloc[row]) for name, values in timed.keys.items()}
