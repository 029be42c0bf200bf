import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import boosting
from boosting import storage, threads
from boosting.boosters import refitting
from boosting.trees.linear_forest import LinearForest
from tests.boosting.leaf_reference import refitted_margins, smooth_table
from tests.boosting.tables import labels_for

SMALL = {"max_depth": 3, "num_round": 5}
X, SIGNAL = smooth_table(0, 600)
NEW, NEW_SIGNAL = smooth_table(1, 2000)


@pytest.mark.parametrize("is_linear", [False, True])
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softprob"])
def test_leaves_are_fitted_round_by_round_on_the_new_rows(objective, is_linear, monkeypatch):
    monkeypatch.setattr(refitting, "_ROUTED", 1500)
    y, weight = labels_for(objective, SIGNAL), np.random.default_rng(0).uniform(0.5, 2, len(X))
    params = SMALL | {"objective": objective, "linear_tree": is_linear, "reg_alpha": 0.1}
    old = boosting.train(params, X[:300], y[:300], subsample=0.7)
    content = storage.dumps(old)
    new = boosting.refit(old, X, y, weight=weight, eta=0.4)
    expected = refitted_margins(new, X, y, weight, NEW[:99])
    np.testing.assert_allclose(new.predict(NEW[:99], output_margin=True), expected, atol=1e-5)
    assert storage.dumps(old) == content and new.params.eta == 0.4
    before, after = (LinearForest.of(model.body).forest.nodes for model in (old, new))
    assert np.array_equal(before[["feature", "threshold"]], after[["feature", "threshold"]])
    stored = storage.loads(storage.dumps(new))[0]
    np.testing.assert_allclose(stored.contributions(NEW[:99]).sum(axis=-1), expected, atol=1e-5)


@pytest.mark.parametrize(
    "params",
    [
        {"path_smooth": 20},
        {"objective": "count:poisson", "linear_tree": True},
        {"objective": "reg:gamma"},
        {"objective": "reg:pseudohubererror"},
        {"objective": "binary:logistic", "scale_pos_weight": 3},
        {"objective": "rank:ndcg"},
        {"objective": "multi:softprob", "num_class": 19},
        {"objective": lambda y, margin: (margin - y, np.full(len(y), 2.0))},
    ],
    ids=lambda each: "-".join(x for x in each.values() if isinstance(x, str)),
)
def test_the_same_rows_give_the_same_model(params):
    y = labels_for(str(params.get("objective")).replace("rank", "multi"), SIGNAL)
    rows = {"qid": np.arange(len(y)) // 20}
    rows["base_margin"] = None if "num_class" in params else SIGNAL / 9
    old = boosting.train(SMALL | params, X, y, **rows)
    new = boosting.refit(old, X, y, **rows)
    np.testing.assert_allclose(new.contributions(NEW[:50]), old.contributions(NEW[:50]), atol=1e-4)


def test_sparse_rows_serve_and_a_leaf_without_rows_adds_nothing():
    table, y = np.array([[0.0], [1], [2], [3]]), np.array([0.0, 4, 8, 20])
    old = boosting.train({"num_round": 1, "eta": 1, "reg_lambda": 0}, table, y)
    new = boosting.refit(old, sparse.csr_array(table), y + 1, weight=[1, 1, 1, 0])
    assert new.predict(table).tolist() == [1, 5, 9, 5]


@pytest.mark.parametrize("is_linear", [False, True])
def test_cv_scores_as_before_and_predicts_better(is_linear, monkeypatch):
    params = SMALL | {"linear_tree": is_linear, "num_round": 150, "early_stopping_rounds": 10}
    plain, again = (boosting.cv(params, X, SIGNAL, 3, refit=each) for each in (False, True))
    assert np.array_equal(plain.oof, again.oof) and plain.curves == again.curves
    assert np.std(again.predict(NEW) - NEW_SIGNAL) < np.std(plain.predict(NEW) - NEW_SIGNAL)
    eta = round(1 - 0.7 ** np.sqrt(1.5), 6)
    by_hand = boosting.refit(plain.models[1], X, SIGNAL, eta=eta)
    np.testing.assert_allclose(again.models[1].predict(NEW), by_hand.predict(NEW), atol=1e-6)
    monkeypatch.setattr(threads, "_cores", lambda: 6)
    threaded = boosting.cv(params, X, SIGNAL, 3, refit=True, nthread=6)
    assert np.array_equal(threaded.predict(NEW), again.predict(NEW))


def test_rows_outside_a_fold_stay_unseen():
    fold, other = [(np.arange(200), np.arange(200, 400))], np.r_[SIGNAL[:400], np.zeros(200)]
    one, two = (boosting.cv(SMALL, X, y, fold, refit=True).predict(NEW) for y in (SIGNAL, other))
    assert np.array_equal(one, two)


@pytest.mark.parametrize("nothing", [None, pd.DataFrame(index=X.index)], ids=["None", "empty"])
def test_a_fold_may_have_no_columns_of_its_own(nothing):
    shared, own = X[["a", "b"]], [nothing, X[["c"]]]
    result = boosting.cv(SMALL, shared, SIGNAL, 2, fold_columns=own, refit=True)
    each = [model.predict(X) for model in result.models]
    assert [model.schema.names for model in result.models] == [("a", "b"), ("a", "b", "c")]
    assert np.array_equal(result.predict(shared, own), sum(each) / 2)
    with pytest.raises(ValueError, match=r"fold_columns\[0\] has no column"):
        boosting.cv(SMALL, None, SIGNAL, 2, fold_columns=own)


@pytest.mark.parametrize(
    "other",
    [
        {"booster": "dart"},
        {"booster": "gblinear"},
        {"objective": "reg:quantileerror"},
        {"monotone_constraints": {"a": 1}},
    ],
    ids=str,
)
def test_what_cannot_be_refitted_is_refused_by_name(other):
    with pytest.raises(ValueError, match="refit=True needs"):
        boosting.cv(other, X, SIGNAL, refit=True)
    with pytest.raises(ValueError, match="refit needs"):
        boosting.refit(boosting.train(other, X, SIGNAL, num_round=0), X, SIGNAL)


def test_bad_calls_are_refused():
    with pytest.raises(ValueError, match="refit needs the folds of cv"):
        boosting.train({"refit": True}, X, SIGNAL)
    model = boosting.train(SMALL, X, SIGNAL > 0, objective="binary:logistic")
    with pytest.raises(ValueError, match="needs labels"):
        boosting.refit(model, X, SIGNAL)
    with pytest.raises(ValueError, match="eta must be"):
        boosting.refit(model, X, SIGNAL > 0, eta=-1)
    with pytest.raises(ValueError, match="overflowed"):
        boosting.refit(boosting.train(SMALL, X, SIGNAL), X, SIGNAL * 1e60)


def test_an_estimator_can_load_a_refitted_model_and_fit_again(tmp_path):
    boosting.cv(SMALL, X, SIGNAL, 2, refit=True).models[0].save(tmp_path / "model")
    assert (
        boosting.GBTRegressor().load_model(tmp_path / "model").fit(X, SIGNAL).score(X, SIGNAL) > 0
    )
