"""`predict` adds a side table's new file, or replaces the table, only where that is certain."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import UserError
from pipeline.config import read_settings
from pipeline.serving.refresh import Refresh

OLD = pd.DataFrame({"shop": list("aabbc"), "day": [1, 2, 2, 3, 4], "amount": [5, 5, 6, 7, 8]})
COUNT = {
    "step": "aggregate",
    "args": {"source": "sales", "by": "shop", "statistics": {"*": "count"}},
}
LATER, NEW_SHOP = OLD.assign(day=OLD["day"] + 4, amount=9), OLD[:2].assign(shop="z")
DATED = {"known": "day"}


def refreshed(new, shops="a", mode=None, table=None, step=COUNT, old=OLD):
    roles = {"name": "toy", "task": "regression", "target": "y", "id": "id", "metric": "rmse"}
    keys = {"competition": roles, "cv": {"scheme": "plain"}, "blend": {"method": "mean"}}
    settings = read_settings(keys | {"tables": {"sales": table or {}}, "features": {"g": step}})
    rows = Refresh("sales", settings, {"sales": old}, pd.DataFrame({"shop": list(shops)}))
    return sorted(rows.table(new, new, mode).itertuples(index=False))


def together(*frames):
    return sorted(pd.concat(frames).itertuples(index=False))


def test_what_is_certain():
    assert refreshed(OLD[::-1]) == refreshed(OLD, mode="append") == together(OLD)
    assert refreshed(pd.concat([LATER, OLD])) == together(OLD, LATER)
    assert refreshed(NEW_SHOP, "z") == together(OLD, NEW_SHOP)
    assert refreshed(OLD[:2], "a") == together(OLD)
    assert refreshed(LATER, table=DATED) == together(OLD, LATER)
    assert refreshed(pd.concat([OLD[3:], LATER]), table=DATED) == together(OLD, LATER)


@pytest.mark.parametrize(
    "case",
    [
        {"new": LATER},
        {"new": OLD[1:]},
        {"new": OLD[:0]},
        {"new": OLD.assign(amount=[4, 5, 6, 7, 8])},
        {"new": OLD.assign(day=OLD["day"] + 1), "table": DATED},
        {"new": OLD.assign(day=2), "old": OLD.assign(day=1), "table": DATED},
        {"new": OLD.assign(day=OLD["day"] + 4), "table": DATED},
        {"new": LATER[::2], "old": OLD[::2], "table": DATED},
        {"new": NEW_SHOP, "shops": "za"},
        {"new": NEW_SHOP, "shops": "z", "step": COUNT | {"args": COUNT["args"] | {"by": None}}},
        {"new": NEW_SHOP, "shops": "z", "step": COUNT | {"step": "own.py:count"}},
    ],
)
def test_what_is_not_stops_until_the_key_is_set(case):
    new, old = case["new"], case.get("old", OLD)
    with pytest.raises(UserError, match=r"tables\.sales\.refresh=append"):
        refreshed(**case)
    assert refreshed(**case, mode="replace") == together(new)
    assert refreshed(**case, mode="append") == together(old, new)


def test_an_update_replaces_the_keys_that_it_has():
    assert refreshed(LATER[:1], mode="update") == together(OLD[2:], LATER[:1])


def test_the_key_is_given_to_the_command():
    random = np.random.default_rng(0)
    sales = pd.DataFrame({"shop": random.integers(0, 20, 100), "age": random.integers(0, 9, 100)})
    rows = pd.DataFrame({"id": range(200), "shop": random.integers(0, 20, 200)})
    train = rows.assign(y=np.bincount(sales["shop"], minlength=20)[rows["shop"]])[:150]
    files = {"old/train": train, "old/test": rows[150:], "old/sales": sales}
    files |= {"new/test": rows[150:], "new/sales": sales.assign(age=sales["age"] + 1)}
    for name, table in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        table.to_csv(f"{name}.csv", index=False)
    Path("configs/competition").mkdir(parents=True)
    Path("configs/competition/toy.yaml").write_text(
        "# @package _global_\ncompetition: {name: toy, task: regression, target: y, id: id, "
        "metric: rmse, drop: [shop], files: {sample: null}}\ntables: {sales: {}}"
    )
    run = pipeline.run("toy", "model=gbt", "cv=plain", data_dir="old", features={"g": COUNT})

    def predict(*words):
        keys = {"command": "predict", "run": run.output_dir, "data_dir": "new"}
        return pipeline.run("flights", *words, **keys).submission["y"]

    np.testing.assert_allclose(predict("tables.sales.refresh=replace"), run.submission["y"])
    assert predict("tables.sales.refresh=append").mean() > run.submission["y"].mean() + 1
    for words, message in {
        (): "sales.refresh",
        ("tables.sale.refresh=append",): "Did you mean 'sales'",
        ("tables.sales.refresh=apend",): "Did you mean 'append'",
    }.items():
        with pytest.raises(UserError, match=message):
            predict(*words)
