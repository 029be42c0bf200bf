"""How a kernel machine measures distance, learnt by Adam on the leave-one-out error of batches.

Half the batches are neighbourhoods, in which rows lie as close together as in the whole table.
"""

import math
from concurrent.futures import CancelledError
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple

import numpy as np

from pipeline.models.learners.kernel.cholesky import factorised, inverse
from pipeline.models.learners.kernel.ridge import KernelRows, Likeness

FEWEST_ROWS = 10
MOST_ROTATED = 256  # inputs. A rotation costs the square of their number.
_LEAST_RIDGE, _FIRST_RIDGE = 1e-4, 0.2
_NEIGHBOURHOOD_ROWS = 4000  # among which the nearest are sought
_PULL = 5.0  # of the scales towards each other, and of the rotation towards none
_FIRST_DECAY, _SECOND_DECAY = 0.8, 0.95


@dataclass(frozen=True)
class KernelParams:
    steps: int = 120
    batch_size: int = 256
    learning_rate: float = 0.15
    rotation: float = 0.15
    region_rows: int = 4000
    refit: bool = False

    def __post_init__(self) -> None:
        for name, least in ("steps", 0), ("batch_size", FEWEST_ROWS), ("region_rows", FEWEST_ROWS):
            if type(value := getattr(self, name)) is not int or value < least:
                raise ValueError(f"{name} must be a whole number from {least}, not {value!r}")
        for name in ("learning_rate", "rotation"):
            if type(value := getattr(self, name)) not in (int, float) or not 0 <= value < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}")
        if type(self.refit) is not bool:
            raise ValueError(f"refit must be true or false, not {self.refit!r}")


class Geometry(NamedTuple):
    """As unbounded numbers. A gradient has the same form."""

    log_scales: np.ndarray  # of each input
    turn: np.ndarray  # (input, input), which is added to the identity; or empty
    shape: np.ndarray  # the logarithm of the ridge, and the logit of the roughness

    @property
    def ridge(self) -> float:
        return math.exp(self.shape[0]) + _LEAST_RIDGE

    @property
    def roughness(self) -> float:
        return (1 + math.tanh(self.shape[1] / 2)) / 2

    def scaled(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(inputs * np.exp(self.log_scales))

    def points(self, inputs: np.ndarray) -> np.ndarray:
        scaled = self.scaled(inputs)
        return scaled + scaled @ self.turn if self.turn.size else scaled


def learn_geometry(
    params: KernelParams, examples: KernelRows, random: np.random.Generator, halt: Event
) -> Geometry:
    rows, width = examples.points.shape
    apart = math.sqrt(2 * examples.points.var(axis=0).sum()) or 1.0
    turned = width if params.rotation and width <= MOST_ROTATED else 0
    geometry = Geometry(
        np.full(width, -math.log(apart) - 0.5, np.float32),
        np.zeros((turned, turned), np.float32),
        np.array([math.log(_FIRST_RIDGE), 0], np.float32),
    )
    paces = 1.0, params.rotation / math.sqrt(width), 1.5
    firsts, seconds = ([np.zeros_like(each) for each in geometry] for _ in range(2))
    usual_loss = 0.0
    for step in range(1, params.steps + 1):
        if halt.is_set():
            raise CancelledError
        batch = examples.take(_batch(geometry, examples.points, params.batch_size, random))
        loss, gradient = leave_one_out(geometry, batch)
        usual_loss += max(1 / step, 1 - _SECOND_DECAY) * (loss - usual_loss)
        # The pull counts against the loss of all rows, in units of a usual row's.
        pull = _PULL * (usual_loss + 1e-9) / rows
        gradient.log_scales[:] += pull * (geometry.log_scales - geometry.log_scales.mean())
        gradient.turn[:] += pull * width * geometry.turn
        rate = params.learning_rate * min(1, 2 * (1 - step / (params.steps + 1)))
        rate *= math.sqrt(1 - _SECOND_DECAY**step) / (1 - _FIRST_DECAY**step)
        parts = zip(geometry, gradient, firsts, seconds, paces, (0.5, 1, 0), strict=True)
        for values, own, first, second, pace, pooling in parts:
            # With pooled moments, an input that hardly matters takes smaller steps.
            squares = np.square(slope := own / (usual_loss + 1e-9))
            squares += pooling * (squares.sum() / max(1, squares.size) - squares)
            first += (1 - _FIRST_DECAY) * (slope - first)
            second += (1 - _SECOND_DECAY) * (squares - second)
            values -= rate * pace * first / (np.sqrt(second) + 1e-8)
    return geometry


def leave_one_out(geometry: Geometry, batch: KernelRows) -> tuple[float, Geometry]:
    """The squared error of predicting each row from the others, and its gradient."""
    scaled, points = geometry.scaled(batch.points), geometry.points(batch.points)
    likeness, roughness = Likeness.of(points, points), geometry.roughness
    precision = inverse(factorised(likeness.mixed(roughness), geometry.ridge / batch.weight))
    coefficients, own = precision @ batch.labels, precision.diagonal()[:, None]
    errors = coefficients / own
    weighted = errors * batch.weight[:, None]
    losses = (weighted * errors).sum(axis=1)

    through_diagonal = precision * np.sqrt(losses / own[:, 0])
    through_coefficients = precision @ (weighted / own) @ coefficients.T
    by_gram = 2 * (through_diagonal @ through_diagonal.T)
    by_gram -= through_coefficients + through_coefficients.T
    by_ridge = (by_gram.diagonal() / batch.weight).sum() * (geometry.ridge - _LEAST_RIDGE)
    np.fill_diagonal(by_gram, 0)
    by_roughness = np.vdot(by_gram, likeness.laplace - likeness.gaussian)
    falls = roughness / 2 * likeness.laplace / np.maximum(likeness.distance, 0.01)
    pulls = by_gram * (falls + (1 - roughness) * likeness.gaussian)
    by_point = 4 * (pulls @ points - pulls.sum(axis=1)[:, None] * points)
    is_turned = geometry.turn.size > 0
    by_scaled = by_point + by_point @ geometry.turn.T if is_turned else by_point
    return float(losses.sum()), Geometry(
        (by_scaled * scaled).sum(axis=0),
        scaled.T @ by_point if is_turned else geometry.turn.copy(),
        np.array([by_ridge, by_roughness * roughness * (1 - roughness)], np.float32),
    )


def _batch(
    geometry: Geometry, inputs: np.ndarray, size: int, random: np.random.Generator
) -> np.ndarray:
    """At random, or else the rows nearest to one, with a quarter from anywhere."""
    rows = random.choice(len(inputs), min(len(inputs), _NEIGHBOURHOOD_ROWS), replace=False)
    if random.random() < 0.5 or len(rows) <= size * 5 // 4:
        return rows[:size]
    anywhere, others = np.split(rows, [size // 4])
    distances = np.square(inputs[others] - inputs[others[0]]) @ np.exp(2 * geometry.log_scales)
    count = size - len(anywhere)
    return np.concatenate([anywhere, others[np.argpartition(distances, count)[:count]]])
