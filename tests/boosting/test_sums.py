"""Integer sums against float64 ones, where some rows are far smaller than the rest."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import boosting
from boosting.growers.hist.grower import HistGrower
from boosting.growers.sampling import is_sampled, tree_key
from boosting.trees.forest import LEAF
from tests.boosting.tables import SKEWED, few_valued, labels_for, same_trees, skewed

ROWS = 60_000


def derivatives(objective, margins, y):
    """Shaped (output, row), like the margins."""
    if objective == "binary:logistic":
        p = expit(margins)
        return p - y, p * (1 - p)
    if objective == "multi:softprob":
        p = softmax(margins, axis=0)
        return p - (y == np.arange(len(p))[:, None]), 2 * p * (1 - p)
    if objective == "count:poisson":
        return np.exp(margins) - y, np.exp(margins + 0.7)
    return margins - y, np.ones_like(margins)


def leaves_of(tree, X):
    at = np.zeros(len(X), int)
    while (inner := tree.nodes["feature"][at] != LEAF).any():
        feature, threshold, left = (tree.nodes[key][at] for key in ("feature", "threshold", "left"))
        at = np.where(inner, left + (X[np.arange(len(X)), feature] >= threshold), at)
    return at


@pytest.fixture
def widths(monkeypatch):
    """Whether each tree went wide."""
    found, grow = [], HistGrower.grow

    def noting(grower, *arguments):
        trees = grow(grower, *arguments)
        found.extend(grower._memory[0].value.fixed.scales["wide"])
        return trees

    monkeypatch.setattr(HistGrower, "grow", noting)
    monkeypatch.setattr("boosting.boosters.fused.can_fuse", lambda problem: False)
    return found


@pytest.mark.parametrize("case", SKEWED)
@pytest.mark.parametrize("more", [{}, {"subsample": 0.6}, {"tree_method": "exact"}], ids=str)
def test_every_leaf_is_within_the_documented_bound(case, more, monkeypatch):
    monkeypatch.setattr("boosting.objectives.regression._count_unit", lambda labels: 1.0)
    params, X, y, weight = skewed(case, ROWS // 2)
    params |= {"num_round": 8, "eta": 1, "max_depth": 3} | more
    model = boosting.train(params, X, y, weight=weight)
    margins, outputs = np.repeat(model.start[:, None], len(y), axis=1), len(model.start)
    limit = model.params.max_delta_step or np.inf
    for number in range(model.body.tree_count):
        if not (output := number % outputs):
            pairs = np.array(derivatives(model.params.objective, margins, y))
        with np.errstate(over="ignore"):
            key = tree_key(np.int64(0), np.int64(number))
            used = is_sampled(key, np.arange(len(y)), model.params.subsample)
        g, h = pairs[:, output] * used * (1 if weight is None else weight)
        tree = model.body.slice(number, number + 1)
        at, is_leaf = leaves_of(tree, X), tree.nodes["feature"] == LEAF
        G, H, size, count = (np.bincount(at, x)[is_leaf] for x in (g, h, abs(g), used))
        expected = np.clip(-G / (H + 1), -limit, limit)
        by_row = 2.0**-16 if model.objective.is_classification else 2.0**-23
        error_g = by_row * size + count * abs(g).sum() * 2.0**-60
        error_h = by_row * H + count * h.sum() * 2.0**-60
        bound = (error_g + abs(expected) * error_h) / (H + 1)
        assert (abs(tree.nodes["value"][is_leaf] - expected) <= bound).all()
        margins[output] += tree.nodes["value"][at]


@pytest.mark.parametrize("case", ["light rows", "small targets", "outlier", "rare counts"])
def test_small_rows_get_their_splits(case, widths):
    params, X, y, weight = skewed(case, ROWS)
    params |= {"num_round": 60, "eta": 1, "lambda": 0, "min_child_weight": 0, "max_depth": 5}
    found = boosting.train(params, X, y, weight=weight).predict(X)
    for level in range(1, 4):
        rows = (X[:, 0] == 1) & (X[:, 1] == level)
        assert found[rows].mean() == pytest.approx(y[rows].mean(), rel=0.01)
    assert any(widths)


def test_rows_of_a_fraction_of_a_unit_add_up_without_wide_sums(widths):
    """Each has a third of a unit of hessian, and together they weigh enough for two leaves."""
    X = np.repeat([[0.0], [1], [2]], ROWS // 3, axis=0)
    y, weight = 1000 * (X[:, 0] == 2) + np.arange(ROWS) % 2, np.where(X[:, 0], 2.0**-12 / 3, 20)
    model = boosting.train({"num_round": 1, "eta": 1}, X, y, weight=weight)
    mass = weight[-1] * ROWS / 3
    assert model.predict([[2], [1]]) - 0.5 == pytest.approx([1000 * mass / (mass + 1), 0], abs=0.01)
    assert not any(widths)


def test_a_rate_of_one_in_ten_million():
    X, rates = np.arange(3.0)[:, None], np.array([0.5, 1e-7, 3e-7])
    model = boosting.train({"objective": "reg:logistic"}, X, rates, weight=np.full(3, 1e9))
    assert model.predict(X) == pytest.approx(rates, rel=1e-3)


@pytest.mark.parametrize(
    "objective", ["reg:squarederror", "binary:logistic", "multi:softprob", "count:poisson"]
)
def test_ordinary_data_stays_narrow(objective, widths):
    X, signal = few_valued(0, ROWS)
    weight = np.random.default_rng(0).lognormal(size=ROWS)
    boosting.train(
        {"num_round": 10}, X, labels_for(objective, signal), weight=weight, objective=objective
    )
    assert widths and not any(widths)


@pytest.mark.parametrize("case", SKEWED)
def test_any_number_of_threads_rounds_alike(many_cores, case):
    params, X, y, weight = skewed(case, ROWS)
    params |= {"num_round": 3, "eta": 1, "subsample": 0.8}
    assert same_trees(*(boosting.train(params, X, y, weight=weight, nthread=n) for n in (1, 3)))
