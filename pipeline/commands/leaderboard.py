"""All runs of a competition, ranked among those that can be compared. It reads no data files."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from boosting.metrics import Metric, get_metric
from pipeline.errors import UserError
from pipeline.evaluation.comparison import Difference, fold_difference, paired_difference
from pipeline.evaluation.scores import Scorer, find_metric
from pipeline.progress import notices
from pipeline.report.charts import intervals
from pipeline.report.tables import Section, section_files
from pipeline.report.terminal import show, show_table
from pipeline.settings import Settings
from pipeline.store import StoredRun, find_runs
from pipeline.store.direction import stored_direction
from pipeline.store.folders import competition_folder, rewrite
from pipeline.store.manifest import changed_keys, essential, incomparable

logger = logging.getLogger(__name__)

_VERDICTS = {"helps": "better", "hurts": "worse", "noise": "tied"}
_QUESTION = ["metric", "task", "target", "weight", "query"]


def main(settings: Settings) -> pd.DataFrame:
    """Every table's rows, with the number of the table."""
    home, name = competition_folder(settings), settings.competition.name
    with notices():
        groups = _comparable([run for run in find_runs(settings) if _is_whole(run)])
        if not groups:
            raise UserError(f"There is no run of {name} in {home}.")
        tables = [_ranking(runs, settings) for runs in groups]

    sections = []
    for number, (runs, table) in enumerate(zip(groups, tables, strict=True), 1):
        title = f"Table {number}: {_describe(runs[0])}"
        if number > 1:
            reasons = dict.fromkeys(r for a in groups[0] for b in runs for r in _obstacles(a, b))
            title += f"; not comparable with table 1, as it differs in: {', '.join(reasons)}"
        note = "The difference from the best run is paired, with a 95% interval from low to high."
        others = table.iloc[1:]
        chart = intervals(others["run"], others["difference"], others["low"], others["high"])
        shown = table.drop(columns="folder").dropna(axis=1, how="all")
        sections.append(Section(title, shown, note, [chart] if len(others) else []))
        show_table(title, shown.drop(columns="changes"))
        for row in others.itertuples():
            show(f"  {row.place}: {row.changes or 'the same config as the best'}")
        table.insert(0, "table", number)
        table.insert(1, "metric", runs[0].metrics["metric"])

    flat = pd.concat(tables, ignore_index=True)
    folder = Path(settings.output_dir or home / "leaderboard").expanduser().resolve()
    files = section_files("leaderboard", f"{name}: leaderboard", sections, flat)
    folder = rewrite(folder, files, may_move=settings.output_dir is None)
    show(f"Leaderboard: {folder / 'leaderboard.html'} (also .md and .csv)")
    return flat


def _is_whole(run: StoredRun) -> bool:
    try:
        if run.has_members:
            run.final(), run.scorer()
        else:
            run.oof(), run.settings
    except UserError as error:
        logger.warning("Skipped %s: %s", run.folder.name, error)
        return False
    return True


def _comparable(runs: list[StoredRun]) -> list[list[StoredRun]]:
    """Groups, of which the first holds the latest run."""
    groups: list[list[StoredRun]] = []
    for run in reversed(runs):
        for group in groups:
            if not any(_obstacles(run, other) for other in group):
                group.append(run)
                break
        else:
            groups.append([run])
    return groups


def _obstacles(first: StoredRun, second: StoredRun) -> list[str]:
    a, b = (run.config["competition"] for run in (first, second))
    # A user's metric may have been rewritten under the same name.
    rewritten = "metric_probe" in changed_keys(first.manifest, second.manifest)
    reasons = incomparable(first.manifest, second.manifest)
    reasons += [key for key in _QUESTION if a.get(key) != b.get(key)]
    if not reasons and len(first.metrics["fold_scores"]) != len(second.metrics["fold_scores"]):
        reasons = ["scored folds"]
    return reasons or ["metric"] * rewritten


def _describe(run: StoredRun) -> str:
    synthetic = ", SYNTHETIC data" if run.manifest.get("data") == "synthetic" else ""
    return f"{run.metrics['metric']} on {run.n_folds} fold{'s' * (run.n_folds > 1)}{synthetic}"


def _ranking(runs: list[StoredRun], settings: Settings) -> pd.DataFrame:
    labelled = next((run for run in runs if run.has_members), None)
    metric = _metric(runs[0].metrics["metric"], settings, labelled)
    maximize = len(runs) > 1 and stored_direction(runs, metric, settings.competition)
    best, *_ = ranked = sorted(runs[::-1], key=lambda r: r.metrics["cv_score"], reverse=maximize)
    rows = []
    for place, run in enumerate(ranked, 1):
        metrics, is_best = run.metrics, run is best
        difference = Difference(*[np.nan] * 3)
        if not is_best:
            difference = _difference(run, best, labelled, metric)
        changes = list(_config_changes(_config(best), _config(run)))
        if changed_keys(*(each.manifest.get("code_hashes", {}) for each in (best, run))):
            changes.append("other code")
        rows.append(
            {
                "place": place,
                "run": _name(run, settings),
                "cv_score": metrics["cv_score"],
                "spread": float(np.std(metrics["fold_scores"])),
                "seconds": metrics.get("seconds", np.nan),
                "difference": difference.mean,
                "low": difference.low,
                "high": difference.high,
                "verdict": "best" if is_best else _VERDICTS[difference.verdict(maximize)],
                "changes": ", ".join(changes),
                "folder": str(run.folder),
            }
        )
    return pd.DataFrame(rows)


def _metric(name: str, settings: Settings, labelled: StoredRun | None) -> Metric | None:
    """A user's function is run only if this command's own config names it, and is used only if it
    still gives the stored scores."""
    try:
        metric = find_metric(name) if name == settings.competition.metric else get_metric(name)
        if labelled is None or metric.is_built_in:
            return metric
        scores = labelled.scorer(metric).fold_scores(labelled.final().valid)
        return metric if np.allclose(scores, labelled.metrics["fold_scores"]) else None
    except (UserError, ValueError):
        return None


def _difference(
    run: StoredRun, best: StoredRun, labelled: StoredRun | None, metric: Metric | None
) -> Difference:
    own, leading = run.metrics["fold_scores"], best.metrics["fold_scores"]
    if labelled and metric:
        scorer = labelled.scorer(metric)
        a, b = (_valid(each, scorer, labelled.manifest["outputs"]) for each in (run, best))
        if len(scorer.parts()) == len(own):
            return paired_difference(scorer, a, b)
    return fold_difference(np.subtract(own, leading), best.config["cv"].get("repeats", 1))


def _valid(run: StoredRun, scorer: Scorer, outputs: list[str]) -> list[np.ndarray]:
    if run.has_members:
        return run.final().valid
    oof = run.oof().drop(columns="fold")  # Format 1 had neither repeats nor forecasts.
    values = oof.iloc[:, 0] if oof.shape[1] == 1 else oof.reindex(columns=outputs).fillna(0)
    return [values.to_numpy()[fold.valid] for fold in scorer.plan.folds]


def _name(run: StoredRun, settings: Settings) -> str:
    for base in (competition_folder(settings), Path.cwd()):
        if run.folder.is_relative_to(base):
            return str(run.folder.relative_to(base))
    return str(run.folder)


def _config(run: StoredRun) -> dict[str, object]:
    """With today's defaults for the keys that format 1 did not have."""
    return essential(run.config if run.has_members else asdict(run.settings))


def _config_changes(
    best: Mapping[str, object], other: Mapping[str, object], prefix: str = ""
) -> Iterator[str]:
    for key in {**best, **other}:
        old, new = best.get(key), other.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _config_changes(old, new, f"{prefix}{key}.")
        elif old != new and new is None:
            yield f"no {prefix}{key}"
        elif old != new:
            is_nested = isinstance(new, dict) or (isinstance(new, list) and "{" in str(new))
            how = "with" if old is None else "another"
            yield f"{how} {prefix}{key}" if is_nested else f"{prefix}{key}={new}"
