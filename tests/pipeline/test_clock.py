import numpy as np
import pandas as pd
import pytest

from pipeline.audit.checks import audit
from pipeline.errors import UserError

ROWS = pd.DataFrame({"id": range(200), "day": np.arange(200) // 4, "key": np.arange(200) % 4})
ROWS["y"] = ROWS["key"] + np.random.default_rng(0).normal(size=200)
TRAIN, TEST = ROWS[:160], ROWS[160:].drop(columns="y").reset_index(drop=True)
TIMED = {"time": "day"}
FORWARD = {"scheme": "forward", "n_folds": 2, "period": 10}
ORIGIN = {"scheme": "origin", "n_folds": 1}
ENCODED = {"a": {"step": "target_encode", "args": {"columns": "key"}}}
HISTORY = {"source": "history", "by": "key", "statistics": {"y": "mean"}}


@pytest.mark.parametrize("test", [TEST.drop(columns="day"), TEST.assign(day=np.nan)])
def test_test_needs_a_time_only_where_a_cutoff_is_used(toy, test):
    whole, lacking = (toy(TRAIN, each, competition=TIMED, cv=FORWARD) for each in (TEST, test))
    np.testing.assert_equal(lacking.plan.folds, whole.plan.folds)
    assert lacking.dataset(["columns"]).features.test.names == ["key"]
    for keys in ({"cv": FORWARD, "features": ENCODED}, {"cv": ORIGIN}):
        with pytest.raises(UserError, match=r"competition\.time.*test"):
            toy(TRAIN, test, competition=TIMED, **keys)


def test_a_label_known_before_its_cutoff_names_the_key_to_set(toy):
    late = toy(TRAIN, TEST, competition=TIMED | {"cutoff": "day + 1"}, cv=FORWARD, features=ENCODED)
    with pytest.raises(UserError, match=r"Set competition\.known"):
        late.dataset("a")


@pytest.mark.parametrize(
    ("key", "value"), [("stride", 0), ("horizon", 0), ("gap", 10), ("origin", 39)]
)
def test_a_forecast_that_would_be_empty_names_its_key(toy, key, value):
    with pytest.raises(UserError, match=rf"cv\.{key}"):
        toy(TRAIN, TEST, competition=TIMED, cv=ORIGIN | {key: value})


def test_a_horizon_shorter_than_tests_is_noticed(toy, caplog):
    toy(TRAIN, TEST, competition=TIMED, cv=ORIGIN)
    assert "horizon" not in caplog.text
    toy(TRAIN, TEST, competition=TIMED, cv=ORIGIN | {"horizon": 7})
    assert "12 test rows lie beyond cv.horizon" in caplog.text


def test_a_steady_forecast_has_no_drift(toy):
    groups = {"a": {"step": "aggregate", "args": HISTORY}}
    made = toy(TRAIN, TEST, competition=TIMED, cv=ORIGIN, features=groups)
    found = {each.check: each.status for each in audit(made.settings, made.tables)}
    assert found["drift"] == "passed"


def test_a_time_may_be_the_query_too(toy):
    groups = {"a": {"step": "derive", "args": {"columns": {"weekday": "day % 7"}}}}
    made = toy(TRAIN, TEST, competition=TIMED | {"query": "day"}, cv=FORWARD, features=groups)
    assert list(made.dataset("a").features.train.shared["weekday"]) == list(TRAIN["day"] % 7)
