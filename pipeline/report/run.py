"""What a run did, and how well: in brief on the terminal, and in full in report.html."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pipeline.outcome import Outcome
from pipeline.report import charts
from pipeline.report.diagnostics import diagnostics
from pipeline.report.forecast.sections import forecast_sections
from pipeline.report.tables import Section, page
from pipeline.report.terminal import show, show_table
from pipeline.run_metrics import RunMetrics, StepDetails
from pipeline.settings import Settings
from pipeline.settings.features import RESERVED_TABLES
from pipeline.store import RunResult
from pipeline.store.manifest import Manifest

_TOP_FEATURES = 20
_MOST_ROWS = 20_000  # that correlations are measured on


def show_scores(run: RunResult) -> None:
    settings, metrics = run.settings, run.metrics
    label = " (SYNTHETIC data)" if settings.is_synthetic else ""
    heading = f"{settings.competition.name}{label}: {_describe_folds(settings, metrics)}"
    show_table(heading, _score_table(metrics))
    if left_out := [f"{name} ({when})" for name, when in metrics.get("left_out", {}).items()]:
        show(f"Left out, as they did not help: {', '.join(left_out)}")
    for line in _match_rates(metrics["feature_steps"]):
        show(line)
    show(f"Report: {run.output_dir / 'report.html'}")
    if run.submission is not None:
        show(f"Submission{label}: {run.output_dir / 'submission.csv'}")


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
        _describe_folds(settings, metrics),
        f"{'higher' if metrics['maximize'] else 'lower'} is better",
        f"{manifest['created'][:16].replace('T', ' ')} UTC",
    ]
    sections = [
        *(Section("The folds and test", note=text) for text in metrics["fold_mismatches"]),
        *_scores(metrics),
        *forecast_sections(outcome),
        *_curves(outcome),
        *_importance(outcome),
        *_blend(outcome),
        *diagnostics(outcome),
        *_steps(metrics["feature_steps"]),
    ]
    title = settings.competition.name + (" (SYNTHETIC data)" if settings.is_synthetic else "")
    shown = [(label, value) for label, value in figures.items() if value is not None]
    return page(title, sections, " · ".join(facts), shown)


def _score_table(metrics: RunMetrics) -> pd.DataFrame:
    rows = [{"model": name, **details} for name, details in metrics["model_details"].items()]
    if len(rows) > 1 or rows[0]["fold_scores"] != metrics["fold_scores"]:
        name, seconds = f"blend: {metrics['blend']['method']}", metrics["timings"]["blend"]
        rows.append({**metrics, "model": name, "seconds": seconds})
    rows.append({"model": "naive baseline", "cv_score": metrics["naive_score"]})
    headings = {
        "model": "model",
        "cv_score": f"CV {metrics['metric']}",
        "spread": "spread",
        "pooled_score": "pooled",
        "test_score": "test",
        "rounds": "rounds",
        "seconds": "seconds",
    }
    table = pd.DataFrame(rows, columns=list(headings)).astype({"rounds": "Int64"})
    return table.rename(columns=headings).dropna(axis=1, how="all")


def _describe_folds(settings: Settings, metrics: RunMetrics) -> str:
    repeats, total, parts = settings.cv.repeats, metrics["n_folds"], metrics["scored_folds"]
    count = total // repeats
    text = f"{count} {settings.cv.scheme} fold{'s' * (count > 1)}"
    text = text if repeats == 1 else f"{repeats} x {text}"
    if len(parts[0]) > 1:
        return f"{text}, scored together, since some have no {metrics['metric']} of their own"
    if len(parts) < total:
        return f"{text}, less the {total - len(parts)} in which {metrics['metric']} is undefined"
    return text


def _match_rates(notes: list[StepDetails]) -> Iterator[str]:
    """Of each side table, by the step that matched fewest rows."""
    lowest: dict[str, list[float]] = {}
    for note in notes:
        # A row without a past is no failed join.
        if note["match_rate"] is not None and note["source"] not in RESERVED_TABLES:
            name = note["source"] or note["group"]
            rates = [r for r in (note["match_rate"], note.get("test_match_rate")) if r is not None]
            lowest[name] = min(lowest.get(name, rates), rates, key=min)
    for name, (train, *test) in lowest.items():
        text = f"Rows matched in {name}: {train:.1%} of train"
        if test:
            is_lopsided = test[0] < min(train / 2, train - 0.1)
            text += f", {test[0]:.1%} of test"
            text += ". The CV score counts on matches that test lacks." * is_lopsided
        yield text


def _scores(metrics: RunMetrics) -> Iterator[Section]:
    yield Section("Scores", _score_table(metrics))
    by_fold = {name: each["fold_scores"] for name, each in metrics["model_details"].items()}
    if metrics["fold_scores"] not in by_fold.values():
        by_fold["final prediction"] = metrics["fold_scores"]
    folds = np.array([part[0] for part in metrics["scored_folds"]])
    series = {name: (folds, scores) for name, scores in by_fold.items()}
    yield Section("Scores by fold", charts=[charts.plot(series, "fold", metrics["metric"])])


def _curves(outcome: Outcome) -> Iterator[Section]:
    by_metric: dict[str, dict[str, tuple[np.ndarray, list[float]]]] = {}
    for name, member in outcome.members.items():
        for metric, curve in member.curves.items():
            if len(curve):
                by_metric.setdefault(metric, {})[name] = (np.arange(len(curve)) + 1, curve)
    for metric, series in by_metric.items():
        chart = charts.plot(series, "round", metric)
        yield Section("Learning curves", note="The mean of the folds.", charts=[chart])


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
        yield Section(title, note=note, charts=[charts.bars(values.to_dict())])


def _blend(outcome: Outcome) -> Iterator[Section]:
    if len(outcome.predictions) < 2:
        return
    if weights := outcome.blended.weights:
        note = f"Method: {outcome.blended.method}."
        yield Section("Blend weights", note=note, charts=[charts.bars(weights)])
    n_folds = len(outcome.experiment.plan.folds)
    pooled = [np.concatenate(each.valid[:n_folds]) for each in outcome.predictions.values()]
    step = len(pooled[0]) // _MOST_ROWS + 1
    with np.errstate(all="ignore"):  # A constant prediction has no correlation.
        matrix = np.nan_to_num(np.corrcoef([each[::step].ravel() for each in pooled]))
    chart = charts.heatmap(list(outcome.predictions), matrix, ".3f", min(matrix.min(), 0.9))
    note = "Models that agree less have more to give each other."
    yield Section("Correlation of out-of-fold predictions", note=note, charts=[chart])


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
