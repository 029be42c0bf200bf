"""A multilayer perceptron in float32: ReLU units, dropout, and AdamW on one cycle.

BLAS multiplies the matrices, and each pass over their elements is one fused kernel.
"""

import math
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import pairwise
from threading import Event
from typing import NamedTuple

import numba
import numpy as np

_kernel = numba.njit(cache=True, nogil=True, error_model="numpy")

_WARM_UP = 0.15  # The share of the steps in which the learning rate rises.
_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.99
_FEWEST_BATCHES = 16  # of an epoch, so that a small table gets enough steps
_PREDICTED_ROWS = 1024
_LAYER_STRIDE = 0x3C6EF372  # between the keys of two layers, so that they drop unrelated units
_ZERO, _TINY, _EPSILON = np.float32(0), np.float32(1e-15), np.float32(1e-8)


@dataclass(frozen=True)
class NetworkParams:
    layers: Sequence[int] = (256, 128)
    dropout: float = 0.2
    input_dropout: float = 0.05
    epochs: int = 15
    batch_size: int = 256
    learning_rate: float = 0.004
    weight_decay: float = 0.05

    def __post_init__(self) -> None:
        if not isinstance(self.layers, list | tuple) or not all(map(_is_count, self.layers)):
            raise ValueError(f"layers must list the hidden layers' widths, not {self.layers!r}")
        for name in ("epochs", "batch_size"):
            if not _is_count(value := getattr(self, name)):
                raise ValueError(f"{name} must be a whole number from 1, not {value!r}")
        for name in ("dropout", "input_dropout", "learning_rate", "weight_decay"):
            if type(value := getattr(self, name)) not in (int, float) or not 0 <= value < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}")


def _is_count(value: object) -> bool:
    return type(value) is int and value >= 1


class Layer(NamedTuple):
    weights: np.ndarray  # (input, output)
    bias: np.ndarray


def forward(layers: list[Layer], inputs: np.ndarray) -> np.ndarray:
    outputs = np.empty((len(inputs), len(layers[-1].bias)), np.float32)
    for start in range(0, len(inputs), _PREDICTED_ROWS):
        values = inputs[start : start + _PREDICTED_ROWS]
        for layer in layers[:-1]:
            _activate(values := values @ layer.weights, layer.bias, 0.0, 0)
        outputs[start : start + _PREDICTED_ROWS] = values @ layers[-1].weights + layers[-1].bias
    return outputs


def softmax(outputs: np.ndarray) -> np.ndarray:
    powers = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), -30))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def train(
    params: NetworkParams,
    inputs: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray | None,
    seed: int,
    halt: Event,
) -> list[Layer]:
    """One column of `labels` is fitted by least squares, and several as the shares of classes."""
    random, rows = np.random.default_rng(seed), len(inputs)
    widths = [inputs.shape[1], *params.layers, labels.shape[1]]
    state = np.zeros((4, sum((a + 1) * b for a, b in pairwise(widths))), np.float32)
    layers, gradients = _as_layers(state[0], widths), _as_layers(state[1], widths)
    for layer in layers[:-1]:
        layer.weights[:] = random.normal(0, len(layer.weights) ** -0.5, layer.weights.shape)
    if labels.shape[1] > 1:
        layers[-1].bias[:] = np.log(labels.mean(axis=0) + 1 / rows)
    row_weights = (np.ones(rows) if weight is None else weight / weight.mean()).astype(np.float32)
    batches = min(rows, max(_FEWEST_BATCHES, math.ceil(rows / params.batch_size)))
    step, steps = 0, batches * params.epochs
    for _ in range(params.epochs):
        for batch in np.array_split(random.permutation(rows), batches):
            if halt.is_set():
                raise CancelledError
            examples = Minibatch(inputs[batch], labels[batch], row_weights[batch] / len(batch))
            backpropagate(params, layers, gradients, examples, int(random.integers(2**31)))
            step += 1
            rate = params.learning_rate * _cycle(step / (steps + 1))
            unbiased = math.sqrt(1 - _SECOND_DECAY**step) / (1 - _FIRST_DECAY**step)
            _update(*state, rate * unbiased, 1 - rate * params.weight_decay)
    return [Layer(layer.weights.copy(), layer.bias.copy()) for layer in layers]


class Minibatch(NamedTuple):
    inputs: np.ndarray  # a copy, which dropout overwrites
    labels: np.ndarray
    row_weights: np.ndarray  # each row's part in the loss


def backpropagate(
    params: NetworkParams, layers: list[Layer], gradients: list[Layer], batch: Minibatch, key: int
) -> None:
    """Fill `gradients` with the gradient of the batch's loss. `key` picks the units to drop."""
    _drop(batch.inputs, float(params.input_dropout), key)
    values = [batch.inputs]
    for place, layer in enumerate(layers[:-1], 1):
        values.append(values[-1] @ layer.weights)
        _activate(values[-1], layer.bias, float(params.dropout), key + place * _LAYER_STRIDE)
    outputs = values[-1] @ layers[-1].weights + layers[-1].bias
    errors = (softmax(outputs) if outputs.shape[1] > 1 else outputs) - batch.labels
    errors *= batch.row_weights[:, None]
    errors.sum(axis=0, out=gradients[-1].bias)
    for place in reversed(range(len(layers))):
        np.matmul(values[place].T, errors, out=gradients[place].weights)
        if place:
            errors = errors @ layers[place].weights.T
            _pass_back(errors, values[place], 1 / (1 - params.dropout), gradients[place - 1].bias)


def _as_layers(flat: np.ndarray, widths: list[int]) -> list[Layer]:
    """Views, so that one kernel can update every parameter."""
    layers = []
    for inputs, outputs in pairwise(widths):
        weights, bias, flat = np.split(flat, [inputs * outputs, (inputs + 1) * outputs])
        layers.append(Layer(weights.reshape(inputs, outputs), bias))
    return layers


def _cycle(done: float) -> float:
    return min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


@_kernel
def _is_kept(key: int, place: int, threshold: np.uint32) -> bool:
    """A hash of the place, which unlike a generator can be computed for many places at once."""
    mixed = np.uint32(np.uint32(key + place) * np.uint32(0x9E3779B1))
    mixed = np.uint32(np.uint32(mixed ^ np.uint32(mixed >> np.uint32(15))) * np.uint32(0x85EBCA77))
    mixed = np.uint32(np.uint32(mixed ^ np.uint32(mixed >> np.uint32(13))) * np.uint32(0xC2B2AE3D))
    return bool(mixed >= threshold)


@_kernel
def _drop(values: np.ndarray, share: float, key: int) -> None:
    flat = values.reshape(-1)
    gain, threshold = np.float32(1 / (1 - share)), np.uint32(share * 2**32)
    for place in range(len(flat)):
        flat[place] *= gain if _is_kept(key, place, threshold) else _ZERO


@_kernel
def _activate(values: np.ndarray, bias: np.ndarray, share: float, key: int) -> None:
    """Add the bias, apply ReLU, and drop a share of the units."""
    gain, threshold = np.float32(1 / (1 - share)), np.uint32(share * 2**32)
    for row in range(len(values)):
        units, first = values[row], key + row * len(bias)
        for unit in range(len(bias)):
            value = max(units[unit] + bias[unit], _ZERO) * gain
            units[unit] = value if _is_kept(first, unit, threshold) else _ZERO


@_kernel
def _pass_back(
    errors: np.ndarray, values: np.ndarray, gain: float, bias_gradient: np.ndarray
) -> None:
    """Through `_activate`, whose result tells which units were silent or dropped."""
    factor = np.float32(gain)
    bias_gradient[:] = 0
    for row in range(len(errors)):
        error, value = errors[row], values[row]
        for unit in range(len(bias_gradient)):
            error[unit] *= factor if value[unit] > 0 else _ZERO
            bias_gradient[unit] += error[unit]


@_kernel
def _update(
    values: np.ndarray,
    gradients: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    rate: float,
    kept: float,
) -> None:
    step, shrink = np.float32(rate), np.float32(kept)
    to_first, to_second = np.float32(1 - _FIRST_DECAY), np.float32(1 - _SECOND_DECAY)
    for place in range(len(values)):
        gradient = gradients[place] + _TINY  # or a dead unit's moments would become slow subnormals
        first[place] += to_first * (gradient - first[place])
        second[place] += to_second * (gradient * gradient - second[place])
        change = step * first[place] / (np.sqrt(second[place]) + _EPSILON)
        values[place] = values[place] * shrink - change
