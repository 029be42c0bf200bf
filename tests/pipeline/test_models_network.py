from concurrent.futures import CancelledError
from dataclasses import asdict, replace
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import log_softmax

from pipeline.data.target import Target
from pipeline.models.learner import ModelSpec
from pipeline.models.learners.network import LEARNER, kernels, perceptron
from pipeline.models.learners.network.embedding import Embedding, Inputs
from pipeline.models.learners.network.ensemble import most_steps
from pipeline.models.learners.network.optimizer import Optimizer
from pipeline.models.learners.network.params import NetworkParams
from pipeline.models.learners.network.perceptron import Labelled, Layer, Perceptron, backpropagate
from pipeline.models.per_split import TrainingRows

NETWORK = LEARNER("network")
SMALL = {"layers": [32, 32], "effort": 0.5}


@pytest.fixture
def normal():
    random = np.random.default_rng(0)
    return lambda *shape: random.normal(size=shape).astype(np.float32)


@pytest.fixture
def rates(monkeypatch):
    """Of every step that is taken."""
    taken, step = [], Optimizer.step
    monkeypatch.setattr(Optimizer, "step", lambda *args: (taken.append(args[1]), step(*args)))
    return taken


def spec_of(**params):
    return ModelSpec(NETWORK, params, [], inputs="softened", bounded=True)


def frame(values):
    return pd.DataFrame(values).add_prefix("x")


def fit(table, y, classes=None, weight=None, seed=0, halt=None, **params):
    target = Target(np.asarray(y), classes and pd.Index(range(classes)), weight)
    return NETWORK.fit(
        spec_of(**SMALL | params), TrainingRows(table, target, seed, halt or Event())
    )


def error(model, table, y):
    return np.mean((model.predict(table) - y) ** 2)


def kept(shape, share, key):
    mask = np.ones(shape, np.float32)
    kernels.drop(mask, share, key)
    return mask


def gelu(values):
    ramp = np.clip(values / 4 + 0.5, 0, 1)
    return values * (3 * ramp**2 - 2 * ramp**3)


@pytest.mark.parametrize(("outputs", "activation"), [(1, "gelu"), (3, "gelu"), (3, "relu")])
def test_gradients_are_those_of_a_plain_loss(normal, outputs, activation):
    params, key = NetworkParams(activation=activation, dropout=0.25, input_dropout=0.1), 5
    # Two curves of four and three knots, three levels, and the row that ends the table.
    steps, gains, edges = normal(11, 2), np.abs(normal(11)), np.array([0, 4, 7])
    places = np.c_[np.linspace(0, 3, 9), np.linspace(6, 4, 9), 7 + np.arange(9) % 3]
    layers = [Layer(normal(a, b) / 2, normal(b)) for a, b in [(8, 6), (6, 5), (5, outputs)]]
    labels = normal(9) if outputs == 1 else np.arange(9, dtype=np.float32) % 3
    examples = Labelled(Inputs(normal(9, 2), places.astype(np.float32)), labels, np.abs(normal(9)))
    rows = np.array([8, 0, 3, 4, 1, 6, 5])
    exact = [each.astype(np.float64) for each in [steps, *(n for layer in layers for n in layer)]]

    def loss():
        table = exact[0] * gains[:, None]
        for curve in (table[:4], table[4:7]):
            curve[:] = curve.cumsum(axis=0) - curve.cumsum(axis=0).mean(axis=0)
        vectors = [np.interp(at, range(11), unit) for at in places[rows].T for unit in table.T]
        values = np.column_stack([*vectors, examples.inputs.plain[rows]]) * kept((7, 8), 0.1, key)
        for place in (1, 2):
            values = values @ exact[2 * place - 1] + exact[2 * place]
            values = gelu(values) if activation == "gelu" else np.maximum(values, 0)
            values = values * kept(values.shape, 0.25, key + place * perceptron._LAYER_STRIDE)
        values = values @ exact[-2] + exact[-1]
        if outputs == 1:
            return np.mean(examples.weights[rows] * (values[:, 0] - labels[rows]) ** 2 / 2)
        chosen = log_softmax(values, axis=1)[range(7), labels[rows].astype(int)]
        return -np.mean(examples.weights[rows] * chosen)

    net = Perceptron(np.empty_like(steps), layers)
    gradient = Perceptron(np.empty_like(steps), [Layer(*map(np.empty_like, n)) for n in layers])
    kernels.accumulate(steps, gains, edges, net.vectors)
    backpropagate(params, net, gradient, examples, rows, key)
    kernels.accumulate_back(gradient.vectors, gains, edges)
    founds = [gradient.vectors, *(part for layer in gradient.layers for part in layer)]
    for values, found in zip(exact, founds, strict=True):
        assert np.abs(found).max() > 0.01
        for place in np.ndindex(values.shape):
            before = loss()
            values[place] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(found[place], rel=1e-3, abs=1e-4)
            values[place] -= 1e-7


def test_dropout_keeps_the_mean_and_has_no_pattern():
    mask = kept((1000, 256), 0.3, 7)
    assert mask.mean() == pytest.approx(1, abs=0.01)
    assert np.abs((mask == 0).mean(axis=0) - 0.3).max() < 0.06
    assert np.abs(np.corrcoef(mask.T) - np.eye(256)).max() < 0.17


def test_adam_is_adamw(normal):
    optimizer, values, first, second = Optimizer(5), np.zeros(5), 0, 0
    for step in range(1, 20):
        optimizer.gradient[:] = gradient = normal(5)
        optimizer.step(0.1, 0.5)
        first, second = 0.9 * first + 0.1 * gradient, 0.99 * second + 0.01 * gradient**2
        direction = first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.99**step))
        values = values * (1 - 0.1 * 0.5) - 0.1 * direction
    np.testing.assert_allclose(optimizer.values, values, atol=1e-5)


def test_soap_finds_the_small_difference_of_two_like_columns(normal):
    common, y = normal(1000), normal(1000)
    table = frame(np.c_[common, common + y / 30])
    soap, adam = (fit(table, y, epochs=20, embedding=0, optimizer=n) for n in ("soap", "adam"))
    assert error(soap, table, y) < 0.5 * error(adam, table, y)


def test_it_learns_an_interaction_from_the_weighted_rows(normal):
    table, is_real = frame(normal(2000, 2)), np.arange(2000) < 1000
    y = table["x0"] * table["x1"]
    assert error(fit(table, np.where(is_real, y, -y), weight=is_real + 1e-3), table, y) < 0.1


def test_embeddings_learn_a_jagged_curve_and_many_levels(normal):
    codes = np.arange(4000) % 200
    table = frame(normal(4000, 1)).assign(shop=pd.Categorical(codes.astype(str)))
    for y in (np.sin(12 * table["x0"]), normal(200)[codes]):
        embedded, plain = (fit(table[:3000], y[:3000], epochs=8, embedding=n) for n in (4, 0))
        assert error(embedded, table[3000:], y[3000:]) < 0.4 * error(plain, table[3000:], y[3000:])


def test_places_stay_within_their_columns():
    shops = [f"s{n % 20}" for n in range(99)] + ["rare"]
    table = pd.DataFrame({"size": np.arange(100.0), "shop": pd.Categorical(shops)})
    embedding = Embedding.fit(table, "scaled", NetworkParams(bins=3))
    new = {"size": [-1e3, 16.5, 1e3, 66], "shop": pd.Categorical(["s0", "rare", "new", None])}
    assert embedding.edges == [0, 4, 25]
    places = embedding(pd.DataFrame(new)).places
    np.testing.assert_allclose(places, [[0, 5], [0.5, 4], [3, 4], [2, 4]], atol=1e-5)


def test_noise_gets_many_short_members_and_a_smooth_target_few_long_ones(normal, rates):
    table, noise = frame(normal(1500, 4)), normal(1500)
    budget = most_steps(NetworkParams(**SMALL), 1000)
    model = fit(table[:1000], noise[:1000])
    assert len(model.members) == 8 and len(rates) < 0.7 * budget
    assert error(model, table[1000:], noise[1000:]) < 1.03 * noise[1000:].var()
    rates.clear()
    model = fit(table[:1000], (np.sin(2 * table["x0"]) * table["x1"])[:1000])
    assert len(model.members) == 2 and 0.9 * budget < len(rates) <= budget + 2


def test_stated_epochs_and_members_are_kept(normal, rates):
    table, y = frame(normal(400, 2)), normal(400)
    assert len(fit(table, y, epochs=5, batch_size=20, learning_rate=0.01).members) == 1
    assert len(rates) == 100 and np.argmax(rates) in (14, 15)
    assert max(rates) == pytest.approx(0.01, rel=0.02) and rates[-1] < 2e-4
    assert len(fit(table, y, epochs=5, batch_size=20, members=3).members) == 3
    assert len(rates) == 400
    assert [len(fit(table, y, members=n).members) for n in (1, 11)] == [1, 11]


@pytest.mark.parametrize("rows", [1, 2, 7, 40])
@pytest.mark.parametrize("layers", [[], [8]])
def test_tiny_tables_with_constant_columns_and_an_absent_class(normal, rows, layers):
    table = frame(normal(rows, 1)).assign(same=1.0, empty=np.nan)
    model = fit(table, 2 * (np.arange(rows) % 2), classes=3, layers=layers, effort=0.1)
    shares = model.predict(table.assign(same=5.0, empty=1e30))
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert (shares[:, 1] < 0.4).all()


def test_a_seed_repeats_and_the_file_predicts_the_same(normal):
    table = frame(normal(200, 2)).assign(shop=pd.Categorical((np.arange(200) % 30).astype(str)))
    first, again, other = (fit(table, table["x0"], seed=n, effort=0.1) for n in (0, 0, 1))
    assert np.array_equal(first.predict(table), NETWORK.decode(again.encode()).predict(table))
    assert not np.array_equal(first.predict(table), other.predict(table))


def test_it_halts(normal):
    (halt := Event()).set()
    with pytest.raises(CancelledError):
        fit(frame(normal(50, 2)), normal(50), halt=halt)


@pytest.mark.parametrize(
    "params", [{}, {"members": 6}, {"epochs": 30}, {"epochs": 9, "members": 6}]
)
def test_a_draft_is_a_third_of_the_work(params):
    data = SimpleNamespace(target=Target(np.zeros(1)), features=SimpleNamespace(width=20))
    spec = spec_of(**params)
    whole, draft = (NETWORK.work(n, data, 5000) for n in (spec, NETWORK.draft(spec, data)))
    assert 0.3 < draft / whole < 0.4
    assert NETWORK.work(replace(spec, params=params | {"layers": [512]}), data, 5000) > whole


@pytest.mark.parametrize(
    "wrong", [{"effort": 0}, {"members": 0}, {"embedding": -1}, {"bins": 1}, {"optimizer": "sgd"}]
)
def test_wrong_parameters_are_named(wrong):
    with pytest.raises(Exception, match=next(iter(wrong))):
        NetworkParams(**wrong)


def test_the_config_lists_the_defaults():
    listed = yaml.safe_load((Path(__file__).parents[2] / "conf/model/neural_net.yaml").read_text())
    defaults = asdict(NetworkParams())
    assert listed["neural_net"]["params"] == defaults | {"layers": list(defaults["layers"])}


def test_a_stored_ensemble_still_predicts_the_same():
    model = NETWORK.decode((Path(__file__).parent / "fixtures/network_ensemble.zip").read_bytes())
    table = pd.DataFrame({"size": [1.5, 4.7, 99.0], "shop": pd.Categorical(["s19", "s2", "new"])})
    np.testing.assert_allclose(model.predict(table), [1.69835, 0.02735, 1.99602], atol=1e-4)
