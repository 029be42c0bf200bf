"""What auto makes of a target's past, of covariates, and of events beside a forecast."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.audit import leak_tests
from pipeline.auto.forecast.cycles import measured_cycles, windows_for
from pipeline.auto.main_table import as_offers
from pipeline.config import compose
from pipeline.errors import UserError
from pipeline.resolve import resolve
from pipeline.settings.features import Step

QUICK = ["model=gbt", "gbt.num_round=60", "gbt.eta=0.2", "n_jobs=1", "features.discovered=null"]


def lay_out(table, is_test, later=(), folder="given", **sides):
    """Returns test's labels."""
    table = table.assign(id=table.index)
    files = {"train": table[~is_test], "test": table[is_test].drop(columns=["y", *later])}
    files["sample_submission"] = table[is_test][["id"]].assign(y=0)
    Path(folder).mkdir()
    for name, frame in (files | sides).items():
        frame.to_csv(f"{folder}/{name}.csv", index=False)
    return table["y"][is_test].to_numpy()


def grid(times, count):
    step, shop = np.divmod(np.arange(len(times) * count), count)
    return pd.DataFrame({"date": times[step], "shop": [f"s{n:x}x" for n in shop]}), step, shop


def words(*overrides, metric="rmse"):
    return ["data_dir=given", f"competition.metric={metric}", *QUICK, *overrides]


def settings(metric="rmse", *overrides):
    return resolve(compose(["competition=auto", *words(*overrides, metric=metric)]))


def error(actual, *overrides):
    predicted = pipeline.run("auto", *words(*overrides)).submission["y"]
    return np.sqrt(np.mean((predicted - actual) ** 2))


def passes_leak_tests(chosen):
    return {each.status for each in leak_tests(chosen)} <= {"passed", "skipped"}


@pytest.mark.parametrize("cycles", [[], [7], [12], [52]])
def test_cycles_are_measured_under_a_trend(cycles):
    random = np.random.default_rng(0)
    step, series = (pd.Series(each) for each in np.divmod(np.arange(400 * 10), 10))
    values = step * 0.05 + random.normal(0, 0.3, len(step))
    values += sum(random.normal(size=cycle)[step % cycle] for cycle in cycles)
    assert measured_cycles(step, series, values) == cycles


def test_windows_hold_whole_cycles():
    assert windows_for([], 12) == [2, 6]
    assert windows_for([12], 120) == [3, 12, 36, 60]
    assert all(window % 24 == 0 for window in windows_for([24, 168], 8000))


def test_yearly_and_monthly_data_get_no_weeks():
    table, step, shop = grid(pd.date_range("2000", periods=60, freq="MS"), 8)
    lay_out(table.assign(y=shop + step % 12), step >= 54)
    steps = settings().steps
    assert steps["baseline"][0].args["cycles"] == ["1y"]
    assert steps["dates"][0].args["parts"] == ["day_of_year"]


def test_a_season_that_has_come_round_only_once_is_carried_on():
    random = np.random.default_rng(0)
    table, step, shop = grid(pd.date_range("2020", periods=130, freq="W"), 12)
    table["y"] = 100 + random.normal(0, 20, (52, 12))[step % 52, shop] + random.random(len(table))
    assert error(lay_out(table, step >= 91)) < 3


def test_errors_are_learnt_in_the_unit_of_each_series():
    random = np.random.default_rng(0)
    table, step, shop = grid(pd.date_range("2000", periods=40, freq="YS"), 30)
    table["offer"] = random.integers(2, size=len(table))
    table["y"] = 1.4**shop * (1 + table["offer"] / 2) * random.normal(1, 0.02, len(table))
    actual = lay_out(table, step >= 37)
    run = pipeline.run("auto", *words(metric="mae"))
    assert run.settings.competition.scale == "past_scale"
    assert np.mean(abs(run.submission["y"] / actual - 1)[shop[step >= 37] >= 10]) < 0.07
    assert settings("mae", "competition.baseline=null").competition.scale is None
    with pytest.raises(UserError, match="'offer' must be above 0 in every row"):
        pipeline.run("auto", *words("competition.scale=offer", "competition.baseline=baseline"))


def test_a_jump_at_the_origin_is_no_trend():
    random = np.random.default_rng(0)
    table, step, shop = grid(pd.date_range("1970", periods=45, freq="YS"), 20)
    table["y"] = 500 + random.normal(0, 0.3, (45, 20)).cumsum(axis=0).cumsum(axis=0).ravel()
    table.loc[(step == 39) & (shop == 0), "y"] += 100
    assert error(lay_out(table, step >= 40)) < 40  # Staying up there costs 22, and rising on 90.


def test_covariates_in_advance_and_afterwards():
    random = np.random.default_rng(0)
    table, step, shop = grid(pd.date_range("2020", periods=150), 10)
    table["price"], table["visitors"] = random.normal(size=(2, len(table)))
    tomorrow = table.groupby("shop")["price"].shift(-1).fillna(0)
    table["y"] = shop + 3 * tomorrow - table["price"] + 0.3 * table["visitors"]
    first = (step >= 120) & (step < 135)
    actual = lay_out(table[step < 135], first[step < 135], later=["visitors"])
    chosen = settings()
    assert chosen.steps["known_afterwards"][0].args["statistics"] == {"visitors": "mean"}
    assert passes_leak_tests(chosen)
    assert error(actual, "features.nearby=null") > 2.5
    run = pipeline.run("auto", *words())
    assert np.sqrt(np.mean((run.submission["y"] - actual) ** 2)) < 1.6

    # New rows see one another's prices.
    table["price"] = -table["price"]
    lay_out(table[step < 135], first[step < 135], later=["visitors"], folder="new")
    new = pipeline.run(command="predict", run=run.output_dir, data_dir="new", n_jobs=1).submission
    assert np.corrcoef(new["y"] - shop[first], actual - shop[first])[0, 1] < -0.7


@pytest.mark.parametrize(("last_day", "reach"), [(79, "-10d"), (99, "10d")])
def test_events_reach_as_far_past_each_origin_as_past_train(last_day, reach):
    random = np.random.default_rng(0)
    table, step, shop = grid(days := pd.date_range("2020", periods=100), 10)
    calls = table[step <= last_day].sample(3000, replace=True, random_state=0)
    calls = calls.rename(columns={"date": "called"}).assign(minutes=random.random(len(calls)))
    lay_out(
        table.assign(y=shop + random.random(len(table))), table["date"] >= days[90], calls=calls
    )
    chosen = settings()
    assert chosen.tables["calls"].reach == reach
    assert passes_leak_tests(chosen)


def test_events_join_by_all_the_keys_of_a_series():
    random = np.random.default_rng(0)
    table, step, place = grid(pd.date_range("2020", periods=60), 12)
    table = table.assign(shop=place // 4, item=place % 4)
    clicks = table[step < 55].sample(3000, replace=True, random_state=0)
    clicks = clicks.assign(
        date=clicks["date"] + pd.to_timedelta(random.random(3000), "D").round("s")
    )
    lay_out(table.assign(y=place + random.random(len(table))), step >= 55, clicks=clicks)
    assert sorted(settings().steps["from_clicks"][0].args["by"]) == ["item", "shop"]


def test_reach_moves_a_tables_cutoff_but_never_past_a_rows_time(toy):
    table = pd.DataFrame({"id": range(30), "day": range(30), "y": 1.0})
    step = {"step": "aggregate", "args": {"source": "log", "by": None, "statistics": {"at": "max"}}}
    experiment = toy(
        table[:24],
        table[24:].drop(columns="y").reset_index(drop=True),
        {"log": pd.DataFrame({"at": range(40)})},
        {"time": "day"},
        cv={"scheme": "origin", "n_folds": 1, "n_origins": 2},
        tables={"log": {"file": "log", "known": "at", "reach": 3}},
        features={"seen": step},
    )
    seen = experiment.dataset(["seen"]).features.test.shared["log_at_max"]
    assert seen.tolist() == [23, 24, 25, 26, 26, 26]


def test_an_entity_that_recurs_at_any_time_gets_its_latest_labels():
    random = np.random.default_rng(0)
    moods = random.normal(size=(200, 13)).cumsum(axis=1)
    days, user = np.sort(random.integers(366 + 31, size=9000)), random.integers(200, size=9000)
    table = pd.DataFrame({"date": pd.Timestamp("2020") + pd.to_timedelta(days, "D")})
    month = (table["date"].dt.year - 2020) * 12 + table["date"].dt.month - 1
    table["user"] = [f"u{n:x}x" for n in user]
    table["y"] = moods[user, month] + random.normal(0, 0.3, len(table))
    actual = lay_out(table, month == 12)
    chosen = settings()
    assert (chosen.cv.scheme, "recurrence" in chosen.steps) == ("forward", True)
    assert passes_leak_tests(chosen)
    assert error(actual) < 0.9 * error(actual, "features.recurrence=null")


@pytest.mark.parametrize(("months", "ahead"), [(29, 1), (14, 2)])
def test_monthly_classes_get_folds_about_as_long_as_test(months, ahead):
    table, step, _ = grid(pd.date_range("2020", periods=months + ahead, freq="MS"), 100)
    lay_out(table.assign(y=np.random.default_rng(0).integers(2, size=len(table))), step >= months)
    cv = settings("logloss").cv
    assert cv.n_folds == 3 and (cv.period == "month" or ahead > 1)


def test_cycles_follow_the_clock_when_it_changes():
    times = pd.date_range("2023-09-20", "2023-11-02", freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"date": times, "y": 40.0 * times.hour.isin(range(8, 18))})
    actual = lay_out(table, table["date"] >= "2023-10-29")
    assert error(actual) < 1


def test_files_may_be_named_by_the_number_of_a_series():
    random = np.random.default_rng(0)
    table, step, shop = grid(pd.date_range("2020", periods=60), 6)
    table = table.assign(shop=101 + shop, y=random.random(len(table)))
    lay_out(table, step >= 55)
    Path("given/weather").mkdir()
    for name, rows in table.groupby("shop"):
        weather = rows[["date"]].assign(wind=random.random(len(rows)))
        weather.to_csv(f"given/weather/{name}.csv", index=False)
    assert sorted(settings().steps["from_weather"][0].args["by"]) == ["date", "shop"]


def test_entities_give_ages_and_nothing_that_test_lacks():
    random = np.random.default_rng(0)
    table, step, shop = grid(pd.date_range("2000", periods=20, freq="YS"), 40)
    shops = table[["shop"]][:40].assign(opened=pd.date_range("1980", periods=40, freq="100D"))
    table["rating"] = np.where((step < 18) | (shop < 4), random.random(len(table)), np.nan)
    lay_out(table.assign(y=shop + random.random(len(table))), step >= 18, shops=shops)
    chosen = settings()
    assert "shops_opened_age" in chosen.steps["from_shops"][-1].args["columns"]
    assert "rating" in chosen.competition.drop


def test_what_only_names_one_of_few_dates_is_left_to_the_search():
    random = np.random.default_rng(0)
    days = pd.date_range("2007", "2014-12-31")
    days = days[days.quarter == 3]
    table, _, shop = grid(days[np.sort(random.choice(len(days), 160, replace=False))], 20)
    weather = pd.DataFrame({"date": days, "wind": random.random(len(days))})
    table["y"] = random.random(len(table)) + shop
    lay_out(table, table["date"].dt.year % 2 == 0, weather=weather)
    chosen = settings()
    assert chosen.cv.scheme == "period" and "target_means" not in chosen.steps
    assert all(each.offered for each in chosen.steps["from_weather"])
    assert [each.args["parts"] for each in chosen.steps["dates"] if each.offered] == [
        ["weekday", "day"]
    ]


def test_an_encoding_of_a_table_of_few_dates_is_not_offered():
    lookup, encode = Step("lookup"), Step("target_encode")
    assert [step.offered for step in as_offers([lookup, encode])] == [True, False]
