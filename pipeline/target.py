"""The target as numbers that a model can learn."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.errors import UserError, listing


@dataclass(frozen=True)
class Target:
    """For classification, `values` are positions in the sorted `classes`."""

    values: np.ndarray
    classes: pd.Index | None = None

    def encode(self, labels: pd.Series) -> np.ndarray:
        """Other rows' labels, coded in the same way."""
        if self.classes is None:
            return labels.to_numpy(np.float64)
        codes = self.classes.get_indexer(labels)
        if (codes < 0).any():
            raise UserError(f"Train lacks the classes {listing(labels[codes < 0].unique())}.")
        return codes


def make_target(labels: pd.Series, task: str) -> Target:
    what = f"The target {labels.name!r}"
    if (missing := labels.isna()).any():
        raise UserError(
            f"{what} is missing in {missing.sum()} of train's rows, "
            f"first in data row {missing.argmax() + 1}."
        )
    if task == "regression":
        if not pd.api.types.is_numeric_dtype(labels) or not np.isfinite(labels).all():
            raise UserError(f"{what} must hold finite numbers for competition.task=regression.")
        return Target(labels.to_numpy(np.float64))
    codes, classes = pd.factorize(labels, sort=True)
    if len(classes) < 2 or (task == "binary") != (len(classes) == 2):
        raise UserError(
            f"{what} has {len(classes)} classes ({listing(classes)}), "
            f"which does not suit competition.task={task}."
        )
    return Target(codes, classes)
