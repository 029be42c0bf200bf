"""Whether a finished run stands for the one that is asked for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pipeline.cache.fingerprints import digest
from pipeline.store.reading import StoredRun

if TYPE_CHECKING:
    from pipeline.outcome import Outcome

_SCORES = ("cv_score", "fold_scores", "test_score", "maximize")


def with_same_outcome(runs: Iterable[StoredRun], outcome: "Outcome") -> StoredRun | None:
    """For a config whose code may read anything, so that only its results can tell."""
    for run in runs:
        if (
            run.manifest["feature_hashes"] == outcome.feature_hashes
            and all(run.metrics.get(key) == outcome.metrics.get(key) for key in _SCORES)
            and digest(run.members(), run.final().test)
            == digest(outcome.predictions, outcome.blended.predictions.test)
        ):
            return run
    return None
