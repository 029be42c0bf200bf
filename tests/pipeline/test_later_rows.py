"""Under a cutoff, a user's unmarked function makes no use of later rows."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError

N = 1200
OWN = """
import os
import numpy as np
import pandas as pd

def step(t, code, source=None, cutoff=None):
    os.environ["ROWS"] = str(int(os.environ["ROWS"]) + len(t))
    s = source and source.table
    values = eval(code, {"t": t, "s": s, "c": cutoff, "np": np, "pd": pd})
    return pd.DataFrame(values).add_prefix("z")
"""


def rows(seed=0):
    random = np.random.default_rng(seed)
    day = pd.Timestamp("2022-01-01") + pd.to_timedelta(random.integers(0, 200, N), "D")
    table = pd.DataFrame({"id": range(N), "day": day, "x": random.normal(size=N), "y": 1.0})
    table = table.assign(shop=random.choice(list("abcde"), N), card=np.arange(N))
    table = table.sort_values("day", ignore_index=True)
    table.loc[table.index[-5:], "shop"] = "new"
    table.loc[303:1000:100, "card"] = table["card"][290:1000:100].to_numpy()[:7]
    return table


@pytest.fixture
def made(toy, monkeypatch):
    Path("own.py").write_text(OWN)
    monkeypatch.setenv("ROWS", "0")

    def features(code, competition=None, source=None, table=None, **keys):
        table = rows() if table is None else table
        args = {"code": code} | ({"source": source} if source else {})
        side = {"sales": rows(1)[["day", "shop", "x"]]}
        experiment = toy(
            table[:1000],
            table[1000:].drop(columns="y"),
            side,
            competition or {"time": "day"},
            tables={"sales": {"known": "day"}},
            features={"a": {"step": "own.py:step", "args": args, **keys}},
        )
        return experiment.dataset("a").features.train.shared

    return features


@pytest.mark.parametrize(
    "code",
    [
        "t.x * 2",
        "{'a': t.x.to_numpy() > 0}",
        "pd.get_dummies(t.shop)",
        "t.shop.str.upper().astype('category')",
        "pd.to_timedelta((t.shop == 'new') + 24, 'h')",
        "t.shop.map(dict(a=1, b=2, c=3, d=4, e=5)).astype('category')",
        "t.day + pd.to_timedelta(t.x.clip(3) - 3, 'h')",
        "(t[['x', 'card']].to_numpy('float32') @ np.ones((2, 3), 'float32'))",
    ],
)
def test_a_row_wise_function_needs_no_mark_and_little_time(made, code):
    assert len(made(code)) == 1000
    assert N < int(os.environ["ROWS"]) < 2 * N


@pytest.mark.parametrize(
    "code",
    [
        "t.x - t.x.mean()",
        "t.x.rank()",
        "t.groupby('shop').x.shift(-1)",
        "t.x.rolling(3, center=True).mean()",
        "t.day == t.day.max()",
        "(t.day.max() - t.day).dt.days",
        "t.shop.map(t.shop.value_counts())",
        "t.x * 0 + t.shop.nunique()",
        "t.card.duplicated(keep='last')",
        "{'past': t.x.cumsum(), 'next': t.shop.shift(-1)}",
        "pd.Series(np.arange(1200), t.index)",
    ],
)
def test_one_that_looks_ahead_stops_unless_it_is_allowed_to(made, code):
    with pytest.raises(UserError, match=r"features\.a.*`scope: all`"):
        made(code)
    assert len(made(code, scope="all")) == 1000


def test_one_that_looks_back_runs_if_the_rows_are_in_order(made):
    code = "t.groupby('shop').x.shift(1)"
    expected = rows().groupby("shop")["x"].shift(1)[:1000]
    np.testing.assert_array_equal(made(code).iloc[:, 0], expected)
    with pytest.raises(UserError, match="scope: all"):
        made(code, table=rows()[::-1].reset_index(drop=True))


@pytest.mark.parametrize("source", ["sales", "main"])
def test_a_source_is_held_to_the_cutoff(made, source):
    count = "pd.Series(np.sort(s.day).searchsorted(c.to_numpy(), {!r}))"
    known = rows(int(source == "sales"))["day"]
    expected = [(known < day).sum() for day in rows()["day"][:1000]]
    assert list(made(count.format("left"), source=source).iloc[:, 0]) == expected
    for code in (count.format("right"), "t.shop.map(s.groupby('shop').x.max())"):
        with pytest.raises(UserError, match="scope: all"):
            made(code, source=source)


def test_with_one_cutoff_it_is_given_only_what_was_known(made):
    found = made("t.x * 0 + len(s)", {"cutoff": "DATE '2022-03-01'"}, "sales")
    assert set(found.iloc[:, 0]) == {(rows(1)["day"] < "2022-03-01").sum()}
    assert int(os.environ["ROWS"]) == N
