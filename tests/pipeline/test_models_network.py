from threading import Event

import numpy as np
import pytest
from scipy.special import log_softmax

from pipeline.models.learners.network import perceptron
from pipeline.models.learners.network.perceptron import (
    Layer,
    Minibatch,
    NetworkParams,
    backpropagate,
    forward,
    train,
)

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def kept(shape, share, key):
    mask = np.ones(shape, np.float32)
    perceptron._drop(mask, share, key)
    return mask


@pytest.mark.parametrize("outputs", [1, 3])
def test_gradients_are_those_of_a_plain_loss(outputs):
    params, key = NetworkParams(dropout=0.25, input_dropout=0.1), 5
    layers = [Layer(normal(a, b), normal(b)) for a, b in [(4, 6), (6, 5), (5, outputs)]]
    labels = normal(9, 1) if outputs == 1 else np.eye(3, dtype=np.float32)[np.arange(9) % 3]
    batch = Minibatch(normal(9, 4), labels, np.abs(normal(9)))
    exact = [Layer(*(part.astype(np.float64) for part in layer)) for layer in layers]

    def loss():
        values = batch.inputs * kept((9, 4), 0.1, key)
        for place, (weights, bias) in enumerate(exact[:-1], 1):
            values = np.maximum(values @ weights + bias, 0)
            values = values * kept(values.shape, 0.25, key + place * perceptron._LAYER_STRIDE)
        values = values @ exact[-1].weights + exact[-1].bias
        each = (values - labels) ** 2 / 2 if outputs == 1 else -labels * log_softmax(values, axis=1)
        return batch.row_weights @ each.sum(axis=1)

    gradients = [Layer(*map(np.empty_like, layer)) for layer in layers]
    backpropagate(params, layers, gradients, batch._replace(inputs=batch.inputs.copy()), key)
    for layer, gradient in zip(exact, gradients, strict=True):
        for values, found in zip(layer, gradient, strict=True):
            for place in np.ndindex(values.shape):
                before = loss()
                values[place] += 1e-7
                assert (loss() - before) / 1e-7 == pytest.approx(found[place], rel=1e-3, abs=1e-3)
                values[place] -= 1e-7


def test_dropout_keeps_the_mean_and_has_no_pattern():
    mask = kept((1000, 256), 0.3, 7)
    assert mask.mean() == pytest.approx(1, abs=0.01)
    assert np.abs((mask == 0).mean(axis=0) - 0.3).max() < 0.06
    assert np.abs(np.corrcoef(mask.T) - np.eye(256)).max() < 0.17


def test_it_learns_an_interaction_from_the_weighted_rows():
    inputs = normal(2000, 2)
    labels, is_real = inputs[:, :1] * inputs[:, 1:], np.arange(2000) < 1000
    params = NetworkParams([64, 64], 0, 0, epochs=30, learning_rate=0.01)
    misleading = np.where(is_real[:, None], labels, -labels)
    layers = train(params, inputs, misleading, is_real + 1e-3, 0, Event())
    assert np.mean((forward(layers, inputs) - labels) ** 2) < 0.05
