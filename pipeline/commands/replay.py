"""Reruns a stored run without the cache, and confirms its predictions or says what changed."""

import logging
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.commands.run import finish, start, train
from pipeline.errors import UserError
from pipeline.evaluation.predictions import Predictions
from pipeline.outcome import Outcome
from pipeline.progress import progress_bar
from pipeline.report.terminal import show
from pipeline.run_metrics import RunMetrics
from pipeline.settings import Settings
from pipeline.store import StoredRun, choose_output_dir
from pipeline.store.manifest import changed_keys, changes, incomparable
from pipeline.store.reading import named_run

logger = logging.getLogger(__name__)


class Replay(NamedTuple):
    """A replay whose predictions were identical. Any other raises `UserError`.

    Attributes:
        metrics: The scores of the rerun.
        changes: The inputs that have changed since the run, and made no difference.
        output_dir: The copy of the run, if one was asked for.
    """

    metrics: RunMetrics
    changes: list[str]
    output_dir: Path | None


def main(settings: Settings) -> Replay:
    stored = named_run(settings)
    output_dir = None if settings.output_dir is None else choose_output_dir(settings)
    again = replace(stored.settings_for(settings), command="run", cache_gb=0)
    again.output_dir = settings.output_dir
    if settings.data_dir is not None:
        again.data_dir = str(Path(settings.data_dir).expanduser().resolve())

    with chdir(stored.working_dir), progress_bar() as bar:
        experiment, raw, manifest = start(again, bar)
        changed = changes(stored.manifest, manifest)
        if changed:
            logger.warning("Changed since the run: %s.", ", ".join(changed))
        if (borrowed := stored.borrowed()) and incomparable(stored.manifest, manifest):
            raise UserError("The predictions that the run took from other runs no longer fit.")
        outcome = train(experiment, raw, borrowed, bar)
        if output_dir is not None:
            finish(outcome, manifest, output_dir)

    if difference := next(_differences(stored, outcome), None):
        groups = changed_keys(stored.manifest.get("feature_hashes", {}), outcome.feature_hashes)
        changed += [f"features ({', '.join(groups)})"] if groups else []
        raise UserError(
            f"The replay of {stored.folder} differs, first in {difference}.\n"
            f"Changed: {', '.join(changed) or 'nothing that the manifest records'}.\n"
            f"CV {stored.metrics['metric']} was {stored.metrics['cv_score']}, "
            f"and is {outcome.metrics['cv_score']}."
        )
    show(f"Identical predictions: {stored.folder}")
    return Replay(outcome.metrics, changed, output_dir)


def _differences(stored: StoredRun, outcome: Outcome) -> Iterator[str]:
    """In the order of the stages."""
    if stored.has_members:
        for name, old in stored.members().items():
            yield from _compare(f"model {name}", old, outcome.predictions.get(name))
        yield from _compare("the blend", stored.final(), outcome.blended.predictions)
    else:
        for name, score in stored.metrics["models"].items():
            if score != outcome.metrics["models"].get(name):
                yield f"model {name}"
    if not _same_table(stored.oof(), outcome.oof):
        yield "oof.parquet"
    if not _same_table(stored.submission(), outcome.submission):
        yield "submission.csv"


def _compare(what: str, old: Predictions, new: Predictions | None) -> Iterator[str]:
    before, after = ([*each.valid, each.test] if each else [] for each in (old, new))
    if [each.shape for each in before] != [each.shape for each in after]:
        yield f"{what} (other rows)"
    elif not all(map(np.array_equal, before, after)):
        gap = max(np.abs(a - b).max(initial=0) for a, b in zip(before, after, strict=True))
        yield f"{what} (by up to {gap:.3g})"


def _same_table(old: pd.DataFrame | None, new: pd.DataFrame | None) -> bool:
    if old is None or new is None:
        return old is new
    if list(old.columns) != list(new.columns):
        return False
    # A submission's text holds every digit. Columns copied from the sample are not predictions.
    compared = new.select_dtypes(["number", "str"])
    try:
        return bool(old[compared.columns].astype(compared.dtypes).equals(compared))
    except ValueError:
        return False
