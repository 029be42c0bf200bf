"""A period's row of a side table is known only once the period is over."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.config import compose
from pipeline.experiment import prepare
from pipeline.resolve import resolve

SHOPS, PERIODS = 25, 30
MONTHS = pd.Series(pd.date_range("2019-01-01", periods=PERIODS, freq="MS"))
YEARS = pd.Series(pd.date_range("1990-01-01", periods=PERIODS, freq="YS"))
WEEKS = pd.Series(pd.date_range("2021-01-04", periods=PERIODS, freq="W-MON"))
DAYS = pd.Series(pd.date_range("2021-01-04", periods=PERIODS))
SEASONS = YEARS.dt.year.map(lambda year: f"{year}/{(year + 1) % 100:02}")
NUMBERS = pd.Series(range(1, PERIODS + 1))
LATER = pd.Timedelta(days=3, hours=9)

# The main table's columns for each period, and the side table's.
LAYOUTS = {
    "number": ({"week": NUMBERS}, {"week": NUMBERS}),
    "other name": ({"year": YEARS.dt.year}, {"season": YEARS.dt.year}),
    "season alone": ({"season": SEASONS}, None),
    "round": ({"round": NUMBERS}, None),
    "month as digits": ({"month": MONTHS.dt.year * 100 + MONTHS.dt.month}, None),
    "same date": ({"date": WEEKS}, {"date": WEEKS}),
    "day of a time": ({"at": DAYS + pd.Timedelta(hours=9)}, {"day": DAYS}),
    "start of month": ({"date": MONTHS + LATER, "month": MONTHS}, {"month": MONTHS}),
    "month by itself": ({"date": MONTHS + LATER}, {"month": MONTHS}),
    "week by itself": ({"date": WEEKS + LATER}, {"week": WEEKS}),
    "year of a date": ({"date": YEARS + LATER, "year": YEARS.dt.year}, {"year": YEARS.dt.year}),
    "year by itself": ({"date": YEARS + LATER}, {"year": YEARS.dt.year}),
    "date of a year": ({"year": YEARS.dt.year}, {"closed": YEARS + pd.Timedelta(days=300)}),
    "season": ({"date": YEARS + pd.Timedelta(days=400), "season": SEASONS}, {"season": SEASONS}),
    "label": ({"date": WEEKS + LATER, "wave": "w" + NUMBERS.astype(str)}, None),
    "year and month": (
        {"date": MONTHS + LATER, "yr": MONTHS.dt.year, "month": MONTHS.dt.month},
        None,
    ),
    "zoned": (
        {"at": (YEARS + LATER).dt.tz_localize("UTC"), "year": YEARS.dt.year},
        {"year": YEARS.dt.year},
    ),
}


def lay_out(layout, is_shared=False, last=PERIODS, name="figures", **more):
    """The side table's `figure` is its period's number, and a fraction."""
    ours, theirs = LAYOUTS[layout]
    theirs = theirs or {key: column for key, column in ours.items() if key != "date"}
    random = np.random.default_rng(0)
    period, shop = np.divmod(np.arange(PERIODS * SHOPS), SHOPS)
    shops = {"shop": [f"shop {chr(97 + each)}" for each in shop]}
    table = pd.DataFrame(shops | {key: column.array[period] for key, column in ours.items()})
    table = table.assign(id=table.index, x=random.random(len(shop)))
    table["y"] = random.integers(2, size=len(shop))
    side = pd.DataFrame(shops | {key: column.array[period] for key, column in theirs.items()})
    side = side.assign(figure=period + random.uniform(0.1, 0.9, len(shop)), **more)[period < last]
    if is_shared:
        side = side.iloc[::SHOPS].drop(columns="shop")
    Path("given").mkdir()
    is_test = period >= PERIODS - 4
    table[~is_test].to_csv("given/train.csv", index=False)
    table[is_test].drop(columns="y").to_csv("given/test.csv", index=False)
    side.to_csv(f"given/{name}.csv", index=False)
    return period


def seen(*overrides):
    """The columns that models get from side tables, for train's rows and then test's."""
    settings = resolve(compose(["competition=auto", "data_dir=given", "n_jobs=1", *overrides]))
    groups = [name for name in settings.features if name.startswith("from_")]
    blocks = prepare(settings).dataset(groups).features.blocks
    return pd.concat([blocks[name].visible.shared for name in groups], axis=1)


def latest(columns):
    """The last period that any feature tells of."""
    return columns.filter(regex="figure(_(max|last|ewm.*))?$").max(axis=1) // 1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_get_the_period_before_their_own(layout):
    period = lay_out(layout)
    np.testing.assert_array_equal(latest(seen()), np.where(period, period - 1, np.nan))


@pytest.mark.parametrize("layout", ["number", "day of a time"])
def test_a_table_of_periods_alone(layout):
    period = lay_out(layout, is_shared=True)
    np.testing.assert_array_equal(latest(seen()), np.where(period, period - 1, np.nan))


def test_the_user_may_vouch_for_the_table():
    period = lay_out("number")
    np.testing.assert_array_equal(latest(seen("tables.figures.static=true")), period)


@pytest.mark.parametrize("layout", ["same date", "other name"])
def test_a_table_that_ends_with_train_is_as_old_for_train_as_for_test(layout):
    period = lay_out(layout, last=PERIODS - 4)
    assert set((period - latest(seen())).dropna()) == {4}


@pytest.mark.parametrize(
    ("name", "column", "is_shared", "is_known"),
    [
        ("figures", "IsHoliday", False, True),
        ("figures", "on_promotion", False, True),
        ("figures", "promo_sales", False, False),
        ("figures", "temperature", True, True),
        ("figures", "temperature", False, False),
        ("weather", "pressure", False, True),
    ],
)
def test_calendars_plans_and_weather_are_known_in_advance(name, column, is_shared, is_known):
    values = np.repeat(np.random.default_rng(1).random(PERIODS).round(3), SHOPS)
    lay_out("same date", is_shared, name=name, **{column: values})
    assert np.allclose(seen()[f"{name}_{column}"], values) == is_known


def test_a_period_reached_through_a_calendar_is_left_out(capsys):
    lay_out("same date", is_shared=True, holiday_season=np.repeat(SEASONS[:6], 125).to_numpy())
    totals = pd.DataFrame({"holiday_season": SEASONS[:6], "takings": np.arange(6) + 0.5})
    totals.to_csv("given/totals.csv", index=False)
    assert not any("takings" in name for name in seen())
    assert "tables.totals.static=true" in capsys.readouterr().err


def test_a_key_that_comes_round_again_is_no_period():
    lay_out("year and month")
    norms = pd.DataFrame({"month": range(1, 13), "norm": np.arange(12) + 0.5})
    norms.to_csv("given/figures.csv", index=False)
    assert seen()["figures_norm"].notna().all()


def test_a_lookup_that_test_mostly_lacks_is_left_out(capsys):
    lay_out("number")
    ids = np.r_[0:650, 650:750:3]
    pd.DataFrame({"id": ids, "size": ids % 7 + 0.5}).to_csv("given/extra.csv", index=False)
    assert not any("extra" in name for name in seen())
    assert "it covers 100% of train's rows, 34% of test's" in capsys.readouterr().err


@pytest.mark.parametrize("table", ["{static: true}", "{known: month}"])
def test_the_audit_doubts_a_config_that_shows_rows_their_own_period(table):
    lay_out("start of month")
    Path("configs/competition").mkdir(parents=True)
    Path("configs/competition/own.yaml").write_text(
        "# @package _global_\n"
        "competition: {name: own, task: binary, target: y, id: id, metric: auc,\n"
        "  time: date, drop: [month], files: {sample: null}}\n"
        f"tables: {{figures: {table}}}\n"
        "features: {f: {step: lookup, args: {source: figures, by: [shop, month]}}}\n"
    )
    audit = pipeline.run(
        "own", "command=audit", "cv=forward", "cv.period=month", "model=gbt", data_dir="given"
    )
    [finding] = [each for each in audit.findings if each.check == "availability"]
    assert "tables.figures" in finding.cause and "period" in finding.cause
