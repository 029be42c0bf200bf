"""Careless configs that must not leak."""

import numpy as np
import pandas as pd
import pytest

from features import Labels
from pipeline import UserError

TRAIN = pd.DataFrame({"id": range(40), "t": np.arange(40) // 2, "y": np.arange(40.0), "x": 1})
TEST = TRAIN.drop(columns="y").assign(id=lambda rows: rows["id"] + 40)


def names(experiment):
    return experiment.dataset(experiment.settings.groups).features.train.names


def test_an_outcome_that_test_has_only_as_an_empty_column(toy):
    rare = [1, *[np.nan] * 39]
    train, test = TRAIN.assign(paid=TRAIN["y"], rare=rare), TEST.assign(paid=np.nan, rare=np.nan)
    competition = {"columns": {"filled": "coalesce(paid, 0)"}}
    assert names(toy(train, test, competition=competition)) == ["t", "x", "rare"]


def test_the_date_of_the_outcome_where_there_is_no_test(toy):
    competition = {"time": "t", "known": "closed"}
    train = TRAIN.assign(closed=TRAIN["t"] + TRAIN["y"])
    assert names(toy(train, competition=competition)) == ["x"]


def test_the_name_of_the_file_that_a_row_came_from(toy):
    competition = {"files": {"train": ["good.csv", "bad.csv"], "test": None}}
    train = TRAIN.assign(file=["good.csv", "bad.csv"] * 20)
    assert names(toy(train, competition=competition)) == ["t", "x"]


def test_the_target_in_a_table_that_is_joined_by_id(toy):
    keys = {"features": {"a": {"step": "lookup", "args": {"source": "more", "by": "id"}}}}
    keys["tables"] = {"more": {"columns": {"double": "2 * y"}}}
    side = {"more": TRAIN[["id", "y"]].assign(size=3)}
    assert names(toy(TRAIN, TEST, side, **keys)) == ["t", "x", "more_size"]


@pytest.mark.parametrize("child", [{"known": "day"}, {"static": True}])
def test_an_undated_parent_of_a_dated_table(toy, child):
    side = {"orders": pd.DataFrame({"order": [1], "refunded": 1, "x": 1})}
    side["items"] = pd.DataFrame({"order": [1], "day": 0})
    tables = {"orders": {}, "items": child | {"parent": {"table": "orders", "by": "order"}}}
    step = {"step": "lookup", "args": {"source": "items", "by": "x"}}
    with pytest.raises(UserError, match=r"tables\.orders has no date"):
        names(toy(TRAIN, TEST, side, {"time": "t"}, tables=tables, features={"a": step}))


@pytest.mark.parametrize("seed", range(5))
def test_when_a_step_is_refitted_depends_on_nothing_later(seed):
    random = np.random.default_rng(seed)
    cutoff = np.sort(random.integers(200, size=600))
    known, values = cutoff + random.integers(5, size=600), random.choice([0, 1, np.nan], 600)

    def teachers(n):
        labels = Labels.of(values[:n], known=known[:n], cutoff=cutoff[:n])
        return {row: list(fit) for fit, rows in labels.splits() for row in rows if row < 300}

    assert teachers(300) == teachers(450) == teachers(600)
    assert len(teachers(300)) > 200


def test_rows_after_all_labels_learn_from_them_all():
    labels = Labels.of([*[1] * 500, None, None], known=range(502))
    fit, rows = list(labels.splits())[-1]
    assert len(fit) == 500 and list(rows) == [500, 501]
