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
from pipeline.models.learner import Lesson
from pipeline.models.learners.network.perceptron import Layer, Schedule, forward, softmax, train
from pipeline.models.preprocessing import Preprocessor, bound, find_bounds
from pipeline.models.specs import ModelSpec


@dataclass(frozen=True, eq=False)
class Network:
    design: Preprocessor
    layers: list[Layer]
    scale: list[float] | None  # The mean and spread of a target of numbers.
    bounds: list[float] | None

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        outputs = forward(self.layers, self.design(table, np.float32)).astype(np.float64)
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
        document = {"design": self.design.describe(), "scale": self.scale, "bounds": self.bounds}
        return pack(document, arrays)


def decode(content: bytes) -> Network:
    document, arrays = unpack(content)
    layers = [Layer(arrays[f"weights{n}"], arrays[f"bias{n}"]) for n in range(len(arrays) // 2)]
    return Network(
        Preprocessor.read(document["design"]), layers, document["scale"], document["bounds"]
    )


def check(recipe: ModelSpec, data: Dataset) -> None:
    if recipe.inputs not in ("scaled", "softened"):
        raise UserError(f"a network takes scaled or softened inputs, not {recipe.inputs}.")
    _schedule(recipe.params)


def prepare(recipe: ModelSpec) -> Callable[[Lesson], Network]:
    return partial(_fit, recipe, _schedule(recipe.params))


def _schedule(params: dict[str, Any]) -> Schedule:
    for name in params:
        check_choice("a parameter", name, [each.name for each in fields(Schedule)])
    return Schedule(**params)


def _fit(recipe: ModelSpec, schedule: Schedule, lesson: Lesson) -> Network:
    design, target = Preprocessor.fit(lesson.table, recipe.inputs), lesson.target
    if target.classes is None:
        scale = [float(target.values.mean()), float(target.values.std()) or 1.0]
        wanted = ((target.values - scale[0]) / scale[1]).astype(np.float32)[:, None]
    else:
        scale, wanted = None, np.eye(len(target.classes), dtype=np.float32)[target.values]
    inputs = design(lesson.table, np.float32)
    layers = train(schedule, inputs, wanted, target.weight, lesson.seed, lesson.halt)
    return Network(design, layers, scale, find_bounds(target) if recipe.bounded else None)
