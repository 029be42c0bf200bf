"""A kernel machine as a learner. It fits classes as numbers, and then calibrates them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from pipeline.errors import check_choice
from pipeline.featurize.dataset import Dataset
from pipeline.models.archive import pack, unpack
from pipeline.models.learner import ModelSpec
from pipeline.models.learners.kernel import ridge
from pipeline.models.learners.kernel.geometry import (
    FEWEST_ROWS,
    MOST_ROTATED,
    Geometry,
    KernelParams,
    learn_geometry,
)
from pipeline.models.learners.kernel.regions import draw_borders, regions_of
from pipeline.models.learners.kernel.ridge import KernelRows
from pipeline.models.per_split import PerSplitLearner, TrainingRows
from pipeline.models.preprocessing import Preprocessor, bound, find_bounds
from pipeline.models.results import FittedModel

_CALIBRATED_ROWS = 1500
_LEAST_SHARE = 0.01  # A smaller output is mostly noise, which its logarithm would magnify.
_PAIR_SECONDS, _PRODUCT_SECONDS = 5e-9, 2e-11


class Machine(NamedTuple):
    """The fits of all regions."""

    borders: np.ndarray
    centres: np.ndarray  # (row, dimension)
    coefficients: np.ndarray  # (row, output)
    regions: np.ndarray  # of each row


@dataclass(frozen=True, eq=False)
class KernelModel(FittedModel):
    preprocessor: Preprocessor
    geometry: Geometry
    machine: Machine
    means: list[float]  # of each output
    spread: float  # of a target of numbers
    calibration: list[float] | None  # for classes
    bounds: list[float] | None

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        points, machine = self.geometry.points(self.preprocessor(table, np.float32)), self.machine
        regions, outputs = regions_of(points, machine.borders), np.tile(self.means, (len(table), 1))
        for region in np.unique(regions):
            rows, own = regions == region, machine.regions == region
            fit = machine.centres[own], machine.coefficients[own], self.geometry.roughness
            outputs[rows] += self.spread * ridge.predict(points[rows], *fit).astype(np.float64)
        if self.calibration is None:
            return bound(outputs[:, 0], self.bounds)
        return bound(softmax(_views(outputs) @ self.calibration, axis=1), self.bounds)

    def encode(self) -> bytes:
        named = {name: getattr(self, name) for name in ("means", "spread", "calibration", "bounds")}
        arrays = self.geometry._asdict() | self.machine._asdict()
        return pack({"design": self.preprocessor.describe(), **named}, arrays)


class Kernel(PerSplitLearner):
    inputs = ("softened", "scaled")
    is_bounded = True

    def fit(self, spec: ModelSpec, rows: TrainingRows) -> KernelModel:
        return _fit(spec, rows, Preprocessor.fit(rows.table, spec.inputs))

    def refit(
        self, spec: ModelSpec, model: FittedModel, rows: Callable[[], TrainingRows]
    ) -> FittedModel:
        if not isinstance(model, KernelModel) or not spec.params.get("refit"):
            return model
        return _fit(spec, rows(), model.preprocessor, model.geometry)

    def decode(self, content: bytes) -> KernelModel:
        document, arrays = unpack(content)
        geometry = Geometry(*map(arrays.pop, Geometry._fields))
        preprocessor = Preprocessor.read(document.pop("design"))
        return KernelModel(preprocessor, geometry, Machine(**arrays), **document)

    def check(self, spec: ModelSpec, data: Dataset) -> None:
        for name in spec.params:
            check_choice("a parameter", name, [each.name for each in fields(KernelParams)])
        KernelParams(**spec.params)

    def suits(self, spec: ModelSpec, data: Dataset) -> bool:
        return all(len(split.train) >= FEWEST_ROWS for split in data.plan.splits)

    def work(self, spec: ModelSpec, data: Dataset, rows: int) -> float:
        params, width = KernelParams(**spec.params), 2 * data.features.width  # with indicators
        batch = min(rows, params.batch_size)
        region = rows / 2 ** max(0, math.ceil(math.log2(rows / params.region_rows)))
        products = 4 * batch**2 * (batch + width) + 6 * batch * min(width, MOST_ROTATED) ** 2
        step = 2 * _PAIR_SECONDS * batch**2 + _PRODUCT_SECONDS * products
        pair = _PAIR_SECONDS + _PRODUCT_SECONDS * (region / 3 + 2 * width)
        return float(params.steps * step + (2.5 if params.refit else 1) * rows * region * pair)

    def draft(self, spec: ModelSpec, data: Dataset) -> ModelSpec:
        params = KernelParams(**spec.params)
        rougher = {
            "steps": params.steps // 3,
            "learning_rate": min(0.5, 2 * params.learning_rate),
            "region_rows": max(FEWEST_ROWS, params.region_rows // 2),
            "refit": False,
        }
        return replace(spec, params=spec.params | rougher)


def _fit(
    spec: ModelSpec,
    rows: TrainingRows,
    preprocessor: Preprocessor,
    geometry: Geometry | None = None,
) -> KernelModel:
    params, target = KernelParams(**spec.params), rows.target
    if target.classes is None:
        labels, spread = target.values[:, None], float(target.values.std()) or 1.0
    else:
        labels, spread = np.eye(len(target.classes))[target.values], 1.0
    weight = np.ones(len(labels)) if target.weight is None else target.weight
    means, random = np.average(labels, axis=0, weights=weight), np.random.default_rng(rows.seed)
    given = preprocessor(rows.table, np.float32), (labels - means) / spread, weight / weight.mean()
    examples = KernelRows(*(np.asarray(each, np.float32) for each in given))
    examples = examples.take(random.permutation(len(labels)))

    geometry = geometry or learn_geometry(params, examples, random, rows.halt)
    examples = examples._replace(points=geometry.points(examples.points))
    machine, checked, unseen = _fit_regions(examples, geometry, params.region_rows)
    calibration = None
    if target.classes is not None:
        calibration = _calibrate(means + unseen, means + checked.labels, checked.weight)
    bounds = find_bounds(target) if spec.bounded else None
    return KernelModel(preprocessor, geometry, machine, means.tolist(), spread, calibration, bounds)


def _fit_regions(
    examples: KernelRows, geometry: Geometry, most_rows: int
) -> tuple[Machine, KernelRows, np.ndarray]:
    """Also some of the rows, and what is predicted for each without it."""
    borders = draw_borders(examples.points, most_rows)
    regions = regions_of(examples.points, borders)
    # No border parts equal rows, so a region may have too many.
    parts = [np.flatnonzero(regions == each)[: 2 * most_rows] for each in np.unique(regions)]
    count = math.ceil(_CALIBRATED_ROWS / len(parts))
    fits = (ridge.fit(examples.take(p), geometry.roughness, geometry.ridge, count) for p in parts)
    coefficients, unseen = map(np.concatenate, zip(*fits, strict=True))
    kept, checked = np.concatenate(parts), np.concatenate([part[-count:] for part in parts])
    machine = Machine(borders, examples.points[kept], coefficients, regions[kept])
    return machine, examples.take(checked), unseen


def _views(outputs: np.ndarray) -> np.ndarray:
    """Each output and its logarithm, a weighted sum of which is the class's margin."""
    return np.stack([outputs, np.log(np.maximum(outputs, _LEAST_SHARE))], axis=-1)


def _calibrate(outputs: np.ndarray, shares: np.ndarray, weight: np.ndarray) -> list[float]:
    """The weights of `_views`. A penalty keeps them finite where no row is wrong."""
    views = _views(outputs)

    def loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(views @ factors, axis=1)
        errors = weight[:, None] * (np.exp(logs) - shares)
        value = factors @ factors / 20 - weight @ (shares * logs).sum(axis=1)
        return float(value), factors / 10 + np.tensordot(errors, views, 2)

    return list(map(float, minimize(loss, [0, 1], jac=True, bounds=[(0, None)] * 2).x))
