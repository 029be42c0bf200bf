"""Rounds that are made in one call of a kernel are those that are made one at a time."""

import numpy as np
import pytest

import boosting
from boosting.boosters import fused
from tests.boosting.tables import labels_for, mixed

SAMPLED = {"num_round": 150, "eta": 0.05, "subsample": 0.8, "colsample_bytree": 0.8}


def both_ways(monkeypatch, fit):
    calls, make_rounds = [], fused.make_rounds
    monkeypatch.setattr(fused, "make_rounds", lambda *given: calls.append(0) or make_rounds(*given))
    found, count = fit(), len(calls)
    monkeypatch.setattr(fused, "can_fuse", lambda problem: False)
    expected = fit()
    assert 0 < count == len(calls)
    return found, expected


def assert_same(found, expected):
    for own, other in zip(found.body, expected.body, strict=True):
        assert own.tobytes() == other.tobytes()
    assert found.evals_result == expected.evals_result


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softprob"])
@pytest.mark.parametrize("depth", [2, 12])  # The deep trees outgrow their first memory.
def test_a_fit_with_eval_sets(monkeypatch, objective, depth):
    X, signal = mixed(depth, 3000)
    y, params = labels_for(objective, signal), SAMPLED | {"objective": objective}
    params |= {"max_depth": depth, "min_child_weight": 0.01, "num_round": 300 // depth}
    held = [(X[2500:], y[2500:]), (X[:70], y[:70])]
    fit = lambda: boosting.train(params, X[:2500], y[:2500], eval_set=held)  # noqa: E731
    assert_same(*both_ways(monkeypatch, fit))


@pytest.mark.parametrize("objective", ["reg:squarederror", "multi:softprob"])
def test_folds_that_stop_early(monkeypatch, objective):
    X, signal = mixed(0)
    params = SAMPLED | {"objective": objective, "eta": 0.2, "early_stopping_rounds": 20}
    y = labels_for(objective, signal)
    found, expected = both_ways(monkeypatch, lambda: boosting.cv(params, X, y, 3))
    assert found.best_iteration < 120
    np.testing.assert_array_equal(found.oof, expected.oof)
    for own, other in zip(found.models, expected.models, strict=True):
        assert_same(own, other)
