"""Regular series of any step are forecast, and better than by their last value."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.config import compose
from pipeline.resolve import resolve

QUICK = ["model=gbt", "gbt.num_round=40", "gbt.eta=0.15", "n_jobs=1"]


def dates(freq, **zone):
    return "date", pd.date_range("2003-03-01", periods=60, freq=freq, **zone)


TIMES = {
    "years": ("year", 1950 + np.arange(60)),
    "every five years": ("year", 1800.0 + 5 * np.arange(60)),
    "tenths": ("time", np.arange(60) / 10),
    "year starts": dates("YS"),
    "quarter ends": dates("QE"),
    "last working days": dates("BME"),
    "four weeks": dates("4W"),
    "working days": dates("B"),
    "summer time": dates("D", tz="Europe/Paris"),
    "half minutes": dates("30s"),
}


def lay_out(times, length, horizon, shape=lambda step: 0, new=0):
    """Shops of three kinds. The first `new` of them open with test."""
    random, (name, values) = np.random.default_rng(0), times
    step, shop = np.divmod(np.arange((length + horizon) * 30), 30)
    level = (100 * 3 ** (np.arange(30) % 3) * random.uniform(0.9, 1.1, 30))[shop]
    table = pd.DataFrame({name: values[step], "shop": [f"s{each:x}x" for each in shop]})
    table["kind"] = np.array(["kiosk", "store", "mall"])[shop % 3]
    table["y"] = random.poisson(level + shape(step))
    table = table.assign(id=table.index)[(shop >= new) | (step >= length)]
    train, test = table[table["id"] < 30 * length], table[table["id"] >= 30 * length]
    Path("given").mkdir()
    train.to_csv("given/train.csv", index=False)
    test.drop(columns="y").to_csv("given/test.csv", index=False)
    return train, test


def run(*overrides, metric="rmse"):
    return pipeline.run(
        "auto", *QUICK, f"competition.metric={metric}", *overrides, data_dir="given"
    )


def error(predicted, test):
    return np.sqrt(np.mean((np.asarray(predicted) - test["y"].to_numpy()) ** 2))


@pytest.mark.parametrize(
    ("times", "horizon"), list(zip(TIMES, [1, 3, 2, 1, 3, 2, 1, 1, 4, 2], strict=True))
)
def test_any_step(times, horizon):
    train, test = lay_out(TIMES[times], 21, horizon)
    result = run()
    assert result.settings.cv.scheme == "origin"
    last = test["shop"].map(train.groupby("shop")["y"].last())
    assert error(result.submission["y"], test) < error(last, test)
    assert 15 < result.metrics["cv_score"] < 30  # The noise alone makes 21.


@pytest.mark.parametrize(("length", "horizon"), [(4, 1), (5, 2)])
def test_a_short_history(length, horizon):
    _, test = lay_out(TIMES["years"], length, horizon)
    assert error(run(metric="rmsle").submission["y"], test) < 32


@pytest.mark.parametrize("times", [dates("MS"), ("step", np.arange(60))], ids=["months", "numbers"])
def test_a_cycle_is_carried_on(times):
    _, test = lay_out(times, 48, 12, lambda step: 300 * (step % 12 == 7))
    assert error(run().submission["y"], test) < 35


def test_a_trend_is_carried_on():
    _, test = lay_out(TIMES["years"], 20, 2, lambda step: 60 * step)
    assert error(run().submission["y"], test) < 65


@pytest.mark.parametrize("metric", ["rmse", "rmsle"])
def test_new_series_start_from_their_kind(metric):
    _, test = lay_out(dates("W"), 40, 4, new=6)
    result = run(metric=metric)
    np.testing.assert_allclose(result.submission["y"], test["y"], rtol=0.4)


def test_folds_hold_as_many_new_series_as_test():
    train, _ = lay_out(TIMES["years"], 50, 2, new=6)
    result = run("competition.drop=[kind]")  # Nothing then tells a new shop's level.
    share = (abs(train["y"].to_numpy() - result.oof["y"]).dropna() > 90).mean()
    assert 0.08 < share < 0.3


def test_a_number_that_jumps_is_no_step():
    lay_out(("month", np.array([201900 + 100 * (n // 12) + n % 12 + 1 for n in range(60)])), 13, 1)
    settings = resolve(compose(["competition=auto", "data_dir=given", "competition.metric=rmse"]))
    assert settings.cv.horizon is None
