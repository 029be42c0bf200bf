"""A competition with several targets: an ordinary run for each, in numbered subfolders."""

import filecmp
import json
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pandas as pd

from pipeline.commands import predict, replay, run
from pipeline.errors import check_choice
from pipeline.report.tables import Section, page
from pipeline.report.terminal import show, show_table
from pipeline.run_metrics import RunMetrics
from pipeline.settings import Settings
from pipeline.store import RunResult, choose_output_dir
from pipeline.store.folders import in_use
from pipeline.store.writing import write_json, write_results

LISTING = "targets.json"  # marks the folder of a run with several targets


def is_named_by(settings: Settings) -> bool:
    """Whether the stored run under `run` has several targets."""
    return settings.run is not None and Path(settings.run, LISTING).expanduser().exists()


def run_each(settings: Settings) -> RunResult:
    competition = settings.competition
    check_choice("competition.target (one of the targets)", competition.target, competition.targets)
    given = Path(settings.output_dir or "").expanduser().resolve()
    is_resumed = settings.output_dir is not None and (given / "0" / "manifest.json").exists()
    folder = given if is_resumed else choose_output_dir(settings)
    runs: dict[str, RunResult] = {}
    for number, target in enumerate(competition.targets):
        own, place = replace(competition, target=target), str(folder / str(number))
        runs[target] = run.main(replace(settings, competition=own, output_dir=place))
        # Scores are averaged over the targets, so the first settles the direction for all.
        competition = replace(competition, maximize=runs[target].metrics["maximize"])
    first = runs[competition.targets[0]]
    scores = {target: each.metrics["cv_score"] for target, each in runs.items()}
    by_fold = zip(*(each.metrics["fold_scores"] for each in runs.values()), strict=True)
    if any(each.metrics["scored_folds"] != first.metrics["scored_folds"] for each in runs.values()):
        by_fold = zip(*([score] for score in scores.values()), strict=True)
    metrics: RunMetrics = {
        "competition": competition.name,
        "data": settings.data,
        "metric": competition.metric,
        "maximize": first.metrics["maximize"],
        "cv_score": fmean(scores.values()),
        "fold_scores": list(map(fmean, by_fold)),
        "models": {
            f"{target}/{name}": score
            for target, each in runs.items()
            for name, score in each.metrics["models"].items()
        },
        "targets": scores,
    }
    parts = [each.submission for each in runs.values() if each.submission is not None]
    submission = _joined(parts, first.manifest["sample_columns"]) if parts else None
    oof = _joined([each.oof for each in runs.values()])
    result = RunResult(folder, submission, oof, metrics, first.manifest, settings)
    table = pd.DataFrame({"target": [*scores], "folder": range(len(scores)), "CV": scores.values()})
    title = f"{competition.name}: mean CV {competition.metric} {metrics['cv_score']:.5f}"
    if not (folder / LISTING).exists():
        _save(result, page(title, [Section("Each folder holds a target's own report", table)]))
    elif json.loads((folder / "metrics.json").read_bytes())["models"] != metrics["models"]:
        raise in_use(folder)
    show_table(title, table)
    if submission is not None:
        show(f"Submission of all targets: {folder / 'submission.csv'}")
    return result


def use_each(settings: Settings) -> list[replay.Replay] | predict.Prediction:
    """Replay, or predict with, the run of each target."""
    folder = Path(str(settings.run)).expanduser()
    listing = json.loads((folder / LISTING).read_bytes())
    each = [replace(settings, run=str(folder / str(n))) for n in range(len(listing["targets"]))]
    if settings.command == "replay":
        return [replay.main(replace(one, output_dir=None)) for one in each]
    competition = replace(settings.competition, name=listing["competition"])
    output_dir = choose_output_dir(replace(settings, competition=competition))
    submission = _joined([predict.submission_of(one) for one in each], listing["columns"])
    return predict.save(submission, output_dir)


def _joined(parts: list[pd.DataFrame], order: list[str] | None = None) -> pd.DataFrame:
    """Frames of the same rows. A column that they share is taken from the first.

    `order` may name an id that was made of the sample's columns, and is not submitted.
    """
    table = pd.concat(parts, axis=1)
    table = table.loc[:, ~table.columns.duplicated()]
    return table[[name for name in order if name in table]] if order else table


def _save(result: RunResult, report: str) -> None:
    """Each file appears whole, and the listing last."""
    competition, submission = result.settings.competition, result.submission
    with tempfile.TemporaryDirectory(dir=result.output_dir, prefix=".") as name:
        draft = Path(name)
        write_results(result, report, draft)
        for path in draft.iterdir():  # One that is the same was left by a run that was killed here.
            there = result.output_dir / path.name
            if there.exists() and not filecmp.cmp(path, there, shallow=False):
                raise in_use(there)
        for path in draft.iterdir():
            path.replace(result.output_dir / path.name)
        columns = [] if submission is None else list(submission.columns)
        listing = {"competition": competition.name, "targets": competition.targets}
        write_json(listing | {"columns": columns}, draft / LISTING)
        (draft / LISTING).replace(result.output_dir / LISTING)
