"""The one shape in which every model, and every blend, predicts."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Predictions:
    """Each array is (rows,), or (rows, classes) for more than two classes."""

    oof: np.ndarray  # in train's order; NaN where no fold validates the row
    test: np.ndarray  # in test's order
