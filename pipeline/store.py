"""The run folder. It appears whole or not at all, and is never overwritten."""

import json
import os
import secrets
import shutil
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml

from pipeline.errors import UserError
from pipeline.settings import Settings


@dataclass(frozen=True, repr=False)
class RunResult:
    """A run's folder and what it holds."""

    output_dir: Path
    submission: pd.DataFrame
    oof: pd.DataFrame
    metrics: dict[str, Any]
    manifest: dict[str, Any]
    settings: Settings

    def __repr__(self) -> str:
        return f"RunResult(output_dir={str(self.output_dir)!r}, metrics={self.metrics})"


def choose_output_dir(settings: Settings) -> Path:
    """Where the run will go. Called first, so that no training is wasted on a bad place."""
    if settings.output_dir is None:
        label = "-synthetic" if settings.is_synthetic else ""
        name = f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}{label}"
        folder = Path("runs", settings.competition.name, name).resolve()
    else:
        folder = Path(settings.output_dir).expanduser().resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"output_dir: {folder} is in use, and is never overwritten. Name another.")
    if folder == Path.cwd() or os.path.ismount(folder):  # neither can be replaced by a rename
        raise UserError(f"output_dir: name a folder inside {folder}, such as {folder / 'run'}.")
    parent = next(parent for parent in folder.parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise UserError(f"output_dir: cannot make a folder in {parent}.")
    return folder


def save_run(run: RunResult) -> None:
    folder = run.output_dir
    draft = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.partial")
    draft.mkdir(parents=True)
    try:
        _write_files(run, draft)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    try:
        # Both calls refuse a folder that another run has filled in the meantime.
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
    except OSError as error:
        raise UserError(
            f"Cannot use {folder} ({error.strerror}). The run is in {draft}."
        ) from error


def _write_files(run: RunResult, folder: Path) -> None:
    _write_csv(run.submission, folder / "submission.csv")
    run.oof.to_parquet(folder / "oof.parquet", index=False)
    texts = {
        "metrics.json": json.dumps(run.metrics, indent=2) + "\n",
        "manifest.json": json.dumps(run.manifest, indent=2) + "\n",
        "config.yaml": yaml.safe_dump(asdict(run.settings), sort_keys=False, allow_unicode=True),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    # Arrow writes floats many times faster than pandas, but quotes either all text or none.
    texts = [table.columns, *(column for _, column in table.select_dtypes("str").items())]
    quoting = "needed" if any(text.str.contains('[,"\r\n]').any() for text in texts) else "none"
    options = pyarrow.csv.WriteOptions(quoting_style=quoting, quoting_header=quoting)
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path, options)
