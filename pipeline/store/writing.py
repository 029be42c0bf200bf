"""Writes a run's folder."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml

from pipeline.settings import Settings
from pipeline.store.arrays import write_predictions, write_scorer
from pipeline.store.folders import register, whole_folder

if TYPE_CHECKING:
    from pipeline.outcome import Outcome


@dataclass(frozen=True, repr=False)
class RunResult:
    """A run's folder and what it holds."""

    output_dir: Path
    submission: pd.DataFrame | None  # None where there is no test set
    oof: pd.DataFrame
    metrics: dict[str, Any]
    manifest: dict[str, Any]
    settings: Settings

    def __repr__(self) -> str:
        return f"RunResult(output_dir={str(self.output_dir)!r}, metrics={self.metrics})"


def save_run(run: RunResult, outcome: "Outcome", report: str) -> None:
    with whole_folder(run.output_dir) as folder:
        if run.submission is not None:
            write_submission(run.submission, folder)
            outcome.raw_test.to_feather(folder / "test.feather")
        run.oof.to_parquet(folder / "oof.parquet", index=False)
        write_json(run.metrics, folder / "metrics.json")
        write_json(run.manifest, folder / "manifest.json")
        config = yaml.safe_dump(asdict(run.settings), sort_keys=False, allow_unicode=True)
        (folder / "config.yaml").write_text(config, encoding="utf-8")
        if commented := run.settings.commented_yaml:
            (folder / "competition.yaml").write_text(commented, encoding="utf-8")
        (folder / "report.html").write_text(report, encoding="utf-8")
        write_scorer(folder / "folds.npz", outcome.experiment.scorer)
        write_predictions(folder / "predictions" / "final.npz", outcome.blended.predictions)
        # Numbers, because a model's name may hold anything.
        for number, predictions in enumerate(outcome.predictions.values()):
            write_predictions(folder / "predictions" / f"{number}.npz", predictions)
        for number, member in enumerate(outcome.members.values()):
            if member.fitted is not None:
                member.fitted.save(folder / "models" / str(number))
        register(run.settings, run.output_dir)  # first, so that no finished run is ever unknown


def write_json(values: Mapping[str, Any], path: Path) -> None:
    path.write_text(json.dumps(values, indent=2) + "\n", encoding="utf-8")


def write_submission(table: pd.DataFrame, folder: Path) -> None:
    # Arrow writes floats many times faster than pandas, but quotes either all text or none.
    texts = [table.columns, *(column for _, column in table.select_dtypes("str").items())]
    quoting = "needed" if any(text.str.contains('[,"\r\n]').any() for text in texts) else "none"
    options = pyarrow.csv.WriteOptions(quoting_style=quoting, quoting_header=quoting)
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    pyarrow.csv.write_csv(arrow, folder / "submission.csv", options)
