"""The estimators that tune themselves."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest
from scipy import sparse
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import (
    GroupKFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.utils.estimator_checks import check_estimator

from boosting import AutoGBTClassifier, AutoGBTRegressor, GBTRegressor
from boosting.auto import folds as auto_folds
from boosting.auto.course import Course
from boosting.auto.folds import race_rows
from boosting.table.labels import Labels

QUICK = {"effort": 0.2, "n_jobs": 1}


def sales(rows=400, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(1, 3, (rows, 3)), columns=["price", "size", "noise"])
    shop = random.integers(12, size=rows)
    y = 3 * X.price / X["size"] + np.sin(shop) + 0.1 * random.normal(size=rows)
    X["shop"], X["same"], X["id"] = shop.astype(str), 1, [f"{seed}-{n}" for n in range(rows)]
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(random.integers(99, size=rows), "D")
    X.loc[::13, "noise"] = np.nan
    return X, y.to_numpy()


@pytest.fixture(scope="module")
def regressor():
    return AutoGBTRegressor(n_jobs=1).fit(*sales())


@pytest.fixture(scope="module")
def classifier():
    X, y = sales()
    y = np.array(["low", "middle", "high"])[np.digitize(y, [2.5, 3.5])]
    y[0] = "once"
    return AutoGBTClassifier(**QUICK).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [AutoGBTClassifier, AutoGBTRegressor])
def test_scikit_learns_checks(kind):
    check_estimator(kind(effort=0.1))


def test_it_beats_the_defaults_and_knows_its_error(regressor):
    new, truth = sales(2000, 1)
    plain = GBTRegressor().fit(*sales())
    ours, theirs = (np.std(each.predict(new) - truth) for each in (regressor, plain))
    assert ours < 0.6 * theirs
    assert ours < regressor.cv_score_ < 1.5 * ours


def test_it_says_what_it_chose(regressor):
    entrants, lines = regressor.entrants_, regressor.summary().splitlines()
    assert len(entrants) > 3 and sum(each.weight for each in entrants) == pytest.approx(1)
    assert all(line.startswith(each.name) for each, line in zip(entrants, lines[1:], strict=False))
    assert "rmse" in lines[0] and f"{regressor.cv_score_:.4g}" in lines[-1]
    shares = dict(zip(regressor.feature_names_in_, regressor.feature_importances_, strict=True))
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares["price"], shares["size"], shares["shop"]) > shares["noise"]


def test_contributions_add_up(regressor, classifier):
    new = sales(20, 1)[0]
    np.testing.assert_allclose(regressor.contributions(new).sum(axis=1), regressor.predict(new))
    powers = np.exp(classifier.contributions(new).sum(axis=2))
    shares = powers / powers.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(shares, classifier.predict_proba(new))


def test_files_and_pickles_keep_everything(regressor, classifier, tmp_path):
    new, path = sales(20, 1)[0], tmp_path / "auto"
    for fitted in regressor, classifier:
        fitted.save_model(path)
        for copy in type(fitted)().load_model(path), pickle.loads(pickle.dumps(fitted)):
            np.testing.assert_array_equal(copy.predict(new), fitted.predict(new))
            np.testing.assert_array_equal(copy.contributions(new), fitted.contributions(new))
            assert copy.summary() == fitted.summary()
    assert list(classifier.classes_) == ["high", "low", "middle", "once"]
    with pytest.raises(ValueError, match="holds a classifier"):
        AutoGBTRegressor().load_model(path)
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(tmp_path / "part", "w") as part:
        part.writestr("ensemble.json", whole.read("ensemble.json"))
    with pytest.raises(ValueError, match=r"damaged.*lacks 0\.model"):
        AutoGBTClassifier().load_model(tmp_path / "part")


def test_threads_and_the_kind_of_frame_change_nothing(regressor):
    X, y = sales()
    other = AutoGBTRegressor(n_jobs=2).fit(pyarrow.table(X), y)
    np.testing.assert_array_equal(other.predict(X), regressor.predict(X))


def test_noise_does_not_score_above_chance():
    """The best of several drafts at its best round would, on most tables."""
    leads = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(120, 8)), np.arange(120) % 2
        leads.append(np.log(2) - AutoGBTClassifier(effort=0.5).fit(X, y).cv_score_)
    assert np.mean(leads) < 0


def test_groups_keep_the_score_honest():
    random = np.random.default_rng(0)
    person = np.arange(600) // 10
    X, y = pd.DataFrame({"person": person.astype(str)}), random.normal(size=60)[person]
    assert AutoGBTRegressor(**QUICK).fit(X, y).cv_score_ < 0.4 * y.std()
    for cv in None, 4, GroupKFold(3):
        assert AutoGBTRegressor(cv=cv, **QUICK).fit(X, y, groups=person).cv_score_ > 0.8 * y.std()
    with pytest.raises(ValueError, match="would leak"):
        AutoGBTRegressor(cv=list(RepeatedKFold().split(X))).fit(X, y, groups=person)


@pytest.mark.parametrize(
    ("cv", "is_scored"),
    [
        (TimeSeriesSplit(3), True),
        (LeaveOneOut(), True),
        (RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), True),
        (ShuffleSplit(3, test_size=0.5, random_state=0), False),
        ([(range(100), range(100, 150))], False),
    ],
    ids=lambda each: type(each).__name__,
)
def test_any_folds_serve_but_only_separate_ones_give_a_score(cv, is_scored):
    X, y = sales(150)
    fitted = AutoGBTRegressor(cv=cv, **QUICK).fit(X, y)
    assert fitted.score(*sales(200, 1)) > 0.7
    assert np.isfinite(fitted.cv_score_) == is_scored


def test_many_small_folds_merge_without_leaking():
    rows = np.zeros((120, 1))
    _, folds = race_rows(TimeSeriesSplit(20), rows, Labels(rows[:, 0]), False, 0)
    assert len(folds) == 5 and folds[0].valid.max() == 119
    assert all(each.train.max() < each.valid.min() for each in folds)


def test_a_metric_chooses_and_scores():
    X, y = sales()
    assert 0.9 < AutoGBTClassifier(metric="auc", **QUICK).fit(X, y > 3).cv_score_ <= 1
    by_median = AutoGBTRegressor(metric="mae", **QUICK).fit(X, y)
    assert by_median.entrants_[0].model.params.objective == "reg:absoluteerror"
    rising, falling = (
        AutoGBTClassifier(metric=lambda y, p, s=sign: s * log_loss(y, p), **QUICK).fit(X, y > 3)
        for sign in (-1, 1)
    )
    assert rising.cv_score_ == -falling.cv_score_


def test_weights_count_in_any_unit():
    X, y = sales()
    weight = np.where(np.arange(len(y)) < 100, 0, np.linspace(1, 2, len(y)))
    small, large = (
        AutoGBTRegressor(**QUICK).fit(X, np.where(weight, y, junk), weight * unit).predict(X)
        for junk, unit in [(0, 2.0**-20), (1e6, 2.0**20)]
    )
    np.testing.assert_array_equal(small, large)


def test_a_large_table_races_on_a_sample_and_fits_all_rows(monkeypatch):
    monkeypatch.setattr(auto_folds, "_LEAST_SAMPLE", 200)
    sizes, fit, heat = {}, Course.fit, Course.heat

    def noting(name, method):
        return lambda self, *given: sizes.update({name: len(self.labels.y)}) or method(self, *given)

    monkeypatch.setattr(Course, "fit", noting("fit", fit))
    monkeypatch.setattr(Course, "heat", noting("heat", heat))
    assert AutoGBTRegressor(**QUICK).fit(*sales(1000)).score(*sales(200, 1)) > 0.9
    assert sizes == {"heat": 200, "fit": 1000}


@pytest.mark.parametrize("rows", [2, 3, 10])
def test_tiny_tables(rows):
    X, y = sales(rows)
    assert np.isfinite(AutoGBTRegressor().fit(X, y).predict(X)).all()
    shares = AutoGBTClassifier().fit(X, np.arange(rows) % 3).predict_proba(X)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_tables_without_variety_and_sparse_ones():
    X, y = np.ones((150, 2)), np.arange(150.0)
    np.testing.assert_allclose(AutoGBTRegressor().fit(X, y).predict(X), y.mean(), rtol=0.02)
    np.testing.assert_allclose(
        AutoGBTRegressor().fit(sales(150)[0], X[:, 0]).predict(sales(5)[0]), 1
    )
    X = sparse.random_array((200, 10), density=0.3, rng=0)
    assert AutoGBTRegressor().fit(X, X @ y[:10]).score(X, X @ y[:10]) > 0.95


@pytest.mark.parametrize(
    ("params", "more", "message"),
    [
        ({"effort": 0}, {}, "effort must be"),
        ({"metric": "acu"}, {}, "Did you mean 'auc'"),
        ({"metric": "ndcg"}, {}, "is for ranking"),
        ({"metric": f1_score}, {}, "continuous"),
        ({"metric": lambda y, p: 1.0}, {}, "not clear whether a higher"),
        ({"cv": 1}, {}, "number of folds"),
        ({"cv": "5"}, {}, r"folds \(cv\) as a whole number"),
        ({"n_jobs": "all"}, {}, "n_jobs must be"),
        ({}, {"groups": [1, 2]}, "groups must name a group for each of the 50 rows"),
        ({}, {"groups": [1] * 50}, "more than 1 group"),
    ],
)
def test_bad_input_is_named(params, more, message):
    X, y = sales(50)
    with pytest.raises(ValueError, match=message):
        AutoGBTClassifier(**params).fit(X, y > 3, **more)


def test_a_stored_file_still_opens():
    """Never rewrite the fixture. Its models have every kind of derived column."""
    stored = Path(__file__).parent / "fixtures" / "ensemble-format-1"
    expected = json.loads(stored.with_suffix(".json").read_text())
    loaded = AutoGBTRegressor().load_model(stored.with_suffix(".model"))
    predictions = loaded.predict(pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(predictions, expected["predictions"], rtol=1e-12)
