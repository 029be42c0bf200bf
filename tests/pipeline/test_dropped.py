"""A dropped column reaches only the steps that name it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError
from pipeline.cache.fingerprints import digest

OWN = """
import features

def total(table, **_): return table.select_dtypes("number").sum(axis=1).to_frame("z")
def pattern(table): return table.filter(regex="^(x|late)").sum(axis=1).to_frame("z")
def by_item(table): return table[["late", "x"]].sum(axis=1).to_frame("z")
def by_attribute(table): return table.late.to_frame("z")
def by_row(table): return table.apply(lambda row: row["late"], axis=1).to_frame("z")
def by_eval(table): return table.eval("late * 2").to_frame("z")
def by_step(table): return features.derive(table, {"z": "late + 1"})
def by_time(table): return table.get("t").to_frame("z")
def misspelt(table): return table["lates"].to_frame()

@features.pooled
def pooled(table, fit): return total(table)

@features.cross_fitted
def fitted(table, train, target): return total(table) + total(train)["z"].mean()

@features.rowwise
def past(table, source, cutoff):
    return features.as_of(table, source, cutoff=cutoff).pipe(total)
"""
TIMED = {"time": "t"}


def table(seed):
    """The seed changes only the dropped columns."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"id": range(40), "t": range(40), "x": fixed.random(40), "y": np.arange(40.0)}
    )
    rows = rows.assign(x2=fixed.random(40), shop=fixed.choice(list("ab"), 40))
    return rows.assign(
        late=random.random(40), mean=random.random(40), tag=random.choice(list("uv"), 40)
    )


def step(name, **args):
    return {"step": name, "args": args}


HIDDEN, SUM = {"hidden": True}, step("row_statistics", statistics="sum")
COPY = step("derive", columns={"copy": "late"}) | HIDDEN


@pytest.fixture
def made(toy):
    Path("own.py").write_text(OWN)

    def features(steps, seed, competition=None, drop=("late", "mean", "tag")):
        rows, roles = table(seed), {"drop": list(drop), **(competition or {})}
        side, tables = {"more": rows[["id", "late", "x"]]}, {"more": {"static": True}}
        experiment = toy(rows, None, side, roles, tables=tables, features={"a": steps})
        return experiment.dataset("a").features.train

    return features


@pytest.mark.parametrize(
    ("steps", "competition"),
    [
        (step("row_statistics", statistics=["mean"], prefix="late"), {}),
        ([COPY, step("derive", columns={"next": "copy + 1"}) | HIDDEN, SUM], {}),
        ([step("own.py:by_item") | HIDDEN, step("own.py:total") | {"prefix": "all_"}], {}),
        (step("log"), {}),
        (step("svd", components=1), {}),
        (step("count"), {}),
        (step("one_hot", min_count=1), {}),
        (step("target_encode"), {}),
        (step("group_statistics", by="shop", statistics="mean"), {}),
        (step("transform", transformer="sklearn.preprocessing.MinMaxScaler"), {}),
        (step("lookup", source="main", by="x"), {}),
        (step("lookup", source="more", by="id"), {}),
        (step("as_of", source="main", by="shop"), TIMED),
        (step("as_of", source="history", by="shop"), TIMED),
        (step("own.py:past", source="history"), TIMED),
        *((step(f"own.py:{name}"), {}) for name in ("total", "pattern", "pooled", "fitted")),
    ],
)
def test_steps_that_do_not_name_it(made, steps, competition):
    assert digest(made(steps, 1, competition)) == digest(made(steps, 2, competition))
    assert digest(made(steps, 1, competition, drop=[])) != digest(made(steps, 2, competition, []))


@pytest.mark.parametrize(
    ("steps", "competition"),
    [
        (step("row_statistics", statistics="sum", columns=["late"]), {}),
        (step("row_statistics", statistics="sum") | {"uses": "late"}, {}),
        ([COPY, SUM | {"uses": "late"}], {}),
        ([COPY, step("log", columns="copy")], {}),
        ([step("group_statistics", by="tag", columns="x") | HIDDEN, SUM], {}),
        (step("derive", columns={"z": "2 * LATE"}), {}),
        (step("count", columns=[["shop", "tag"]]), {}),
        (step("lookup", source="more", by="id", columns="late"), {}),
        (step("aggregate", source="history", by="shop", statistics={"late": "max"}), TIMED),
        (step("own.py:total", column="late"), {}),
        *((step(f"own.py:by_{way}"), {}) for way in ("item", "attribute", "row", "eval", "step")),
    ],
)
def test_steps_that_name_it(made, steps, competition):
    assert digest(made(steps, 1, competition)) != digest(made(steps, 2, competition))


def test_the_time_is_no_default_column_but_a_function_has_it(made):
    sums = made(step("row_statistics", statistics="sum"), 1, TIMED).shared["row_sum"]
    np.testing.assert_allclose(sums, table(1)["x"] + table(1)["x2"])
    assert list(made(step("own.py:by_time"), 1, TIMED).shared["z"]) == list(range(40))


def test_mistakes(made):
    with pytest.raises(UserError, match="Did you mean 'late'"):
        made(step("own.py:misspelt"), 1)
    with pytest.raises(UserError, match=r"features\.a\.uses.*Did you mean 'late'"):
        made(step("log") | {"uses": ["lates"]}, 1)
