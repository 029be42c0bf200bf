"""`gbt.refit` and `gbt.linear_tree` in a run."""

import pytest

from boosting.training import cross_validation
from pipeline.models.specs import choose_models
from pipeline.models.stage import train_model
from tests.boosting.leaf_reference import smooth_table

X, SIGNAL = smooth_table(0, 1500)
TABLE = X.assign(y=SIGNAL, id=X.index, day=X.index % 10)
GBT = {"num_round": 80, "max_depth": 3, "early_stopping_rounds": 10, "linear_tree": True}


@pytest.fixture
def trained(toy):
    def train(refit, /, **cv):
        cv = {"scheme": "plain", "n_folds": 3} | cv
        test, roles = TABLE[500:].drop(columns="y"), {"time": "day"} if "period" in cv else {}
        experiment = toy(TABLE[:500], test, competition=roles, gbt=GBT | {"refit": refit}, cv=cv)
        spec = choose_models(experiment.settings)["gbt"]
        data = experiment.dataset(spec.groups)
        return train_model("gbt", spec, data, experiment.cache), data

    return train


@pytest.fixture
def refits(monkeypatch):
    calls, refitted = [], cross_validation.refitted
    monkeypatch.setattr(cross_validation, "refitted", lambda *a: calls.append(a) or refitted(*a))
    return calls


def test_only_test_gains_from_a_refit(trained):
    (plain, _), (again, data) = trained(False), trained(True)
    for one, other in zip(plain.predictions.valid, again.predictions.valid, strict=True):
        assert (one == other).all()
    errors = [(each.predictions.test - SIGNAL[500:]).std() for each in (plain, again)]
    assert errors[1] < errors[0]
    assert (again.fitted.predict(data) == again.predictions.test).all()


def test_a_plans_own_refit_takes_its_place(trained, refits):
    plain, again = (trained(each, refit=True)[0].predictions.test for each in (False, True))
    assert (plain == again).all() and not refits


def test_a_lone_fold_is_refitted_but_not_its_inner_split(trained, refits):
    trained(True, scheme="forward", n_folds=1, period=2, refit=False)
    ((_, _, _, training, _, _),) = refits
    assert training.all()
