"""Where the final out-of-fold prediction goes wrong, in the plots that suit the task."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pipeline.outcome import Outcome
from pipeline.report import charts
from pipeline.report.tables import Section

_BINS = 15
_MOST_DOTS = 1000
_MOST_CLASSES = 20


def diagnostics(outcome: Outcome) -> Iterator[Section]:
    scorer, task = outcome.experiment.scorer, outcome.experiment.settings.competition.task
    folds = scorer.plan.folds[: len(scorer.plan.folds) // scorer.plan.repeats]
    actual = scorer.target.values[np.concatenate([fold.valid for fold in folds])]
    predicted = np.concatenate(outcome.blended.predictions.valid[: len(folds)])
    if (classes := scorer.target.classes) is None:
        yield _calibration(predicted, actual, "prediction", "mean target", task == "regression")
        if task == "regression":
            yield _residuals(predicted, actual)
    elif predicted.ndim == 1:
        share = f"share of class {classes[1]}"
        yield _calibration(predicted, actual, "predicted probability", share)
        threshold = outcome.experiment.layout.decision_point
        note = f"At a threshold of {threshold:.3g}. "
        yield _confusion(classes, actual, predicted > threshold, note)
    else:
        chosen, confidence = predicted.argmax(axis=1), predicted.max(axis=1)
        yield _calibration(confidence, chosen == actual, "highest probability", "share correct")
        yield _confusion(classes, actual, chosen)


def binned_means(predicted: np.ndarray, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In bins of about equal size. Equal predictions share one."""
    edges = np.quantile(predicted, np.linspace(0, 1, _BINS + 1)[1:-1])
    bins = np.searchsorted(edges, predicted)
    sizes = np.bincount(bins)
    x, y = (np.bincount(bins, each)[sizes > 0] / sizes[sizes > 0] for each in (predicted, actual))
    return x, y


def _calibration(
    predicted: np.ndarray, actual: np.ndarray, x_title: str, y_title: str, on_scale: bool = True
) -> Section:
    series = {"": binned_means(predicted, actual)}
    chart = charts.plot(series, x_title, y_title, guide=1 if on_scale else None)
    return Section("Calibration", note="Rows are binned by their prediction.", charts=[chart])


def _residuals(predicted: np.ndarray, actual: np.ndarray) -> Section:
    rows = np.random.default_rng(0).permutation(len(actual))[:_MOST_DOTS]
    series = {"": (predicted[rows], actual[rows] - predicted[rows])}
    chart = charts.plot(series, "prediction", "target minus prediction", joined=False, guide=0)
    return Section("Residuals", note=f"{len(rows):,} of {len(actual):,} rows.", charts=[chart])


def _confusion(names: pd.Index, actual: np.ndarray, chosen: np.ndarray, note: str = "") -> Section:
    sizes = np.bincount(actual, minlength=len(names))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    counts = np.array([np.bincount(chosen[actual == n], minlength=len(names)) for n in shown])
    shares = counts[:, shown] / np.maximum(sizes[shown, None], 1)
    note += "Each true class (row) by the predicted class (column)."
    if len(shown) < len(names):
        note += f" The {len(shown)} largest of {len(names)} classes."
    chart = charts.heatmap(list(map(str, names[shown])), shares, ".0%")
    return Section("Confusion", note=note, charts=[chart])
