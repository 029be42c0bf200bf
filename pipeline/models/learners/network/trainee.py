"""One perceptron while it is trained."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import pairwise
from threading import Event

import numpy as np

from pipeline.models.learners.network import kernels
from pipeline.models.learners.network.embedding import Embedding
from pipeline.models.learners.network.optimizer import Optimizer, Rotation, is_rotated
from pipeline.models.learners.network.params import NetworkParams
from pipeline.models.learners.network.perceptron import Labelled, Layer, Perceptron, backpropagate

_FEWEST_BATCHES = 16  # of an epoch, so that a small table gets enough steps
_BATCH_ROOTS, _LARGEST_BATCH = 2.5, 1024  # A default batch has so many times the rows' root.
_CURVE_SPREAD, _WEIGHT_SPREAD = 0.3, 1.4  # at the start


@dataclass(frozen=True, eq=False)
class Lesson:
    """What all the members of an ensemble share."""

    params: NetworkParams
    embedding: Embedding
    examples: Labelled
    prior: np.ndarray  # the outputs to start from
    halt: Event


def count_batches(params: NetworkParams, rows: int) -> int:
    size = params.batch_size or min(_BATCH_ROOTS * math.sqrt(rows), _LARGEST_BATCH)
    return min(rows, max(_FEWEST_BATCHES, math.ceil(rows / size)))


def _batches(
    params: NetworkParams, rows: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Of one epoch after another."""
    while True:
        yield from np.array_split(random.permutation(rows), count_batches(params, len(rows)))


class Trainee:
    """It learns the steps from each of a number's vectors to the next, and not the vectors
    themselves, so that its curves stay smooth where rows are few."""

    def __init__(self, lesson: Lesson, random: np.random.Generator) -> None:
        self._lesson, self._random = lesson, random
        embedding, inputs = lesson.embedding, lesson.examples.inputs
        self._gains = embedding.gains(inputs)
        self._edges = np.array(embedding.edges[: len(embedding.knots) + 1])
        self._vectors = np.zeros((len(self._gains), embedding.width), np.float32)
        width = inputs.plain.shape[1] + inputs.places.shape[1] * embedding.width
        self._shapes = list(pairwise([width, *lesson.params.layers, len(lesson.prior)]))
        self.optimizer = Optimizer(self._vectors.size + sum((a + 1) * b for a, b in self._shapes))
        self._net = self._view(self.optimizer.values)
        self._gradient = self._view(self.optimizer.gradient)
        curves = self._net.vectors[: self._edges[-1]]
        curves[:] = _CURVE_SPREAD * random.standard_normal(curves.shape, np.float32)
        for weights, _ in self._net.layers[:-1]:
            spread = _WEIGHT_SPREAD / math.sqrt(len(weights) or 1)
            weights[:] = spread * random.standard_normal(weights.shape, np.float32)
        self._net.layers[-1].bias[:] = lesson.prior
        state = self.optimizer.gradient, self.optimizer.momentum, self.optimizer.squares
        for layers in zip(*(self._view(each).layers[:-1] for each in state), strict=True):
            if is_rotated(lesson.params, len(layers[0].weights)):
                self.optimizer.rotations.append(Rotation(*(each.weights for each in layers)))
        self.hold_out()

    def hold_out(self, rows: np.ndarray | Sequence[int] = ()) -> None:
        """From now on, learn from all rows but these."""
        others = np.delete(np.arange(len(self._lesson.examples.labels)), np.array(rows, int))
        self._batches = _batches(self._lesson.params, others, self._random)

    def learn(self, rates: np.ndarray) -> None:
        """A step for each rate, which is a share of the peak."""
        params, examples = self._lesson.params, self._lesson.examples
        net, gradient = Perceptron(self._vectors, self._net.layers), self._gradient
        for rate, rows in zip(rates.tolist(), self._batches, strict=False):
            if self._lesson.halt.is_set():
                raise CancelledError
            kernels.accumulate(self._net.vectors, self._gains, self._edges, net.vectors)
            backpropagate(params, net, gradient, examples, rows, int(self._random.random() * 2**31))
            kernels.accumulate_back(gradient.vectors, self._gains, self._edges)
            self.optimizer.step(rate * params.learning_rate, params.weight_decay)

    def as_perceptron(self, values: np.ndarray) -> Perceptron:
        steps, layers = self._view(values.copy())
        kernels.accumulate(steps, self._gains, self._edges, steps)
        return Perceptron(steps, layers)

    def _view(self, flat: np.ndarray) -> Perceptron:
        layers, start = [], self._vectors.size
        for inputs, outputs in self._shapes:
            block = flat[start : (start := start + (inputs + 1) * outputs)].reshape(-1, outputs)
            layers.append(Layer(block[:-1], block[-1]))
        return Perceptron(flat[: self._vectors.size].reshape(self._vectors.shape), layers)
