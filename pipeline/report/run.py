"""report.html: what a run did, and how well."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pipeline.outcome import Outcome
from pipeline.report import charts
from pipeline.report.diagnostics import diagnostics
from pipeline.report.scores import describe_folds, score_table
from pipeline.report.tables import Section, page
from pipeline.run_metrics import RunMetrics, StepDetails
from pipeline.store.manifest import Manifest

_TOP_FEATURES = 20
_MOST_ROWS = 20_000  # that correlations are measured on


def run_page(outcome: Outcome, manifest: Manifest) -> str:
    settings, metrics = outcome.experiment.settings, outcome.metrics
    figures = {
        f"CV {metrics['metric']}": metrics["cv_score"],
        "spread of folds": metrics["spread"],
        "naive baseline": metrics["naive_score"],
        "test": metrics.get("test_score"),
        "time": f"{metrics['seconds']:.1f} s",
    }
    facts = [
        f"{len(outcome.experiment.tables.train):,} training rows",
        f"{manifest['test_rows']:,} test rows",
        describe_folds(settings, metrics),
        f"{'higher' if metrics['maximize'] else 'lower'} is better",
        f"{manifest['created'][:16].replace('T', ' ')} UTC",
    ]
    sections = [
        *(Section("The folds and test", note=text) for text in metrics["fold_mismatches"]),
        *_scores(metrics),
        *_curves(outcome),
        *_importance(outcome),
        *_blend(outcome),
        *diagnostics(outcome),
        *_steps(metrics["feature_steps"]),
    ]
    title = settings.competition.name + (" (SYNTHETIC data)" if settings.is_synthetic else "")
    shown = [(label, value) for label, value in figures.items() if value is not None]
    return page(title, sections, " · ".join(facts), shown)


def _scores(metrics: RunMetrics) -> Iterator[Section]:
    yield Section("Scores", score_table(metrics))
    by_fold = {name: each["fold_scores"] for name, each in metrics["model_details"].items()}
    if metrics["fold_scores"] not in by_fold.values():
        by_fold["final prediction"] = metrics["fold_scores"]
    folds = np.array([part[0] for part in metrics["scored_folds"]])
    series = {name: (folds, scores) for name, scores in by_fold.items()}
    yield Section(
        "Scores by fold", None, "", [charts.plot(series, "fold", metrics["metric"])], False
    )


def _curves(outcome: Outcome) -> Iterator[Section]:
    by_metric: dict[str, dict[str, tuple[np.ndarray, list[float]]]] = {}
    for name, member in outcome.members.items():
        for metric, curve in member.curves.items():
            if len(curve):
                by_metric.setdefault(metric, {})[name] = (np.arange(len(curve)) + 1, curve)
    for metric, series in by_metric.items():
        chart = charts.plot(series, "round", metric)
        yield Section("Learning curves", None, "The mean of the folds.", [chart], False)


def _importance(outcome: Outcome) -> Iterator[Section]:
    known = {name: each.importance for name, each in outcome.members.items() if each.importance}
    if not known or outcome.data is None:
        return
    shares = pd.DataFrame(known).fillna(0).mean(axis=1).sort_values(ascending=False, kind="stable")
    groups = outcome.data.features.groups
    by_group = pd.Series({name: shares.reindex(names).sum() for name, names in groups.items()})
    note = f"The mean over {', '.join(known)}."
    for title, values in (
        ("Importance by feature", shares.head(_TOP_FEATURES)),
        ("Importance by group", by_group.sort_values(ascending=False, kind="stable")),
    ):
        yield Section(title, None, note, [charts.bars(values.to_dict())], False)


def _blend(outcome: Outcome) -> Iterator[Section]:
    if len(outcome.predictions) < 2:
        return
    if weights := outcome.blended.weights:
        note = f"Method: {outcome.blended.method}."
        yield Section("Blend weights", None, note, [charts.bars(weights)], False)
    n_folds = len(outcome.experiment.plan.folds)
    pooled = [np.concatenate(each.valid[:n_folds]) for each in outcome.predictions.values()]
    step = len(pooled[0]) // _MOST_ROWS + 1
    with np.errstate(all="ignore"):  # A constant prediction has no correlation.
        matrix = np.nan_to_num(np.corrcoef([each[::step].ravel() for each in pooled]))
    chart = charts.heatmap(list(outcome.predictions), matrix, ".3f", min(matrix.min(), 0.9))
    note = "Models that agree less have more to give each other."
    yield Section("Correlation of out-of-fold predictions", None, note, [chart], False)


def _steps(notes: list[StepDetails]) -> Iterator[Section]:
    if not notes:
        return
    steps = pd.DataFrame(notes)
    for key, side in (("match_rate", "train"), ("test_match_rate", "test")):
        if key in steps:
            rates = steps.pop(key)
            steps[f"{side} rows matched"] = ["" if pd.isna(r) else f"{r:.1%}" for r in rates]
    yield Section("Feature steps", steps)
    pooled = [f"{note['group']} ({note['step']})" for note in notes if note["sees"] == "all rows"]
    text = f"These see the columns of validation and test rows, but no labels: {', '.join(pooled)}."
    yield Section("Label-free steps that use all rows", note=text if pooled else "None.")
