import inspect
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import boosting
from boosting import GBTClassifier, GBTRanker, GBTRegressor
from boosting.estimators import MoreParams
from boosting.params import ALIASES, Params
from tests.boosting.tables import few_valued, labels_for, mixed


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [GBTClassifier, GBTRegressor])
def test_scikit_learns_checks(kind):
    check_estimator(kind())


def test_xgboosts_own_parameters_carry_over():
    X, signal = few_valued(0, 2000)
    X, y = np.nan_to_num(X, nan=-999), labels_for("multi", signal)
    theirs = xgboost.XGBClassifier(
        n_estimators=5, eta=0.2, max_depth=3, alpha=2, missing=-999, base_score=0.5
    )
    ours = GBTClassifier(**theirs.get_params())
    np.testing.assert_allclose(
        ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-5
    )
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)


def test_a_search_in_worker_processes_over_a_keyword_parameter():
    X, y = few_valued(1)
    pipeline = make_pipeline(
        StandardScaler(), GBTRegressor(n_estimators=20, booster="dart", eta=0.1)
    )
    search = GridSearchCV(pipeline, {"gbtregressor__rate_drop": [0.0, 1.0]}, cv=2, n_jobs=2).fit(
        X, y
    )
    assert search.best_params_ == {"gbtregressor__rate_drop": 0.0}
    assert len(set(search.cv_results_["mean_test_score"])) == 2


@pytest.mark.parametrize("classes", [["no", "yes"], ["b", "a", "c"], [False, True], [10, -5, 7]])
def test_labels_of_any_type_with_early_stopping_and_a_file(classes, tmp_path, capsys):
    frame, signal = mixed(2, 900)
    y = pd.Series(np.array(classes)[signal.argsort().argsort() * len(classes) // 900])
    fitted = GBTClassifier(early_stopping_rounds=3, max_depth=4, missing=8)
    fitted.fit(frame[:600], y[:600], eval_set=[(frame[600:], y[600:])], verbose=2)
    assert "[2]\tvalidation_0-" in capsys.readouterr().out
    (curve,) = fitted.evals_result()["validation_0"].values()
    assert (fitted.best_iteration, fitted.best_score) == (np.argmin(curve), min(curve))
    assert fitted.classes_.tolist() == sorted(classes)
    assert fitted.score(frame[600:], y[600:]) > 1.3 / len(classes)
    fitted.save_model(tmp_path / "model")
    loaded = GBTClassifier().load_model(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(frame), fitted.predict_proba(frame))
    assert np.array_equal(loaded.predict(frame), fitted.predict(frame))
    assert (loaded.best_iteration, loaded.max_depth) == (fitted.best_iteration, 4)


def test_continuing_keeps_the_classes_that_a_batch_lacks():
    X, signal = few_valued(3)
    y = np.array(list("abc"))[labels_for("multi", signal)]
    first = GBTClassifier(n_estimators=3).fit(X, y)
    second = GBTClassifier(n_estimators=2).fit(X[y != "a"], y[y != "a"], xgb_model=first)
    assert np.array_equal(second.predict_proba(X, iteration_range=(0, 3)), first.predict_proba(X))
    assert second.get_booster().num_round == 5


def test_a_classifier_turns_a_users_margins_into_probabilities():
    X, signal = few_valued(4)
    own = GBTClassifier(objective=lambda y, m: (expit(m) - y, expit(m) * expit(-m)), n_estimators=4)
    built_in = GBTClassifier(base_score=0.5, n_estimators=4)
    np.testing.assert_allclose(
        *(each.fit(X, signal > 0).predict_proba(X) for each in (own, built_in)), atol=1e-5
    )


def test_queries_in_any_of_three_forms():
    X, signal = few_valued(5)
    y, qid = labels_for("multi", signal), np.arange(600) // 20
    by_id = GBTRanker(n_estimators=5).fit(X, y, qid=qid, eval_set=[(X, y)], eval_qid=[qid])
    by_size = GBTRanker(n_estimators=5).fit(X, y, group=[20] * 30)
    frame = pd.DataFrame(X).assign(qid=qid)
    by_column = GBTRanker(n_estimators=5).fit(frame, y)
    assert np.array_equal(by_id.predict(X), by_size.predict(X))
    assert np.array_equal(by_id.predict(X), by_column.predict(frame))
    assert by_column.score(frame, y) == pytest.approx(by_id.best_score)


def test_a_linear_models_importance_covers_categorical_columns():
    frame = pd.DataFrame({"noise": np.sin(np.arange(200)), "kind": ["a", "b"] * 100})
    fitted = GBTRegressor(booster="gblinear").fit(frame, frame["kind"] == "a")
    np.testing.assert_allclose(fitted.feature_importances_, [0, 1], atol=1e-3)


def test_linear_coefficients_reproduce_predictions():
    X, y = few_valued(6, missing=0)
    fitted = GBTRegressor(booster="gblinear").fit(X, y + 5)
    np.testing.assert_allclose(X @ fitted.coef_ + fitted.intercept_, fitted.predict(X), atol=1e-6)
    assert not hasattr(GBTRegressor(n_estimators=1).fit(X, y), "coef_")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_estimator": 5}, "Did you mean 'n_estimators'"),
        ({"eta": 0.1, "learning_rate": 0.2}, "contradicts"),
        ({"objective": "reg:squarederror"}, "objective for classes"),
        ({"num_parallel_tree": 4}, "not supported"),
    ],
)
def test_bad_parameters_are_named(params, message):
    X, signal = few_valued(7)
    with pytest.raises(ValueError, match=message):
        boosting.GBTClassifier(**params).fit(X, signal > 0)


@pytest.mark.parametrize("estimator", [GBTClassifier, GBTRanker, GBTRegressor])
def test_editors_and_help_show_every_parameter(estimator):
    listed = set(inspect.signature(estimator).parameters) - {"kwargs"}
    typed = {ALIASES.get(name, name) for name in listed | MoreParams.__optional_keys__}
    assert {each.name for each in fields(Params)} - typed == {"refit"}  # which needs folds
    assert all(f"\n    {name}: " in estimator.__doc__ for name in listed)
