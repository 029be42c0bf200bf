"""The models of stored runs that share this run's data and folds."""

import logging
import os
from pathlib import Path

from features._core.keys import as_list
from pipeline.blend.options import checked_blend
from pipeline.cache.fingerprints import digest
from pipeline.errors import UserError
from pipeline.evaluation.predictions import Predictions
from pipeline.settings import Settings
from pipeline.settings.validation import ORDERED
from pipeline.store.manifest import Manifest, incomparable
from pipeline.store.reading import StoredRun, find_runs, open_run

logger = logging.getLogger(__name__)


def stored_members(settings: Settings, manifest: Manifest) -> dict[str, Predictions]:
    """Named RUN/MODEL. A model that several runs share joins once."""
    if not checked_blend(settings).runs:  # This comes before training, as refusals should.
        return {}
    runs = _chosen_runs(settings, manifest)
    distinct: dict[str, tuple[str, Predictions]] = {}
    for label, run in zip(_labels([run.folder for run in runs]), runs, strict=True):
        for name, predictions in (run.members() | run.borrowed()).items():
            distinct.setdefault(digest(predictions), (f"{label}/{name}", predictions))
    if not distinct and not settings.blend.train:
        raise UserError("no stored run shares this one's data, folds and target.", key="blend.runs")
    return dict(distinct.values())


def _chosen_runs(settings: Settings, manifest: Manifest) -> list[StoredRun]:
    given, runs = settings.blend.runs, []
    folders = map(str, as_list(given))
    for run in find_runs(settings) if given == "all" else map(open_run, folders):
        if not (obstacle := _obstacle(run, settings, manifest)):
            runs.append(run)
        elif given == "all":
            logger.warning("Left out of the blend: %s", obstacle)
        else:
            raise UserError(obstacle, key="blend.runs")
    return runs


def _obstacle(run: StoredRun, settings: Settings, manifest: Manifest) -> str | None:
    if not run.has_members:
        return f"{run.folder} is of an older format, without its models' predictions."
    reasons = incomparable(run.manifest, manifest)
    for key in ("target", "task"):
        if (theirs := run.config["competition"][key]) != getattr(settings.competition, key):
            reasons.append(f"{key} ({theirs})")
    is_drawn = run.n_folds == 1 and settings.cv.scheme not in ORDERED
    if is_drawn and run.config["seed"] != settings.seed:
        reasons.append("the inner split (seed)")
    return f"{run.folder} differs from this run in {', '.join(reasons)}." if reasons else None


def _labels(folders: list[Path]) -> list[str]:
    """Folders' names, and more of the path where two sweeps both have a job 0, say."""
    if len({folder.name for folder in folders}) == len(set(folders)):
        return [folder.name for folder in folders]
    shared = os.path.commonpath(folders)
    return [folder.relative_to(shared).as_posix() for folder in folders]
