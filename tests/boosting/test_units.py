"""A model does not depend on its target's unit, and learns whatever the target's size or ties."""

import numpy as np
import pytest

import boosting
from tests.boosting.tables import same_trees

RANDOM = np.random.default_rng(0)
X = RANDOM.random((900, 3))
SIGNAL = np.sin(6 * X[:, 0]) + 2 * X[:, 1] * X[:, 2] + RANDOM.normal(size=900) / 10
ON_LOGS = "reg:gamma", "reg:tweedie", "count:poisson"
AS_IS = "reg:squarederror", "reg:absoluteerror", "reg:quantileerror", "reg:pseudohubererror"
WAYS = [
    *({"tree_method": method} for method in ("hist", "approx", "exact", "local")),
    {"rate_drop": 0.2, "grow_policy": "prune"},
    {"booster": "gblinear", "lambda": 0.01},
    {"booster": "additive"},
]


@pytest.mark.parametrize("objective", AS_IS + ON_LOGS)
@pytest.mark.parametrize("way", WAYS, ids=str)
def test_units_and_offsets_change_nothing(objective, way):
    y = np.exp(SIGNAL / 2) if objective in ON_LOGS else SIGNAL
    params = way | {"objective": objective, "num_round": 6, "early_stopping_rounds": 2}

    def fitted(unit, offset=0.0):
        labels = y * unit + offset
        model = boosting.train(params, X[:600], labels[:600], eval_set=[(X[600:], labels[600:])])
        return (model.predict(X[:600]) - offset) / unit

    expected = fitted(1)
    assert np.corrcoef(expected, y[:600])[0, 1] > 0.6
    for change in [(3e-21,), (7e18,), *([] if objective in ON_LOGS else [(1, 1e8)])]:
        np.testing.assert_allclose(fitted(*change), expected, atol=1e-5)


@pytest.mark.parametrize("objective", ["reg:tweedie", "count:poisson"])
def test_counts_in_another_unit_are_the_same_counts(objective):
    y = np.random.default_rng(1).poisson(np.exp(SIGNAL - 2))
    ones, parts = (
        boosting.cv({"objective": objective}, X, y * u, 2, num_round=5) for u in (1, 1e-4)
    )
    np.testing.assert_allclose(parts.oof * 1e4, ones.oof, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_decision_trees_least_decrease_is_in_the_targets_unit(unit):
    plain, scaled = (
        boosting.DecisionTreeRegressor(min_impurity_decrease=0.01 * u**2).fit(X, SIGNAL * u)
        for u in (1, unit)
    )
    assert 2 < scaled.get_n_leaves() == plain.get_n_leaves() < 30


def test_a_target_too_small_for_float32_is_refused():
    with pytest.raises(ValueError, match="y varies by less than"):
        boosting.train({}, X, SIGNAL * 1e-44)


@pytest.mark.parametrize("objective", [*AS_IS[1:], *ON_LOGS[1:]])
def test_held_out_labels_have_no_say_in_a_folds_units(objective):
    y, folds = np.exp(SIGNAL), [(np.arange(450), np.arange(450, 900))]
    plain, changed = (
        boosting.cv({"objective": objective, "num_round": 3}, X, labels, folds).models[0]
        for labels in (y, y * np.repeat([1, 1000], 450))
    )
    assert same_trees(plain, changed)


@pytest.mark.parametrize("slope", [None, 1, 1e-3])
@pytest.mark.parametrize("booster", ["gbtree", "gblinear", "additive"])
def test_pseudo_huber_learns_large_targets_despite_outliers(booster, slope):
    clean = 3e6 + 1e6 * X[:, 0]
    y = clean + 1e4 * np.cos(np.arange(900)) + 1e9 * (np.arange(900) % 50 == 0)
    params = {"objective": "reg:pseudohubererror", "huber_slope": slope, "booster": booster}
    errors = boosting.train(params, X - 0.5, y).predict(X - 0.5) - clean
    assert np.median(np.abs(errors)) < 2e4


def test_a_continued_model_keeps_its_slope():
    params = {"objective": "reg:pseudohubererror", "num_round": 2}
    first = boosting.train(params, X, SIGNAL)
    more = boosting.train(params, X, 3 * SIGNAL, init_model=first)
    assert more.params.huber_slope == first.params.huber_slope > 0


STEPS = np.round(10 + 20 * X[:, 1])
TIED = {
    "top": np.where(X[:, 0] > 0.75, 100 - STEPS, 100),
    "bottom": np.where(X[:, 0] > 0.75, STEPS, 0),
    "middle": STEPS * np.sign(X[:, 0] - 0.5) * (abs(X[:, 0] - 0.5) > 0.35),
    "stars": np.clip(np.round(2 + 6 * X[:, 0] - X[:, 1]), 1, 5),
}


@pytest.mark.parametrize("ties", TIED)
@pytest.mark.parametrize("level", [0.1, 0.5, 0.9, None])
def test_tied_targets_are_learnt(ties, level):
    y, objective = TIED[ties], "reg:quantileerror" if level else "reg:absoluteerror"
    model = boosting.train({"objective": objective, "quantile_alpha": level}, X, y)
    loss = boosting.metrics.get_metric(f"quantile@{level or 0.5}")
    assert loss(y, model.predict(X)) < 0.1 * loss(y, np.full(len(y), model.start[0]))
