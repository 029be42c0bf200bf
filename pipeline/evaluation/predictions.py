"""The one shape in which every model, and every blend, predicts."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.target import Target


@dataclass(frozen=True, eq=False)
class Predictions:
    """On the target's own scale. Each array is (rows,), or (rows, classes) for more than two."""

    valid: list[np.ndarray]  # for the validation rows of each split in `Plan.validated`
    test: np.ndarray  # in test's order


def class_shares(target: Target) -> np.ndarray:
    """The constant that predicts these rows' classes best, with room for any that they lack."""
    assert target.classes is not None
    totals = np.bincount(target.values, target.weight, len(target.classes))
    return with_unseen(totals / totals.sum(), totals == 0, len(target.values))


def with_unseen(shares: np.ndarray, is_unseen: np.ndarray, rows: int) -> np.ndarray:
    """A class that none of the training `rows` had counts as one more row, not as impossible."""
    unseen = np.count_nonzero(is_unseen)
    return np.asarray((shares * rows + is_unseen) / (rows + unseen)) if unseen else shares
