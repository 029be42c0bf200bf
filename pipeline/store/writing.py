"""Writes a run's folder."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml

from pipeline.run_metrics import RunMetrics
from pipeline.settings import Settings
from pipeline.store.arrays import write_predictions, write_scorer
from pipeline.store.folders import register, whole_folder
from pipeline.store.manifest import Manifest

if TYPE_CHECKING:  # Opening a run needs no learners.
    from pipeline.outcome import Outcome


@dataclass(frozen=True, repr=False)
class RunResult:
    """A run's folder and what it holds.

    Attributes:
        output_dir: The run folder.
        submission: The predictions for test, in the sample submission's form. None without a test.
        oof: The out-of-fold prediction for each training row, and its `fold`.
        metrics: The content of metrics.json, such as `metrics["cv_score"]`.
        manifest: The content of manifest.json: versions, and hashes of data, config and code.
        settings: The config, with all that was worked out or measured filled in.
    """

    output_dir: Path
    submission: pd.DataFrame | None
    oof: pd.DataFrame
    metrics: RunMetrics
    manifest: Manifest
    settings: Settings

    def __repr__(self) -> str:
        return f"RunResult(output_dir={str(self.output_dir)!r}, metrics={self.metrics})"


def save_run(run: RunResult, outcome: "Outcome", report: str) -> None:
    models = {
        Path("models", str(n)): each.fitted for n, each in enumerate(outcome.members.values())
    }
    with whole_folder(run.output_dir) as folder:
        write_results(run, report, folder)
        if run.submission is not None:
            outcome.raw_test.to_feather(folder / "test.feather", compression="zstd")
        write_json(run.manifest, folder / "manifest.json")
        if winners := outcome.experiment.featurizer.winners:
            write_json(winners, folder / "discovered.json")
        config = yaml.safe_dump(asdict(run.settings), sort_keys=False, allow_unicode=True)
        (folder / "config.yaml").write_text(config, encoding="utf-8")
        write_scorer(folder / "folds.npz", outcome.experiment.scorer)
        write_predictions(folder / "predictions" / "final.npz", outcome.blended.predictions)
        # Numbers, because a model's name may hold anything.
        for number, predictions in enumerate(outcome.predictions.values()):
            write_predictions(folder / "predictions" / f"{number}.npz", predictions)
        for place, model in models.items():
            model.save(folder / place)
        register(run.settings, run.output_dir)  # first, so that no finished run is ever unknown
    for place, model in models.items():
        for file, content in model.files_in(run.output_dir / place).items():
            outcome.experiment.cache.hand_over(file, content)


def write_results(run: RunResult, report: str, folder: Path) -> None:
    """The files for people, which a run of several targets has too."""
    if run.submission is not None:
        write_submission(run.submission, folder)
    run.oof.to_parquet(folder / "oof.parquet", index=False)
    write_json(run.metrics, folder / "metrics.json")
    (folder / "report.html").write_text(report, encoding="utf-8")
    if commented := run.settings.commented_yaml:
        (folder / "competition.yaml").write_text(commented, encoding="utf-8")


def write_json(values: Mapping[str, object], path: Path) -> None:
    path.write_text(json.dumps(values, indent=2) + "\n", encoding="utf-8")


def write_submission(table: pd.DataFrame, folder: Path) -> None:
    # Arrow writes floats many times faster than pandas, but quotes either all text or none.
    texts = [table.columns, *(column for _, column in table.select_dtypes("str").items())]
    quoting = "needed" if any(text.str.contains('[,"\r\n]').any() for text in texts) else "none"
    options = pyarrow.csv.WriteOptions(quoting_style=quoting, quoting_header=quoting)
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    pyarrow.csv.write_csv(arrow, folder / "submission.csv", options)
