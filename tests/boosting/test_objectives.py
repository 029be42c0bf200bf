import numpy as np
import pytest
from scipy.special import expit, logsumexp

import boosting
from boosting.arrays import padded
from boosting.boosters.base import Gradients
from boosting.growers.gradients import as_floats
from boosting.jit.team import assemble
from boosting.problem import Problem
from boosting.table.labels import Labels
from tests.boosting.tables import few_valued, labels_for

SETTINGS = {
    "reg:pseudohubererror": {"huber_slope": 2},
    "reg:quantileerror": {"quantile_alpha": 0.8},
    "reg:tweedie": {"tweedie_variance_power": 1.3},
}
# Each takes margins shaped (output, row).
LOSSES = {
    "reg:squarederror": lambda m, y: (m[0] - y) ** 2 / 2,
    "reg:absoluteerror": lambda m, y: abs(m[0] - y),
    "reg:quantileerror": lambda m, y: np.maximum(0.8 * (y - m[0]), 0.2 * (m[0] - y)),
    "reg:pseudohubererror": lambda m, y: 4 * np.sqrt(1 + ((m[0] - y) / 2) ** 2),
    "count:poisson": lambda m, y: np.exp(m[0]) - y * m[0],
    "reg:gamma": lambda m, y: y * np.exp(-m[0]) + m[0],
    "reg:tweedie": lambda m, y: y * np.exp(-0.3 * m[0]) / 0.3 + np.exp(0.7 * m[0]) / 0.7,
    "binary:logistic": lambda m, y: np.logaddexp(0, m[0]) - y * m[0],
    "multi:softprob": lambda m, y: logsumexp(m, axis=0) - m[y, np.arange(len(y))],
}
# XGBoost's deliberate inflations of the hessian.
HESSIAN_FACTORS = {"multi:softprob": 2, "count:poisson": np.exp(0.7)}
KINKED = "reg:absoluteerror", "reg:quantileerror"


@pytest.mark.parametrize("objective", LOSSES)
def test_derivatives_match_finite_differences(objective):
    random, loss, step = np.random.default_rng(0), LOSSES[objective], 1e-4
    y, weight = labels_for(objective, random.normal(size=100) * 2), random.uniform(0.5, 2, 100)
    margins = random.normal(size=(3 if "multi" in objective else 1, 100)) * 2
    params = boosting.Params.parse(SETTINGS.get(objective, {}), objective=objective)
    problem = Problem(
        params, [], Labels(y, weight), np.ones(100, bool), margins[:, 0], [padded(margins)]
    )
    with assemble(1) as team:
        pairs = Gradients(problem).at(team, padded(margins), 0)
    for output, found in enumerate(as_floats(pairs)[:, :100]):
        nudge = step * (np.arange(len(margins)) == output)[:, None]
        above, at, below = (loss(margins + sign * nudge, y) * weight for sign in (1, 0, -1))
        curvature = (above - 2 * at + below) / step**2 * HESSIAN_FACTORS.get(objective, 1)
        np.testing.assert_allclose(found[:, 0], (above - below) / (2 * step), rtol=1e-5, atol=3e-7)
        expected = weight if objective in KINKED else curvature
        if objective == "reg:pseudohubererror":  # The parabola that is level where the error is 0.
            expected = (above - below) / (2 * step) / (margins[0] - y)
        np.testing.assert_allclose(found[:, 1], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("objective", LOSSES)
def test_the_start_minimises_the_loss(objective):
    X, signal = few_valued(1)
    y, weight = labels_for(objective, signal), np.random.default_rng(1).uniform(0.1, 3, len(X))
    params = SETTINGS.get(objective, {}) | {"objective": objective, "num_round": 0}
    start = boosting.train(params, X, y, weight=weight).start

    def total(margin):
        return LOSSES[objective](np.repeat(margin[:, None], len(y), axis=1), y) @ weight

    for nudge in np.vstack([np.eye(len(start)), -np.eye(len(start))]) * 1e-3:
        assert total(start) < total(start + nudge)


@pytest.mark.parametrize("seed", range(4))
def test_each_leaf_takes_the_quantile_of_its_rows(seed):
    X, y = few_valued(seed)
    y, weight = np.round(y, seed), np.random.default_rng(seed).uniform(0.1, 3, len(X))
    params = {"objective": "reg:quantileerror", "quantile_alpha": 0.8, "eta": 1, "num_round": 1}
    model = boosting.train(params, X, y, weight=weight)
    predictions = model.predict(X)
    assert len(np.unique(predictions)) > 2
    for value in np.unique(predictions):
        rows = predictions == value
        best = np.quantile(y[rows], 0.8, weights=weight[rows], method="inverted_cdf")
        assert value == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_softmax_without_any_penalty_does_not_diverge(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30_000, 8)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(3 * X[:, 3]) + random.normal(size=30_000) / 10
    rows = X[:20_000], np.digitize(signal, [-1, 0, 1, 5])[:20_000]
    params = {"objective": "multi:softprob", "lambda": 0, "min_child_weight": 0, "num_round": 45}
    assert boosting.train(params, *rows, eval_set=[rows]).best_score < 0.32


def test_a_users_function_replaces_the_built_in_derivatives():
    X, signal = few_valued(2)
    y = labels_for("binary:logistic", signal)

    def logistic(y_true, margin):
        return expit(margin) - y_true, expit(margin) * expit(-margin)

    own = boosting.train({"objective": logistic, "num_round": 5}, X, y)
    built_in = boosting.train(
        {"objective": "binary:logistic", "base_score": 0.5, "num_round": 5}, X, y
    )
    np.testing.assert_allclose(own.predict(X), built_in.predict(X, output_margin=True), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, m: (m[:5], m[:5]), "shape"),
        (lambda y, m: (m * np.nan, m + 1), "NaN"),
        (lambda y, m: (m, m - 1), "negative"),
    ],
)
def test_a_faulty_function_is_named(function, message):
    with pytest.raises(ValueError, match=message):
        boosting.train({"objective": function}, *few_valued(3))
