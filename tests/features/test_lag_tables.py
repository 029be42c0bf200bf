"""Lag tables, and the values around a row, against plain pandas."""

import numpy as np
import pandas as pd
import pytest

from features import Source, lag_table, nearby

CYCLE = 4


def panel(seed):
    """With gaps, zeros and repeated times; and rows that are forecast from their own origins."""
    random = np.random.default_rng(seed)
    past = pd.DataFrame({"key": random.integers(3, size=170), "day": random.integers(60, size=170)})
    past["sold"] = random.poisson(1.5, len(past)) * (past["key"] + 1.0)
    past["price"] = random.random(len(past))
    rows = pd.DataFrame({"key": random.integers(4, size=50), "end": random.integers(60, size=50)})
    rows["day"] = rows["end"] + random.integers(9, size=len(rows))
    return rows.assign(price=random.random(len(rows))), past


def by_hand(row, past):
    seen = past[(past["key"] == row.key) & (past["day"] < row.end)].groupby("day").mean()
    sold = seen["sold"]

    def window(length, end=row.end):
        return sold[(sold.index >= end - length) & (sold.index < end)]

    def last(values, back=1):
        return values.iloc[-back] if len(values) >= back else np.nan

    def alike(count):
        return window(count * CYCLE).loc[lambda each: each.index % CYCLE == row.day % CYCLE]

    long = window(16)
    slope = np.polyfit(long.index, long, 1)[0] if len(long) > 1 else np.nan
    slopes = sold.diff() / sold.index.to_series().diff()
    errors = [
        sold.get(row.day - n * CYCLE, np.nan) - window(4, row.end - n * CYCLE).mean()
        for n in (1, 2, 3)
    ]
    levels = {
        "last": last(sold),
        "previous": last(sold, 2),
        "mean": sold.mean(),
        "mean_4": window(4).mean(),
        "median_16": long.median(),
        "line_16": long.mean() + slope * (row.day - long.index.to_series().mean()),
        "drift_16": last(long) + slope * (row.day - long.index.max()),
        "glide_16": last(sold) + slopes[long.index].median() * (row.day - sold.index.max()),
        "alike_4_x1": alike(1).mean(),
        "alike_4_x4": alike(4).mean(),
        "alike_4_median": alike(4).median(),
        "indexed_4": window(4).mean() + alike(4).mean() - long.mean(),
        "earlier": sold.get(row.day - CYCLE - 1, np.nan),
        "later": sold.get(row.day - CYCLE + 1, np.nan),
        "seasonal_mean_4": window(4).mean() + pd.Series(errors).mean(),
    }
    if np.isnan(levels["seasonal_mean_4"]):
        levels["seasonal_mean_4"] = sold.get(row.day - CYCLE, np.nan)
    usual = pd.Series([levels["mean_4"], long.mean(), levels["last"], 0]).dropna().iloc[0]
    return {f"{name}_above": level - usual for name, level in levels.items()} | {
        "forecast": usual,
        "age": row.day - sold.index.max(),
        "length": row.day - sold.index.min(),
        "age_of_nonzero": row.day - sold[sold != 0].index.max(),
        "count_16": len(long),
        "std_16": long.std(),
        "zeros_16": (long == 0).mean(),
        "price_change": row.price - last(seen["price"]),
        "price_excess": row.price - seen["price"][window(4).index].mean(),
    }


def made(rows, past, **others):
    args = {"step": 1, "windows": [16, 4], "cycles": CYCLE, "time": "day", "cutoff": "end"}
    return lag_table(rows, Source(past, "day"), "key", "sold", **args | others)


@pytest.mark.parametrize("seed", range(2))
def test_against_pandas(seed):
    rows, past = panel(seed)
    expected = pd.DataFrame([by_hand(row, past) for row in rows.itertuples()]).astype(float)
    found = made(rows, past, covariates="price")[list(expected)].astype(float)
    assert expected.count().min() > 2
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_a_blend_its_scale_and_a_series_without_a_past():
    rows, past = panel(0)
    plain = made(rows, past)
    found = made(rows, past, forecast={"last": 3, "mean": 1}, scale=[2, 0.5], otherwise="key * 10")
    is_new = plain["last_above"].isna()
    blend = plain["forecast"] + (3 * plain["last_above"] + plain["mean_above"]) / 4
    np.testing.assert_allclose(found["forecast"], blend.mask(is_new, rows["key"] * 10), atol=1e-5)
    level = (plain["forecast"] + plain["mean_16_above"]).dropna()
    np.testing.assert_allclose(found["scale"][level.index], np.sqrt(level + 2), atol=1e-5)
    last = found["forecast"] + found["scale"] * found["last_above"]
    np.testing.assert_allclose(last, plain["forecast"] + plain["last_above"], atol=1e-5)
    assert is_new.any()


def test_equal_forecasts_lie_exactly_together():
    past = pd.DataFrame({"key": 0, "day": [0], "sold": [0.1]})
    rows = pd.DataFrame({"key": [0], "day": [2], "end": [1]})
    assert made(rows, past, forecast={"last": 3})["last_above"][0] == 0  # 3 * 0.1 / 3 is not 0.1


def test_logs_and_relative_values():
    past = pd.DataFrame({"key": [0, 1, 0, 1], "day": [0, 0, 1, 1], "sold": [0, 10, 99, 89]})
    rows = pd.DataFrame({"key": [0], "day": [2], "end": [2]})
    assert made(rows, past, log=True)["forecast"][0] == pytest.approx(9)
    assert made(rows, past, relative=True, forecast="last")["forecast"][0] == 5


@pytest.mark.parametrize(
    ("times", "step", "cycle"),
    [
        (pd.date_range("2001-01-31", periods=36, freq="ME"), "1mo", "1y"),
        (pd.date_range("2024-03-05", periods=36, freq="D", tz="Europe/Paris"), "1d", "12d"),
        (np.arange(36) / 10, 0.1, 1.2),
    ],
)
def test_a_place_in_a_cycle_follows_the_calendar(times, step, cycle):
    table = pd.DataFrame({"at": times, "sold": np.arange(36) % 12})
    rows, source = table[24:].assign(end=times[24]), Source(table, "at")
    found = lag_table(
        rows, source, None, "sold", step, cycle, cycle, "seasonal_last", time="at", cutoff="end"
    )
    assert found["forecast"].tolist() == list(range(12))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"windows": []}, "at least one window"),
        ({"windows": [0]}, "longer than zero"),
        ({"forecast": "latest"}, "no forecast is named 'latest'; choose from last, "),
        ({"forecast": {"last": 0}}, "above 0"),
        ({"keep": ["last"]}, "cannot keep 'last'; choose from forecast, last_above"),
        ({"scale": [0, 1]}, "a floor above 0"),
        ({"time": None, "cutoff": None}, "needs a `time`"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ValueError, match=message):
        made(*panel(0), **mistake)


def test_nearby_values_against_pandas():
    table = panel(0)[1].set_axis(np.arange(170) // 2)
    is_fit = (table["day"] < 45).to_numpy()
    found = nearby(table, "key", "day", "price", 3, leads=2, fit=is_fit)
    for row, is_own, (mean, lead) in zip(table.itertuples(), is_fit, found.values, strict=True):
        seen = table[is_fit] if is_own else table
        prices = seen[seen["key"] == row.key].groupby("day")["price"].mean()
        expected = [
            prices.loc[row.day - 3 : row.day - 1].mean(),
            prices.get(row.day + 2, row.price),
        ]
        np.testing.assert_allclose([mean, lead], expected)
