"""The one shape in which every model, and every blend, predicts."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Predictions:
    """On the target's own scale. Each array is (rows,), or (rows, classes) for more than two."""

    valid: list[np.ndarray]  # for the validation rows of each split in `Plan.validated`
    test: np.ndarray  # in test's order
