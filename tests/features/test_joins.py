import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances

from features import Source, as_of, lookup, nearest
from tests.features.worlds import DAY, assert_close, eligible, world


def test_lookup_agrees_with_a_merge():
    table, source = world(0)
    source = source.dropna(subset="key").drop_duplicates("key")
    result = lookup(table, source, "key")
    expected = table[["key"]].merge(source, how="left").set_axis(table.index)
    pd.testing.assert_frame_equal(result, expected.drop(columns="key"))
    assert result.attrs["match_rate"] == table["key"].isin(source["key"]).mean()
    dated = lookup(table, Source(source, "at"), "key", "y", cutoff="at")
    assert_close(dated["y"], expected["y"].where(expected["at"] < table["at"]))


def test_hops_over_a_bridge_keep_long_ids_exact():
    big = 2**60
    bridge = pd.DataFrame({"account": [1, 1], "client": [big, big + 1], "role": ["user", "owner"]})
    clients = pd.DataFrame({"client": [big, big + 1], "age": [30, 40]})
    loans = pd.DataFrame({"account": [2, 1]})
    owners = lookup(loans, bridge, "account", "client", where="role = 'owner'")
    assert_close(lookup(owners, clients, "client")["age"], [None, 40])
    with pytest.raises(ValueError, match=r"bridge has several rows .* in account, such as 1"):
        lookup(loans, Source(bridge, name="bridge"), "account")


@pytest.mark.parametrize(("tolerance", "delay"), [(None, None), (1, None), (None, 3), (0.5, 2)])
def test_as_of(tolerance, delay):
    table, source = world(1)
    durations = [days and f"{days}d" for days in (tolerance, delay)]
    result = as_of(table, Source(source, "at"), "key", "y", *durations, cutoff="at", age=True)
    latest = []
    for row in table.itertuples():
        own, end = eligible(source, row), row.at - (delay or 0) * DAY
        latest.append(own[own["at"].between(end - (tolerance or 999) * DAY, end, "left")].tail(1))
    assert_close(result["y"], [own["y"].max() for own in latest])
    ages = [(now - own["at"].max()) / DAY for own, now in zip(latest, table["at"], strict=True)]
    assert_close(result["age"], ages)


def test_rows_known_at_once_are_in_the_order_of_their_events():
    source = pd.DataFrame({"published": 5, "month": [3, 1, 2]})
    table = pd.DataFrame({"at": [6]})
    assert as_of(table, Source(source, "published", time="month"), cutoff="at")["month"][0] == 3


@pytest.mark.parametrize("metric", ["haversine", "euclidean"])
@pytest.mark.parametrize(("cutoff", "days"), [(None, None), ("at", None), ("at", 30)])
def test_nearest(metric, cutoff, days, monkeypatch):
    monkeypatch.setattr("features._ranges.nearest_point._BLOCK", 4)
    table, source = world(2, keys=2)
    source["number"] = np.arange(len(source))
    result = nearest(
        table, Source(source, "at"), ["x", "y"], "number", "key", metric, cutoff=cutoff,
        tolerance=days and f"{days}d",
    )  # fmt: skip
    for row, found in zip(table.itertuples(), result.itertuples(), strict=True):
        own = eligible(source, row, cutoff).dropna(subset="x")
        own = own[own["at"] >= row.at - days * DAY] if days else own
        if own.empty or np.isnan(row.x):
            assert np.isnan([found.number, found.distance]).all()
            continue
        here, places = np.array([[row.x, row.y]]), own[["x", "y"]].to_numpy()
        far = np.linalg.norm(places - here, axis=1)
        if metric == "haversine":
            far = 6371.0088 * haversine_distances(np.radians(here), np.radians(places))[0]
        assert found.number == own["number"].iloc[far.argmin()]
        assert found.distance == pytest.approx(far.min())


def test_nearest_takes_the_latest_at_a_place_within_the_distance():
    readings = Source(pd.DataFrame({"x": 0, "at": range(2000)}), "at")
    table = pd.DataFrame({"x": [1, 1, 3], "now": [1024, 1500, 1500]})
    result = nearest(table, readings, "x", metric="euclidean", cutoff="now", max_distance=2)
    assert_close(result["at"], [1023, 1499, None])


def test_mistakes():
    table, source = world(0)
    with pytest.raises(ValueError, match="needs a cutoff"):
        as_of(table, Source(source, "at"))
    with pytest.raises(ValueError, match="negative"):
        as_of(table, Source(source, "at"), delay="-1h", cutoff="at")
    with pytest.raises(ValueError, match="'y' goes beyond 90 degrees"):
        nearest(table, source, ["y", "x"])
    with pytest.raises(ValueError, match=r"no column 'amonut'; did you mean 'amount'"):
        lookup(table, source, {"key": "amonut"})
