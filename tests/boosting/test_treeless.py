"""What gblinear and the additive booster promise alike."""

import numpy as np
import pytest

import boosting


@pytest.fixture(params=["gblinear", "additive"])
def params(request):
    return {"booster": request.param, "num_round": 30}


def sample(rows=400, seed=0):
    random = np.random.default_rng(seed)
    X = random.integers(0, 6, (rows, 4)).astype(float)
    return X, X @ [1, -1, 0.5, 0] + random.normal(size=rows)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror", "multi:softprob"])
def test_a_fold_is_a_fit_on_its_rows(params, objective):
    X, y = sample()
    y = np.digitize(y, [0, 2]) if objective == "multi:softprob" else y
    params |= {"objective": objective, "lambda": 0.1}
    weight = np.linspace(0, 2, len(y))
    result = boosting.cv(params, X, y, 3, weight=weight)
    for (rows, valid), model in zip(result.folds, result.models, strict=True):
        expected = boosting.train(params, X[rows], y[rows], weight=weight[rows]).predict(X[valid])
        np.testing.assert_allclose(result.oof[valid], expected, atol=1e-5)
        np.testing.assert_allclose(model.predict(X[valid]), expected, atol=1e-5)


def test_early_stopping_keeps_the_best_round(params):
    (X, y), (other, truth) = sample(), sample(seed=1)
    params |= {"eta": 0.1}
    truth = (truth + truth.mean()) / 2
    model = boosting.train(params, X, y, eval_set=[(other, truth)], early_stopping_rounds=3)
    assert 1 < model.num_round < 27
    assert model.best_score == pytest.approx(np.sqrt(np.mean((model.predict(other) - truth) ** 2)))
    shorter = boosting.train(params, X, y, num_round=model.num_round)
    np.testing.assert_array_equal(model.predict(other), shorter.predict(other))


def test_base_margin_is_an_offset(params):
    X, y = sample()
    offset = np.sin(np.arange(len(y)))
    model = boosting.train(params, X, y, base_margin=offset)
    expected = boosting.train(params, X, y - offset, base_score=0).predict(X) + offset
    np.testing.assert_allclose(model.predict(X, base_margin=offset), expected, atol=1e-5)


def test_a_users_objective(params):
    X, y = sample()
    own = boosting.train(params, X, y, objective=lambda y, found: (found - y, np.ones(len(y))))
    expected = boosting.train(params, X, y, base_score=0).predict(X)
    np.testing.assert_allclose(own.predict(X), expected, atol=1e-5)


@pytest.mark.parametrize("objective", ["rank:pairwise", "rank:ndcg"])
def test_ranking(params, objective):
    X, y = sample(1000)
    grades, queries = np.digitize(y, [0, 2, 4]), np.arange(len(y)) // 20
    found = boosting.train(params, X, grades, qid=queries, objective=objective).predict(X)
    assert np.corrcoef(found, X @ [1, -1, 0.5, 0])[0, 1] > 0.95


def test_constant_labels_and_one_row(params):
    X, _ = sample()
    np.testing.assert_allclose(boosting.train(params, X, np.full(len(X), 3.0)).predict(X), 3)
    np.testing.assert_allclose(boosting.train(params, X[:1], [3.0]).predict(X), 3)


def test_overflow_is_an_error(params):
    X, y = sample()
    with pytest.raises(ValueError, match="overflowed"):
        boosting.train(params, X, y * 1e100)


def test_monotone_constraints_are_refused(params):
    with pytest.raises(ValueError, match="monotone_constraints"):
        boosting.train(params, *sample(), monotone_constraints=(1,))


@pytest.mark.parametrize(("name", "value"), [("alpha", 1), ("max_bin", 5000)])
def test_the_additive_booster_refuses_what_it_cannot_honour(name, value):
    with pytest.raises(ValueError, match=name):
        boosting.train({"booster": "additive", name: value}, *sample())
