"""The neighbour searches against brute force, and measurement on tables of any odd columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from pipeline.folds import lookalikes
from pipeline.folds.groups import find_groups
from pipeline.settings.validation import Validation


@pytest.mark.parametrize("columns", [1, 5, lookalikes.MOST_COLUMNS])
def test_nearest_rows_are_exact(columns):
    table = pd.DataFrame(np.random.default_rng(columns).normal(size=(700, columns)))
    points, rows, among = lookalikes.as_points(table, 700), np.arange(200), np.arange(200, 700)
    naive = cdist(points[rows].astype(float), points[among].astype(float)).argmin(axis=1)
    assert list(lookalikes.nearest(points, rows, among)) == list(among[naive])


@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
def test_nearest_rows_with_blanks_are_as_near_as_any(share):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(500, 7)))
    table.iloc[:, 2:] = table.iloc[:, 2:].mask(random.random((500, 5)) < share)
    points, rows, among = lookalikes.as_points(table, 500), np.arange(100), np.arange(100, 500)
    naive = [lookalikes.distances(points[[row] * 400], points[among]).min() for row in rows]
    found = lookalikes.distances(points[rows], points[lookalikes.nearest(points, rows, among)])
    np.testing.assert_allclose(found, naive, atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_groups_of_look_alikes_are_those_of_all_pairs(seed):
    random = np.random.default_rng(seed)
    who = random.integers(500, size=2000)
    table = pd.DataFrame(random.normal(size=(500, 8))[who] + random.normal(0, 0.02, (2000, 8)))
    table = table.add_prefix("x")
    found = find_groups(Validation("group", alike=list(table), radius=0.03), table, None, 0)
    points = lookalikes.as_points(table, 2000).astype(float)
    naive = connected_components(cdist(points, points) / 500 / np.sqrt(8) <= 0.03)[1]
    assert len(set(zip(found, naive, strict=True))) == len(set(found)) <= 1.005 * len(set(naive))


def odd_column(random, base):
    """`base` as users and loaders may hold it."""
    base = pd.Series(base)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(base, unit="shD"[random.integers(3)])
    forms = [
        base,
        base / 7,
        base.astype("Int64"),
        base.astype("uint64") + np.uint64(2**63),
        base % 2 == 0,
        (base % 2 == 0).astype("boolean"),
        (base * 1.0).replace(3, np.inf),
        base * 0,
        2000 + base % 5,
        1 + base % 12,
        dates,
        dates.dt.tz_localize("UTC").dt.tz_convert("America/Chicago"),
        dates.dt.strftime("%Y-%m"),
        dates.dt.strftime("%Y-%m-%d_x"),
        dates - dates.min(),
        base.map("it's {0}-{0}\\".format).astype("str"),
        base.map("w{}".format).astype("category"),
    ]
    column = forms[random.integers(len(forms))]
    is_blank = random.random(len(base)) < random.choice([0, 0, 0.05, 0.6, 1])
    return column if column.dtype == bool else column.mask(is_blank)


@pytest.mark.parametrize("seed", range(60))
def test_any_table_gets_sound_folds(toy, seed):
    random = np.random.default_rng(seed)
    size = int(random.choice([14, 40, 400]))
    names = ["year", "month", "day", "t", "T", 'a "b"', "user id", "end", "x", "time"]
    table = pd.DataFrame({"id": range(size), "y": random.integers(2, size=size)})
    for name in random.choice(names, random.integers(1, 6), replace=False).tolist():
        order = np.arange(size) // random.choice([1, 3, 25])
        base = [order, random.permutation(order), random.permutation(size)[order]]
        table[name] = odd_column(random, base[random.integers(3)])
    n_train = size - int(random.choice([0, 1, size // 3]))
    test = table[n_train:].drop(columns="y").reset_index(drop=True)
    made = toy(table[:n_train], test, cv={"scheme": "auto"}, cache_gb=0)
    assert len(made.plan.folds) > 1 or made.plan.inner is not None
    for train, valid in made.plan.folds:
        assert len(train) and len(valid) and not set(train) & set(valid)
