"""A multilayer perceptron as a learner."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from pipeline.errors import check_choice
from pipeline.featurize.dataset import Dataset
from pipeline.models.archive import pack, unpack
from pipeline.models.learner import ModelSpec
from pipeline.models.learners.network.perceptron import (
    Layer,
    NetworkParams,
    forward,
    softmax,
    train,
)
from pipeline.models.per_split import PerSplitLearner, TrainingRows
from pipeline.models.preprocessing import Preprocessor, bound, find_bounds
from pipeline.models.results import FittedModel


@dataclass(frozen=True, eq=False)
class NetworkModel(FittedModel):
    preprocessor: Preprocessor
    layers: list[Layer]
    scale: list[float] | None  # The mean and spread of a target of numbers.
    bounds: list[float] | None

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        outputs = forward(self.layers, self.preprocessor(table, np.float32)).astype(np.float64)
        if self.scale is None:
            return bound(softmax(outputs), self.bounds)
        return bound(self.scale[0] + self.scale[1] * outputs[:, 0], self.bounds)

    def encode(self) -> bytes:
        arrays = {
            f"{part}{place}": array
            for place, layer in enumerate(self.layers)
            for part, array in layer._asdict().items()
        }
        document = {
            "design": self.preprocessor.describe(),
            "scale": self.scale,
            "bounds": self.bounds,
        }
        return pack(document, arrays)


class Network(PerSplitLearner):
    inputs = ("softened", "scaled")
    is_bounded = True

    def fit(self, spec: ModelSpec, rows: TrainingRows) -> NetworkModel:
        preprocessor, target = Preprocessor.fit(rows.table, spec.inputs), rows.target
        if target.classes is None:
            scale = [float(target.values.mean()), float(target.values.std()) or 1.0]
            labels = ((target.values - scale[0]) / scale[1]).astype(np.float32)[:, None]
        else:
            scale, labels = None, np.eye(len(target.classes), dtype=np.float32)[target.values]
        params, inputs = NetworkParams(**spec.params), preprocessor(rows.table, np.float32)
        layers = train(params, inputs, labels, target.weight, rows.seed, rows.halt)
        bounds = find_bounds(target) if spec.bounded else None
        return NetworkModel(preprocessor, layers, scale, bounds)

    def decode(self, content: bytes) -> NetworkModel:
        document, arrays = unpack(content)
        count, preprocessor = len(arrays) // 2, Preprocessor.read(document["design"])
        layers = [Layer(arrays[f"weights{n}"], arrays[f"bias{n}"]) for n in range(count)]
        return NetworkModel(preprocessor, layers, document["scale"], document["bounds"])

    def check(self, spec: ModelSpec, data: Dataset) -> None:
        for name in spec.params:
            check_choice("a parameter", name, [each.name for each in fields(NetworkParams)])
        NetworkParams(**spec.params)
