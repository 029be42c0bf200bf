"""Whether a stored run's models, and the features that they are given, are still what they were."""

from collections.abc import Mapping

import numpy as np

from pipeline.errors import UserError
from pipeline.evaluation.predictions import Predictions
from pipeline.featurize.dataset import Dataset
from pipeline.models.stored import Fitted
from pipeline.store import StoredRun
from pipeline.store.manifest import changed_keys


def check_unchanged(stored: StoredRun, data: Dataset, models: Mapping[str, Fitted]) -> None:
    """Features that differ in their last digits, as on another machine, still pass."""
    hashes = {name: block.digest for name, block in data.features.blocks.items()}
    groups, members = changed_keys(stored.manifest["feature_hashes"], hashes), stored.members()
    has_users_code = any("." in name for name in stored.manifest["code_hashes"])
    for name, model in models.items():
        if groups and not _reproduces(model, data, members[name]):
            raise UserError(
                f"The features of {', '.join(groups)} are no longer those that the models learnt "
                "from. command=replay says what changed."
            )
        # A pickle holds an estimator's state, but its code is whatever the files now say.
        may_be_edited = not groups and has_users_code and model.learner.takes_estimator
        if may_be_edited and _reproduces(model, data, members[name]) is False:
            raise UserError(
                f"Model {name} no longer predicts as it did: its code, or something that this "
                "reads, has changed since the run."
            )


def _reproduces(model: Fitted, data: Dataset, stored: Predictions) -> bool | None:
    """On test, or else on the first fold. None where no stored prediction can be made again."""
    if len(stored.test):
        return bool(np.allclose(model.predict(data), stored.test))
    if 0 not in model.seeds[0]:
        return None
    return bool(np.allclose(model.predict_valid(data, 0), stored.valid[0], 1e-4, 1e-6))
