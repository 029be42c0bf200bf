"""A multilayer perceptron on embedded inputs, in float32: its outputs and its gradient."""

from typing import NamedTuple

import numpy as np

from pipeline.models.learners.network import kernels
from pipeline.models.learners.network.embedding import Inputs
from pipeline.models.learners.network.params import NetworkParams

_PREDICTED_ROWS = 512
_LAYER_STRIDE = 0x3C6EF372  # between the keys of two layers, so that they drop unrelated units


class Layer(NamedTuple):
    weights: np.ndarray  # (input, output)
    bias: np.ndarray


class Perceptron(NamedTuple):
    vectors: np.ndarray  # the table of an `Embedding`
    layers: list[Layer]


class Labelled(NamedTuple):
    inputs: Inputs
    labels: np.ndarray  # numbers for one output, or the classes' positions for several
    weights: np.ndarray


def forward(net: Perceptron, activation: str, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    *hidden, last = net.layers
    outputs = np.empty((len(rows), len(last.bias)))
    for start in range(0, len(rows), _PREDICTED_ROWS):
        values = _gather(net, inputs, rows[start : start + _PREDICTED_ROWS])
        for weights, bias in hidden:
            kernels.activate(values := values @ weights, bias, activation == "gelu", 0.0, 0)
        outputs[start : start + _PREDICTED_ROWS] = values @ last.weights + last.bias
    return outputs


def softmax(outputs: np.ndarray) -> np.ndarray:
    powers = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), kernels.LEAST_LOGIT))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def total_loss(net: Perceptron, activation: str, examples: Labelled, rows: np.ndarray) -> float:
    outputs, labels = forward(net, activation, examples.inputs, rows), examples.labels[rows]
    if outputs.shape[1] == 1:
        losses = (outputs[:, 0] - labels) ** 2 / 2
    else:
        losses = -np.log(softmax(outputs)[np.arange(len(rows)), labels.astype(np.int64)])
    return float(examples.weights[rows] @ losses)


def backpropagate(
    params: NetworkParams,
    net: Perceptron,
    gradient: Perceptron,
    examples: Labelled,
    rows: np.ndarray,
    key: int,
) -> None:
    """Fill `gradient` with that of the rows' mean loss. `key` picks the units to drop."""
    (*hidden, last), is_smooth = net.layers, params.activation == "gelu"
    values, slopes = [_gather(net, examples.inputs, rows)], []
    if params.input_dropout:
        kernels.drop(values[0], params.input_dropout, key)
    for place, (weights, bias) in enumerate(hidden, 1):
        values.append(values[-1] @ weights)
        own_key = key + place * _LAYER_STRIDE
        slopes.append(kernels.activate(values[-1], bias, is_smooth, float(params.dropout), own_key))
    errors = values[-1] @ last.weights
    _, labels, weights = examples
    kernels.to_errors(errors, last.bias, labels, weights, rows, gradient.layers[-1].bias)
    for place in range(len(hidden), 0, -1):
        np.matmul(values[place].T, errors, out=gradient.layers[place].weights)
        errors = np.dot(errors, net.layers[place].weights.T)  # `@` is slow for one output
        kernels.pass_back(errors, slopes[place - 1], gradient.layers[place - 1].bias)
    np.matmul(values[0].T, errors, out=gradient.layers[0].weights)
    places = examples.inputs.places
    if embedded := places.shape[1] * net.vectors.shape[1]:
        errors = errors @ net.layers[0].weights[:embedded].T
        if params.input_dropout:
            kernels.drop(masks := np.ones_like(values[0]), params.input_dropout, key)
            errors *= masks[:, :embedded]
        kernels.scatter(places, rows, errors, gradient.vectors)


def _gather(net: Perceptron, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    found = np.empty((len(rows), len(net.layers[0].weights)), np.float32)
    kernels.gather(*inputs, rows, net.vectors, found)
    return found
