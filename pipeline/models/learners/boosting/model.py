"""A model of the engine's, as the pipeline predicts with it and stores it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

import boosting
from boosting import storage
from boosting.linear import Linear
from boosting.model.packing import with_rounded_statistics
from pipeline.models.results import FittedModel


@dataclass(frozen=True)
class BoostedModel(FittedModel):
    model: boosting.Model

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        return self.predict_from(table, None, None)

    def predict_from(
        self, table: pd.DataFrame, margin: np.ndarray | None, threads: int | None
    ) -> np.ndarray:
        model = self.model
        if threads is not None:
            model = replace(model, params=replace(model.params, nthread=threads))
        # Not `model.predict`, which under multi:softmax gives classes.
        return model.objective.transform(model.margins(model.schema.encode(table), margin))

    def importance(self) -> dict[str, float]:
        # A linear model's weights depend on each column's unit.
        return {} if isinstance(self.model.body, Linear) else self.model.importance("total_gain")

    def encode(self) -> bytes:
        model = self.model
        if not isinstance(model.body, Linear):  # It saves 30%, and changes no prediction.
            model = replace(model, body=with_rounded_statistics(model.body))
        return storage.dumps(model)

    @classmethod
    def decode(cls, content: bytes) -> Self:
        return cls(storage.loads(content, "its file")[0])
