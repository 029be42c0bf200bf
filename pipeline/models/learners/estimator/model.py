"""A fitted estimator, as the pipeline predicts with it and stores it."""

import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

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
                values = np.asarray(self.model.predict(self.preprocessor(table)), np.float64)
                origin, unit = self.scale
                return bound(origin + unit * values.reshape(len(table)), self.bounds)
            shares = np.zeros((len(table), self.classes))
            is_unseen = np.isin(np.arange(self.classes), self.unseen)
            seen = np.flatnonzero(~is_unseen)
            if len(seen) == 1:
                shares[:, seen] = 1
            else:
                order = np.asarray(getattr(self.model, "classes_", range(len(seen))), np.intp)
                shares[:, seen[order]] = self.model.predict_proba(self.preprocessor(table))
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


@contextmanager
def refusals() -> Iterator[None]:
    """Each library has errors of its own."""
    try:
        yield
    except Exception as error:
        raise UserError(f"{type(error).__name__}: {error}") from error
