"""A fitted estimator, as the pipeline predicts with it and stores it."""

import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.errors import UserError
from pipeline.evaluation.predictions import with_unseen
from pipeline.models.archive import as_array, pack
from pipeline.models.preprocessing import Preprocessor, bound
from pipeline.models.results import FittedModel


@dataclass(frozen=True, eq=False)
class EstimatorModel(FittedModel):
    name: str
    model: Any
    preprocessor: Preprocessor
    classes: int  # 0 for numbers
    bounds: list[float] | None
    unseen: list[int]  # Classes that its training rows lacked. It numbers the others without them.
    rows: int  # that it was trained on
    scale: tuple[float, float]  # The origin and the unit of the numbers that it learnt.

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        with refusals():
            if not self.classes:
                return self.restored(self.model.predict(self.preprocessor(table)), len(table))
            shares = np.ones((len(table), seen := self.classes - len(self.unseen)))
            if seen > 1:
                order = np.asarray(getattr(self.model, "classes_", range(seen)), np.intp)
                shares[:, order] = self.model.predict_proba(self.preprocessor(table))
            return self.restored(shares, len(table))

    def restored(self, outputs: np.ndarray, rows: int) -> np.ndarray:
        """From the estimator's numbers, or its probabilities: of two classes, one will do."""
        values = np.asarray(outputs, np.float64)
        if not self.classes:
            origin, unit = self.scale
            return bound(origin + unit * values.reshape(rows), self.bounds)
        values, shares = values.reshape(rows, -1), np.zeros((rows, self.classes))
        if values.shape[1] < self.classes - len(self.unseen):
            values = np.hstack([1 - values, values])
        is_unseen = np.zeros(self.classes, bool)
        is_unseen[self.unseen] = True
        shares[:, ~is_unseen] = values
        return bound(with_unseen(shares, is_unseen, self.rows), self.bounds)

    def importance(self) -> dict[str, float]:
        values = getattr(self.model, "feature_importances_", None)
        if values is None and self.preprocessor.inputs in ("scaled", "softened"):
            values = getattr(self.model, "coef_", None)
        origins, totals = self.preprocessor.origins, Counter[str]()
        if values is not None and np.shape(values)[-1:] == (len(origins),):
            sizes = np.abs(np.atleast_2d(values)).sum(axis=0).tolist()
            for name, size in zip(origins, sizes, strict=True):
                totals[name] += size
        return dict(totals)

    def encode(self) -> bytes:
        document = {
            "estimator": self.name,
            "module": type(self.model).__module__,
            "design": self.preprocessor.describe(),
            "classes": self.classes,
            "bounds": self.bounds,
            "unseen": self.unseen,
            "rows": self.rows,
            "scale": self.scale,
        }
        with refusals():
            return pack(document, {"pickle": as_array(pickle.dumps(self.model, protocol=5))})


class Unfitted(NamedTuple):
    """A model, and the arguments of its estimator's `fit`. With only one class, it has none."""

    model: EstimatorModel
    inputs: np.ndarray | pd.DataFrame
    labels: np.ndarray
    extras: dict[str, object]


@contextmanager
def refusals() -> Iterator[None]:
    """Each library has errors of its own."""
    try:
        yield
    except Exception as error:
        raise UserError(f"{type(error).__name__}: {error}") from error
