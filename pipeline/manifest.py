"""What a run was made from."""

import hashlib
import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

from pipeline.folds import Fold
from pipeline.settings import Settings
from pipeline.tables import Tables

FORMAT_VERSION = 1  # of the run folder; raise it when a file's meaning changes

_PACKAGES = ["foldwise", "hydra-core", "numba", "numpy", "pandas", "pyarrow", "scikit-learn"]


def make_manifest(settings: Settings, tables: Tables, folds: list[Fold]) -> dict[str, Any]:
    inputs = {"train": tables.train, "test": tables.test, "sample": tables.sample}
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "competition": settings.competition.name,
        "data": settings.data,
        "data_hashes": {
            name: _hash_table(table) for name, table in inputs.items() if table is not None
        },
        "folds_hash": _hash_folds(folds),
        "versions": {"python": platform.python_version()} | {p: _version(p) for p in _PACKAGES},
        "commit": _commit(),
    }


def _hash_table(table: pd.DataFrame) -> str:
    """Of the content, so that compressing or moving a file does not change it."""
    digest = hashlib.sha256(repr(list(table.columns)).encode())
    digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def _hash_folds(folds: list[Fold]) -> str:
    digest = hashlib.sha256()
    for fold in folds:
        for rows in fold:
            digest.update(np.r_[len(rows), rows].astype("<i8").tobytes())
    return digest.hexdigest()


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # run.py in a checkout that was never installed
        return None


def _commit() -> str | None:
    """The working directory's commit, with `-dirty` after it if tracked files have changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
