"""An ensemble of multilayer perceptrons as a learner."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from pipeline.errors import check_choice
from pipeline.featurize.dataset import Dataset
from pipeline.models.archive import pack, unpack
from pipeline.models.learner import ModelSpec
from pipeline.models.learners.network.embedding import Embedding
from pipeline.models.learners.network.ensemble import train
from pipeline.models.learners.network.params import NetworkParams
from pipeline.models.learners.network.perceptron import (
    Labelled,
    Layer,
    Perceptron,
    forward,
    softmax,
)
from pipeline.models.learners.network.trainee import Lesson
from pipeline.models.learners.network.work import fit_work
from pipeline.models.per_split import PerSplitLearner, TrainingRows
from pipeline.models.preprocessing import bound, find_bounds
from pipeline.models.results import FittedModel

_DRAFT_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class NetworkModel(FittedModel):
    embedding: Embedding
    members: list[Perceptron]
    activation: str
    scale: list[float] | None  # The mean and spread of a target of numbers.
    bounds: list[float] | None

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        inputs, rows, count = self.embedding(table), np.arange(len(table)), len(self.members)
        outputs = (forward(member, self.activation, inputs, rows) for member in self.members)
        if self.scale is None:
            return bound(np.asarray(sum(map(softmax, outputs))) / count, self.bounds)
        mean = np.asarray(sum(outputs))[:, 0] / count
        return bound(self.scale[0] + self.scale[1] * mean, self.bounds)

    def encode(self) -> bytes:
        arrays = {"vectors": np.stack([member.vectors for member in self.members])}
        for place, layers in enumerate(zip(*(each.layers for each in self.members), strict=True)):
            arrays[f"weights{place}"] = np.stack([layer.weights for layer in layers])
            arrays[f"bias{place}"] = np.stack([layer.bias for layer in layers])
        document = {"activation": self.activation, "scale": self.scale, "bounds": self.bounds}
        return pack(self.embedding.describe() | document, arrays)


class Network(PerSplitLearner):
    inputs = ("softened", "scaled")
    is_bounded = True

    def fit(self, spec: ModelSpec, rows: TrainingRows) -> NetworkModel:
        params, target = NetworkParams(**spec.params), rows.target
        embedding = Embedding.fit(rows.table, spec.inputs, params)
        weights = np.ones(len(rows.table)) if target.weight is None else target.weight
        if target.classes is None:
            mean = float(np.average(target.values, weights=weights))
            scale = [mean, float(target.values.std()) or 1.0]
            labels, prior = (target.values - scale[0]) / scale[1], np.zeros(1)
        else:
            scale, labels = None, target.values
            prior = np.log(np.array(find_bounds(target)) + 1 / len(labels))
        labels, weights = (each.astype(np.float32) for each in (labels, weights / weights.mean()))
        examples = Labelled(embedding(rows.table), labels, weights)
        members = train(Lesson(params, embedding, examples, prior, rows.halt), rows.seed)
        bounds = find_bounds(target) if spec.bounded else None
        return NetworkModel(embedding, members, params.activation, scale, bounds)

    def decode(self, content: bytes) -> NetworkModel:
        document, arrays = unpack(content)
        if "vectors" not in arrays:  # 0.2.0 stored one member, with ReLU.
            arrays = {name: array[None] for name, array in arrays.items()}
            arrays["vectors"], document["activation"] = np.zeros((1, 1, 0), np.float32), "relu"
        layers = [(arrays[f"weights{n}"], arrays[f"bias{n}"]) for n in range(len(arrays) // 2)]
        members = [
            Perceptron(vectors, [Layer(weights[n], bias[n]) for weights, bias in layers])
            for n, vectors in enumerate(arrays["vectors"])
        ]
        rest = document["activation"], document["scale"], document["bounds"]
        return NetworkModel(Embedding.read(document), members, *rest)

    def check(self, spec: ModelSpec, data: Dataset) -> None:
        for name in spec.params:
            check_choice("a parameter", name, [each.name for each in fields(NetworkParams)])
        NetworkParams(**spec.params)

    def work(self, spec: ModelSpec, data: Dataset, rows: int) -> float:
        outputs = math.prod(data.target.prediction_shape)
        return fit_work(NetworkParams(**spec.params), max(1, rows), data.features.width, outputs)

    def draft(self, spec: ModelSpec, data: Dataset) -> ModelSpec:
        """Fewer members come before shorter ones."""
        params = NetworkParams(**spec.params)
        wanted = _DRAFT_SHARE * (params.members or 1)
        less: dict[str, float] = {"members": max(1, round(wanted))} if params.members else {}
        if params.epochs is None:
            less["effort"] = _DRAFT_SHARE * params.effort
        else:
            less["epochs"] = math.ceil(min(1, wanted) * params.epochs)
        return replace(spec, params=spec.params | less)
