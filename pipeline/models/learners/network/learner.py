"""A multilayer perceptron as a learner."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pipeline.errors import UserError, check_choice
from pipeline.featurize.dataset import Dataset
from pipeline.models.archive import pack, unpack
from pipeline.models.learner import TrainingRows
from pipeline.models.learners.network.perceptron import (
    Layer,
    NetworkParams,
    forward,
    softmax,
    train,
)
from pipeline.models.preprocessing import Preprocessor, bound, find_bounds
from pipeline.models.specs import ModelSpec


@dataclass(frozen=True, eq=False)
class NetworkModel:
    preprocessor: Preprocessor
    layers: list[Layer]
    scale: list[float] | None  # The mean and spread of a target of numbers.
    bounds: list[float] | None

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        outputs = forward(self.layers, self.preprocessor(table, np.float32)).astype(np.float64)
        if self.scale is None:
            return bound(softmax(outputs), self.bounds)
        return bound(self.scale[0] + self.scale[1] * outputs[:, 0], self.bounds)

    def importance(self) -> dict[str, float]:
        return {}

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


def decode(content: bytes) -> NetworkModel:
    document, arrays = unpack(content)
    layers = [Layer(arrays[f"weights{n}"], arrays[f"bias{n}"]) for n in range(len(arrays) // 2)]
    return NetworkModel(
        Preprocessor.read(document["design"]), layers, document["scale"], document["bounds"]
    )


def check(spec: ModelSpec, data: Dataset) -> None:
    if spec.inputs not in ("scaled", "softened"):
        raise UserError(f"a network takes scaled or softened inputs, not {spec.inputs}.")
    _read_params(spec.params)


def prepare(spec: ModelSpec) -> Callable[[TrainingRows], NetworkModel]:
    return partial(_fit, spec, _read_params(spec.params))


def _read_params(params: dict[str, Any]) -> NetworkParams:
    for name in params:
        check_choice("a parameter", name, [each.name for each in fields(NetworkParams)])
    return NetworkParams(**params)


def _fit(spec: ModelSpec, params: NetworkParams, rows: TrainingRows) -> NetworkModel:
    preprocessor, target = Preprocessor.fit(rows.table, spec.inputs), rows.target
    if target.classes is None:
        scale = [float(target.values.mean()), float(target.values.std()) or 1.0]
        labels = ((target.values - scale[0]) / scale[1]).astype(np.float32)[:, None]
    else:
        scale, labels = None, np.eye(len(target.classes), dtype=np.float32)[target.values]
    inputs = preprocessor(rows.table, np.float32)
    layers = train(params, inputs, labels, target.weight, rows.seed, rows.halt)
    return NetworkModel(preprocessor, layers, scale, find_bounds(target) if spec.bounded else None)
