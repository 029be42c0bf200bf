import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.linear_model import ElasticNet, QuantileRegressor

import boosting
from boosting import threads

LINEAR = {"booster": "gblinear", "num_round": 12}


def sample(objective="reg:squarederror", rows=500, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(0.3, 1, (rows, 6)).astype(np.float32)
    X[random.random(X.shape) < 0.3] = 0
    signal = X @ [0.8, -0.5, 0.3, 0, 0, 0.1] + random.normal(0, 0.5, rows)
    y = {
        "binary:logistic": signal > 0,
        "multi:softprob": np.digitize(signal, [-0.5, 0.5]),
        "count:poisson": random.poisson(np.exp(signal / 2)),
        "reg:tweedie": random.poisson(np.exp(signal / 2)),
        "reg:gamma": np.exp(signal / 2),
    }.get(objective, signal)
    return X, y.astype(float)


def frame(rows=400, levels="abcd", seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "before": random.normal(size=rows),
            "level": random.choice([*levels, None], rows),
            "lone": random.choice(["yes", None], rows),
            "after": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
        }
    )
    y = X.before + 2 * (X.level == "b") - X.lone.notna() + X.after.fillna(0)
    return X, y.to_numpy(float) + random.normal(0, 0.1, rows)


@pytest.mark.parametrize(
    "objective",
    [
        "reg:squarederror",
        "reg:gamma",
        "reg:tweedie",
        "count:poisson",
        "binary:logistic",
        "multi:softprob",
    ],
)
@pytest.mark.parametrize("penalty", [{}, {"lambda": 0.1}, {"alpha": 0.03, "lambda": 0.01}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_matches_xgboost(objective, penalty, form):
    X, y = sample(objective)
    X[::7, 1] = np.nan
    weight = np.random.default_rng(1).uniform(0.5, 3, len(y)) if penalty else None
    params = {"booster": "gblinear", "objective": objective, "updater": "coord_descent"}
    params |= {"base_score": 0.5, "nthread": 1} | penalty
    params |= {"multi:softprob": {"num_class": 3}, "binary:logistic": {"scale_pos_weight": 2}}.get(
        objective, {}
    )
    data = xgboost.DMatrix(X, y, weight=weight)
    expected = xgboost.train(params, data, 8).predict(data)
    model = boosting.train(params, form(X), y, weight=weight, num_round=8)
    np.testing.assert_allclose(model.predict(form(X)), expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("selector", ["cyclic", "shuffle"])
def test_reaches_the_elastic_net(selector):
    X, y = sample()
    params = {"alpha": 0.05, "lambda": 0.05, "eta": 1, "feature_selector": selector}
    model = boosting.train(LINEAR | params, X, y, num_round=40, updater="shotgun")
    expected = ElasticNet(alpha=0.1, l1_ratio=0.5, tol=1e-10).fit(X.astype(float), y).coef_
    np.testing.assert_allclose(model.body.weights[:, 0], expected, atol=1e-6)
    assert (model.body.weights[3:5] == 0).all()


@pytest.mark.parametrize("quantile", [0.5, 0.9])
def test_quantile_loss_is_minimised_at_any_scale(quantile):
    X, y = sample()
    params = {"objective": "reg:quantileerror", "quantile_alpha": quantile, "num_round": 150}
    found = boosting.train(LINEAR | params, X, y * 1e6).predict(X) / 1e6
    best = QuantileRegressor(quantile=quantile, alpha=0).fit(X, y).predict(X)

    def loss(prediction):
        return np.maximum(quantile * (y - prediction), (quantile - 1) * (y - prediction)).mean()

    assert loss(found) < 1.005 * loss(best)


def test_levels_are_indicators_and_missing_values_add_nothing():
    X, y = frame()
    encoded = np.column_stack(
        [X.before, pd.get_dummies(X.level), X.lone.notna(), X.after.fillna(0)]
    ).astype(float)
    model = boosting.train(LINEAR, X, y)
    np.testing.assert_allclose(
        model.predict(X), boosting.train(LINEAR, encoded, y).predict(encoded), atol=1e-6
    )
    np.testing.assert_array_equal(
        model.predict(X.assign(level="unseen")), model.predict(X.assign(level=None))
    )


def test_contributions_are_centred_and_add_up():
    X, y = frame()
    weight = np.linspace(1, 5, len(y))
    model = boosting.train(
        LINEAR, X, np.digitize(y, [-1, 1]), weight=weight, objective="multi:softprob"
    )
    parts = model.body.contributions(model.schema.encode(X))
    assert parts.shape == (len(y), 3, 5)
    np.testing.assert_allclose(parts.sum(2) + model.start, model.predict(X, output_margin=True))
    np.testing.assert_allclose(np.average(parts[..., :-1], 0, weight), 0, atol=1e-12)


def test_continuing_penalises_the_total_weights():
    X, y = sample()
    params = LINEAR | {"alpha": 0.03, "lambda": 0.2, "feature_selector": "shuffle"}
    first = boosting.train(params, X, y, num_round=5)
    continued = boosting.train(params, X, y, num_round=7, init_model=first)
    np.testing.assert_allclose(
        continued.predict(X), boosting.train(params, X, y).predict(X), atol=1e-6
    )


def test_continuing_with_more_levels():
    first = boosting.train(LINEAR, *frame(levels="c"))
    X, y = frame(seed=1)
    same = boosting.train(LINEAR, X, y, init_model=first, num_round=0)
    np.testing.assert_allclose(same.predict(X), first.predict(X))
    better = boosting.train(LINEAR, X, y, init_model=first, num_round=60)
    assert np.std(better.predict(X) - y) < 0.11


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_threads_change_nothing(objective, form, monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)
    X, y = sample(objective, 30_000)
    one, three = (
        boosting.train(LINEAR, form(X), y, objective=objective, nthread=count, num_round=3).body
        for count in (1, 3)
    )
    np.testing.assert_array_equal(one.weights, three.weights)
    other = boosting.train(LINEAR, X.astype(float), y, objective=objective, num_round=3).body
    np.testing.assert_allclose(one.weights, other.weights, atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_infinities_are_refused(form):
    X, y = sample()
    model = boosting.train(LINEAR, X, y)
    X[17, 2] = -np.inf
    with pytest.raises(ValueError, match="infinity"):
        boosting.train(LINEAR, form(X), y)
    with pytest.raises(ValueError, match="infinity"):
        model.predict(form(X))
    with pytest.raises(ValueError, match="infinity"):
        model.body.contributions(form(X))
