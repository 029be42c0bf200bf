import numpy as np
import pandas as pd
import pytest

from features import Source, aggregate
from features._core.threads import limit_threads
from tests.features.worlds import DAY, assert_close, eligible, world

PLAIN = ["count", "distinct", "sum", "mean", "std", "min", "max", "median", "q10", "q99.5"]
ORDERED = ["first", "last", "trend", "ewm"]
AGED = ["time_since", "time_since_first", "ewm_sum", "ewm_count"]


def naive(rows, now):
    rows = rows.dropna(subset="amount")
    timed = rows.dropna(subset="at")
    values, ages = timed["amount"].to_numpy(), ((now - timed["at"]) / DAY).to_numpy()
    weights, amounts = 0.5 ** (ages / 5), rows["amount"]
    found = {
        name: getattr(amounts, name)() for name in ["count", "sum", "mean", "std", "min", "max"]
    }
    found |= dict(zip(["median", "q10", "q99.5"], amounts.quantile([0.5, 0.1, 0.995]), strict=True))
    found |= {
        "distinct": amounts.nunique(),
        "ewm_sum": weights @ values,
        "ewm_count": weights.sum(),
    }
    if len(values):
        found |= {
            "first": values[0],
            "last": values[-1],
            "ewm": np.average(values, weights=weights),
        }
        found |= {"time_since": ages[-1], "time_since_first": ages[0]}
    if len(set(ages)) > 1:
        found["trend"] = np.polyfit(-ages, values, 1)[0]
    return found


def compare(result, expected, names, suffix=""):
    for name in names:
        column = f"amount_{name}{'_5d' * name.startswith('ewm')}{suffix}"
        assert_close(result[column], [each.get(name) for each in expected])


@pytest.mark.parametrize(("seed", "children", "keys"), [(0, 30, 5), (1, 600, 5), (2, 3000, 1)])
@pytest.mark.parametrize("scans", [0, 1000])
def test_windows_under_cutoffs(seed, children, keys, scans, monkeypatch):
    monkeypatch.setattr("features._ranges.quantiles._SCANS", scans)
    table, source = world(seed, children=children, keys=keys)
    names = PLAIN + ORDERED + AGED
    result = aggregate(
        table, Source(source, "at"), "key", {"amount": names, "*": "count", "code": "distinct"},
        windows=["all", "3d", "6w"], half_lives="5d", cutoff="at",
    )  # fmt: skip
    assert result.index.equals(table.index)
    past = [(eligible(source, row), row.at) for row in table.itertuples()]
    assert result.attrs["match_rate"] == np.mean([len(own) > 0 for own, _ in past])
    for suffix, days in {"": 999, "_3d": 3, "_6w": 42}.items():
        seen = [(own[own["at"] >= now - days * DAY], now) for own, now in past]
        compare(result, [naive(*each) for each in seen], names, suffix)
        assert list(result[f"count{suffix}"]) == [len(own) for own, _ in seen]
        assert list(result[f"code_distinct{suffix}"]) == [own["code"].nunique() for own, _ in seen]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("names", [PLAIN + ORDERED, ["count"], ["sum", "mean"]])
def test_whole_keys(seed, names):
    table, source = world(seed, children=20 + 500 * seed)
    result = aggregate(table, Source(source, "at"), "key", {"amount": names}, half_lives="5d")
    now = source["at"].max()
    compare(result, [naive(eligible(source, row, False), now) for row in table.itertuples()], names)


@pytest.mark.parametrize("static", [False, True])
def test_a_window_ends_at_the_earlier_of_its_anchor_and_the_cutoff(static):
    table, source = world(3)
    table["day"] = table["at"] + np.arange(len(table)) % 20 * DAY
    result = aggregate(
        table, Source(source, "at", static), "key", {"amount": "sum"}, "10d", "7d", "day",
        where="y > 0", cutoff="at",
    )  # fmt: skip
    expected = []
    for row in table.itertuples():
        end = row.day - 7 * DAY if static else min(row.day - 7 * DAY, row.at)
        own = eligible(source, row, False).query("y > 0")
        expected.append(own["amount"][own["at"].between(end - 10 * DAY, end, "left")].sum())
    assert_close(result["amount_sum_10d_offset_7d"], expected)


def test_a_statistic_is_the_same_alone_and_among_others():
    table, source = world(7)
    source = Source(source, "at")
    together = aggregate(table, source, "key", {"amount": PLAIN}, "50d", cutoff="at")
    alone = [
        aggregate(table, source, "key", {"amount": name}, "50d", cutoff="at") for name in PLAIN
    ]
    pd.testing.assert_frame_equal(pd.concat(alone, axis=1), together, check_exact=True)


def test_two_levels_follow_the_cutoffs_of_the_table():
    table, source = world(4)
    _, accounts = world(5, children=25)
    accounts["account"] = np.arange(25)
    source["owner"] = np.arange(len(source)) % 22
    result = aggregate(
        table, Source(source, "at"), "key", {"amount": "sum"}, "30d", cutoff="at",
        through=Source(accounts, "at"), through_by={"account": "owner"}, then=["mean", "max"],
    )  # fmt: skip
    sums = []
    for row in table.itertuples():
        recent = source[source["at"].between(row.at - 30 * DAY, row.at, "left")]
        totals = recent.groupby("owner")["amount"].sum()
        sums.append(totals.reindex(eligible(accounts, row)["account"], fill_value=0))
    assert_close(result["amount_sum_30d_mean"], [each.mean() for each in sums])
    assert_close(result["amount_sum_30d_max"], [each.max() for each in sums])


def test_values_outside_a_window_cannot_spoil_it():
    noise = np.random.default_rng(0).normal(size=500)
    source = pd.DataFrame({"at": range(500), "v": 1e9 + noise, "flat": 0.1})
    source.loc[[3, 90, 450], "v"] = [np.inf, 1e300, -np.inf]
    wanted = {"v": ["mean", "std", "max", "median"], "flat": "std"}
    result = aggregate(
        pd.DataFrame({"at": [400, 50]}), Source(source, "at"), None, wanted, 300, cutoff="at"
    )
    inside = noise[100:400]
    assert result["v_std_300"][0] == pytest.approx(inside.std(ddof=1), rel=1e-6)
    assert result["v_mean_300"][0] - 1e9 == pytest.approx(inside.mean(), abs=1e-5)
    assert result["v_mean_300"][1] == result["v_max_300"][1] == np.inf
    assert list(result["flat_std_300"]) == [0, 0]


def test_threads_do_not_change_a_bit(monkeypatch):
    monkeypatch.setattr("features._core.threads._SMALLEST_CHUNK", 5)
    table, source = world(6)
    results = []
    for count in (1, 4):
        with limit_threads(count):
            wanted = {"amount": [*PLAIN, "last"]}
            results.append(aggregate(table, Source(source, "at"), "key", wanted, "9d", cutoff="at"))
    pd.testing.assert_frame_equal(*results, check_exact=True)


def test_expressions_get_tidy_names():
    table, source = world(0)
    wanted = {"amount > 0": "mean", "abs(amount) AS size": "max", "code": "last"}
    result = aggregate(table, Source(source, "at"), "key", wanted)
    assert list(result) == ["amount_gt_0_mean", "size_max", "code_last"]


def test_a_static_source_is_whole_under_a_cutoff():
    table, source = world(0)
    result = aggregate(table, Source(source, static=True), "key", {"*": "count"}, cutoff="at")
    assert list(result["count"]) == [
        len(eligible(source, row, False)) for row in table.itertuples()
    ]


@pytest.mark.parametrize(
    ("known", "statistics", "options", "message"),
    [
        (None, {"*": "count"}, {"cutoff": "at"}, "give `known`.*`static`"),
        (None, {"amount": "last"}, {}, "amount_last needs a time"),
        ("at", {"amount": "avg"}, {}, "unknown statistic 'avg'"),
        ("at", {"amont": "sum"}, {}, "did you mean 'amount'"),
        ("at", {"code": "mean"}, {}, "'code' holds str"),
        ("at", {"*": "mean"}, {}, "needs a column"),
        ("at", {"*": "time_since"}, {}, "a cutoff or an anchor"),
        ("at", {"*": "count"}, {"windows": "7d"}, "a cutoff or an anchor"),
        ("at", {"*": "count"}, {"windows": "-7d", "cutoff": "at"}, "longer than zero"),
        ("at", {"*": "count"}, {"windows": 7, "cutoff": "at"}, "must be a duration"),
        ("at", {"*": "count"}, {"cutoff": "y"}, "cannot be compared"),
        ("at", {"amount": "ewm"}, {"cutoff": "at"}, "needs `half_lives`"),
        ("at", {"amount": ["sum"], "x AS amount": ["sum"]}, {}, "named 'amount_sum'"),
    ],
)
def test_mistakes(known, statistics, options, message):
    table, source = world(0)
    with pytest.raises(ValueError, match=message):
        aggregate(table, Source(source, known), "key", statistics, **options)
