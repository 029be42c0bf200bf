"""No bit of a row's features depends on its future, on other keys, or on the table's other rows."""

import numpy as np
import pandas as pd
import pytest

import features
from features import Labels, Source
from tests.features.worlds import DAY, ORIGIN, world

STATISTICS = ["count", "distinct", "sum", "mean", "std", "min", "max", "median", "q33", "first"]
STATISTICS += ["last", "time_since", "time_since_first", "trend", "ewm", "ewm_sum", "ewm_count"]
MOMENT = ORIGIN + 60 * DAY


def earliest_of_each_key(source):
    return Source(source.table.sort_values("at").drop_duplicates("key"), "at")


def children(table, source):
    labels = Labels.of(table["y"], known=table["at"] + DAY, cutoff=table["at"])
    wanted = ["mean", "std", "excess", "top2"]
    code = "round(y) AS code"
    return features.target_encode_children(table, labels, source, "key", code, wanted, cutoff="at")


STEPS = {
    "aggregate": lambda table, source: features.aggregate(
        table, source, "key", {"amount": STATISTICS}, [None, "20d"], half_lives="3d", cutoff="at"
    ),
    "anchored": lambda table, source: features.aggregate(
        table, source, "key", {"amount": "mean"}, "9d", "-30d", "at", cutoff="at"
    ),
    "through": lambda table, source: features.aggregate(
        table, source, "key", {"amount": "sum"}, cutoff="at", through=source,
        through_by=["key", "code"],
    ),
    "lookup": lambda table, source: features.lookup(
        table, earliest_of_each_key(source), "key", "at", cutoff="at"
    ),
    "as_of": lambda table, source: features.as_of(table, source, "key", cutoff="at", age=True),
    "nearest": lambda table, source: features.nearest(
        table, source, ["x", "y"], by="key", cutoff="at"
    ),
    "lag": lambda table, source: features.lag(
        table, source, "key", "amount", ["-1d", "0d", "2d"], statistic="std", cutoff="at"
    ),
    "lag_table": lambda table, source: features.lag_table(
        table, source, "key", "amount", "1d", ["3d", "21d"], "7d", time="at"
    ),
    "event_table": lambda table, source: features.event_table(
        table, source, "key", ["amount", "x"], {"code": ["g", "h"]}, ["9d", "all"], cutoff="at"
    ),
    "pivot": lambda table, source: features.pivot(
        table, source, "key", "code", "amount", "mean", cutoff="at"
    ),
    "children": children,
}  # fmt: skip


def assert_same_bits(first, second):
    assert first.notna().any(axis=None)
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def with_others(source, kept):
    """The `kept` rows in their order, among many new ones of extreme size."""
    _, others = world(9, children=3000, keys=3)
    others["amount"] = others["amount"].mask(others["y"] > 100, np.inf) * 1e200
    rows = pd.concat([source[kept(source)], others[~kept(others)]])
    places = np.random.default_rng(0).permutation(len(rows))
    places[: kept(source).sum()].sort()
    return Source(rows.iloc[np.argsort(places)], "at")


@pytest.mark.parametrize("step", STEPS)
def test_the_future_changes_nothing(step):
    table, source = world(0, parents=100, children=2000, keys=3)
    table.iloc[:10, table.columns.get_loc("at")] = MOMENT
    early = (table["at"] <= MOMENT).to_numpy()
    changed = with_others(source, lambda rows: rows["at"] < MOMENT)
    before, after = STEPS[step](table, Source(source, "at")), STEPS[step](table, changed)
    assert_same_bits(before[early], after[early])


@pytest.mark.parametrize("step", [step for step in STEPS if step != "children"])
def test_other_keys_and_rows_change_nothing(step):
    table, source = world(1, parents=100, children=2000, keys=3)
    own = (table["key"] == 1).to_numpy()
    changed = with_others(source, lambda rows: rows["key"] == 1)
    assert_same_bits(
        STEPS[step](table, Source(source, "at"))[own], STEPS[step](table[own], changed)
    )


@pytest.mark.parametrize("step", STEPS)
def test_empty_tables(step):
    table, source = world(2)
    assert STEPS[step](table, Source(source[:0], "at")).attrs["match_rate"] == 0
    if step not in ("children", "pivot"):  # These learn from the table's rows.
        assert list(STEPS[step](table[:0], Source(source, "at"))) == list(
            STEPS[step](table, Source(source, "at"))
        )
