"""Opens stored runs, of any format so far. Nothing here loads a pickle or runs a user's code."""

import json
import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from pathlib import Path
from statistics import fmean

import pandas as pd
import yaml

from boosting.metrics import Metric, get_metric
from pipeline.cache.stage_cache import Cache
from pipeline.config import read_settings
from pipeline.errors import UserError
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import Scorer
from pipeline.run_metrics import RunMetrics
from pipeline.settings import Settings
from pipeline.store.arrays import read_predictions, read_scorer
from pipeline.store.folders import find_folders
from pipeline.store.manifest import FORMAT_VERSION, Manifest
from pipeline.store.migration import StoredConfig, as_trained

logger = logging.getLogger(__name__)

# Format 1 took the mean as it was.
_PLAIN_BLEND = {"fallback": False, "calibrate": "none", "clip": "none", "threshold": "none"}
_MANIFEST = {"created": str, "competition": str, "data_hashes": dict, "folds_hash": str}
_METRICS = {"metric": str, "cv_score": float, "fold_scores": list, "models": dict}


@dataclass(frozen=True, eq=False)
class StoredRun:
    """A run folder, whose larger files are read on request.

    Attributes:
        folder: Where it is.
        manifest: The content of manifest.json: versions, and hashes of data, config and code.
        metrics: The content of metrics.json, such as `metrics["cv_score"]`.
        config: The content of config.yaml, as it was written. `settings` is its typed form.
    """

    folder: Path
    manifest: Manifest
    metrics: RunMetrics
    config: StoredConfig

    @property
    def has_members(self) -> bool:
        """Format 1 kept only the final prediction, and neither labels nor models."""
        return self.manifest["format_version"] > 1

    @property
    def n_folds(self) -> int:
        """With the repeats."""
        return self.metrics.get("n_folds", len(self.metrics["fold_scores"]))

    @cached_property
    def settings(self) -> Settings:
        """The run's config, with the keys that keep its meaning in this release."""
        return read_settings(as_trained(self.config, None))

    def settings_for(self, command: Settings) -> Settings:
        """The run's own, on this command's threads and with its cache and run folders.

        :meta private:
        """
        classes = self.scorer().target.classes if self.has_members else None
        trained = read_settings(as_trained(self.config, None if classes is None else list(classes)))
        if "maximize" not in self.config["competition"]:  # 0.2.0 never asked, and a trial may.
            trained.competition.maximize = command.competition.maximize
        return replace(
            trained,
            n_jobs=command.n_jobs,
            executor=command.executor,
            runs_dir=str(Path(command.runs_dir).expanduser().resolve()),
            cache_dir=str(Cache.of(command).folder),  # never the run's: the cache holds pickles
            cache_gb=command.cache_gb,
            memory_gb=command.memory_gb or self.settings.memory_gb,
        )

    @property
    def working_dir(self) -> Path:
        """That of the run, in which its relative paths hold. It moves along with a run in it."""
        inner = Path(self.manifest.get("folder_in_working_dir") or "").parts
        if inner and self.folder.parts[-len(inner) :] == inner:
            return self.folder.parents[len(inner) - 1]
        recorded = Path(self.manifest.get("working_dir", "."))
        return recorded if recorded.is_dir() else Path(".")

    def members(self) -> dict[str, Predictions]:
        """The predictions of each model that this run trained, for each fold and for test."""
        if not self.has_members:
            logger.warning(
                "%s is of format 1, which lacks its models' predictions. "
                "command=replay with an output_dir makes a copy that has them.",
                self.folder,
            )
            return {}
        return self._predictions(borrowed=False)

    def borrowed(self) -> dict[str, Predictions]:
        """The predictions of the other runs' models that joined its blend."""
        return self._predictions(borrowed=True) if self.has_members else {}

    def final(self) -> Predictions:
        """The blend's predictions, for each fold and for test."""
        with _reading(self.folder):
            return read_predictions(self.folder / "predictions" / "final.npz")

    def scorer(self, metric: Metric | None = None) -> Scorer:
        """The validation rows with their labels, to score predictions on.

        Args:
            metric: What to score by; by default RMSE.
        """
        with _reading(self.folder):
            return read_scorer(self.folder / "folds.npz", metric or get_metric("rmse"))

    def oof(self) -> pd.DataFrame:
        """The out-of-fold prediction for each training row, and its `fold`."""
        with _reading(self.folder):
            return pd.read_parquet(self.folder / "oof.parquet")

    def test(self) -> pd.DataFrame:
        """The test table, as it was read."""
        with _reading(self.folder):
            return pd.read_feather(self.folder / "test.feather")

    def submission(self) -> pd.DataFrame | None:
        """Every cell as the text in the file. None where the run had no test set."""
        if self.has_members and not self.manifest["test_rows"]:
            return None
        with _reading(self.folder):
            return pd.read_csv(self.folder / "submission.csv", dtype="str", keep_default_na=False)

    def _predictions(self, borrowed: bool) -> dict[str, Predictions]:
        with _reading(self.folder):
            return {
                name: read_predictions(self.folder / "predictions" / f"{number}.npz")
                for number, (name, details) in enumerate(self.metrics["model_details"].items())
                if details["borrowed"] == borrowed
            }


def open_run(folder: str | Path) -> StoredRun:
    """Open a run of this release or an earlier one. No pickle is loaded, and no code is run.

    Args:
        folder: The run folder, which holds manifest.json.

    Returns:
        The run, with its scores, config and predictions.

    Raises:
        UserError: If the folder holds no run, a damaged one, or one of a later format.
    """
    folder = Path(folder).expanduser().resolve()
    if not (folder / "manifest.json").is_file():
        raise UserError(f"{folder} is not a run folder: it has no manifest.json.")
    with _reading(folder):
        manifest = json.loads((folder / "manifest.json").read_bytes())
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            raise UserError(
                f"{folder} is of format {version}, and this Foldwise reads up to format "
                f"{FORMAT_VERSION}. Upgrade Foldwise to open it."
            )
        metrics = json.loads((folder / "metrics.json").read_bytes())
        for values, kinds in ((manifest, _MANIFEST), (metrics, _METRICS)):
            for key, kind in kinds.items():
                if not isinstance(values[key], kind):
                    raise ValueError(f"{key} is {values[key]!r}")
        if not isfinite(fmean(metrics["fold_scores"]) + metrics["cv_score"]):
            raise ValueError("a score is not finite")
        config = yaml.safe_load((folder / "config.yaml").read_bytes())
        if config["competition"]["name"] != manifest["competition"]:
            raise ValueError("config.yaml is that of another competition")
        if version == 1:
            config["blend"] |= _PLAIN_BLEND
    return StoredRun(folder, manifest, metrics, config)


def named_run(settings: Settings) -> StoredRun:
    """The one under `run`."""
    if settings.run is None:
        raise UserError(f"command={settings.command} needs run=FOLDER, a stored run.")
    return open_run(settings.run)


def find_runs(settings: Settings) -> list[StoredRun]:
    """The competition's runs, oldest first. Each folder that holds none is named in a notice."""
    runs = []
    for folder in find_folders(settings):
        try:
            run = open_run(folder)
            if (name := run.manifest["competition"]) != settings.competition.name:
                raise UserError(f"{folder} is a run of {name}.")
            runs.append(run)
        except UserError as error:
            logger.warning("Skipped: %s", error)
    return sorted(runs, key=lambda run: run.manifest["created"])


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"{folder} is damaged: {error} is missing.") from error
    except (OSError, EOFError, ValueError, TypeError, yaml.YAMLError, zipfile.BadZipFile) as error:
        raise UserError(f"{folder} is damaged: {' '.join(str(error).split())}") from error
