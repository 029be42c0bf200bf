from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pipeline
from competitions import flights
from competitions.flights.convert import TABLES, convert
from features.expressions import evaluate
from pipeline.config import compose

QUICK = {"model": "gbt", "gbt": {"num_round": 20, "eta": 0.3}, "cv": {"n_folds": 1}}


def test_all_five_tables_are_bundled():
    rows = [len(flights.read_table(name)) for name in TABLES]
    assert rows == [16, 1_458, 336_776, 3_322, 26_115]


def test_the_script_makes_the_bundled_tables(real_data, tmp_path):
    convert(real_data("nycflights13") / "weather.csv.gz", tmp_path / "weather.parquet")
    made = pd.read_parquet(tmp_path / "weather.parquet")
    pd.testing.assert_frame_equal(made, flights.read_table("weather"))


def test_the_main_table_holds_nothing_that_is_known_only_after_departure(monkeypatch):
    before, read = flights.load(), flights.read_table
    table = read("flights")
    table[["dep_time", "dep_delay", "arr_time", "arr_delay", "air_time"]] *= -1
    monkeypatch.setattr(
        flights, "read_table", lambda name, columns=None: table[columns] if columns else read(name)
    )
    after = flights.load()
    assert before.train.drop(columns="late").equals(after.train.drop(columns="late"))
    assert before.test.equals(after.test)
    assert before.side["schedule"].equals(after.side["schedule"])


def test_no_arrival_delay_is_known_before_the_flight_has_landed():
    table = flights.load().side["flights"]
    zones = flights.read_table("airports").set_index("faa")["tz"]
    # Airports without a zone are Caribbean: east of New York, if anything.
    hours_east = table["dest"].map(zones).fillna(-5) + 5
    leaves = table["scheduled_departure"].dt.hour * 60 + table["scheduled_departure"].dt.minute
    arrives = table["sched_arr_time"] // 100 * 60 + table["sched_arr_time"] % 100
    minutes = (arrives - leaves - 60 * hours_east) % 1440 + table["arr_delay"]
    landed = table["scheduled_departure"] + pd.to_timedelta(minutes, "min")
    known = evaluate(table, compose().tables["landed"].known)
    assert (known >= landed).equals(landed.notna())


def test_november_and_december_are_submitted_and_scored(workdir, monkeypatch):
    run = pipeline.run(**QUICK)
    table = flights.read_table("flights").dropna(subset="arr_delay")
    test = table[table["month"] >= 11]
    assert list(run.submission["id"].astype(int) - 1) == list(test.index)
    score = roc_auc_score(test["arr_delay"] > 15, run.submission["late"])
    assert run.metrics["test_score"] == pytest.approx(score)
    assert 0.72 < score < 0.77  # recent delays can tell no more; a higher score would be a leak
    october = table.loc[table["month"] <= 10, "month"] == 10
    np.testing.assert_array_equal(run.oof.notna(), np.c_[october, october])

    tables = flights.load()
    flipped = replace(tables, test_target=1 - tables.test_target)
    monkeypatch.setattr(flights, "load", lambda: flipped)
    assert pipeline.run(**QUICK).submission.equals(run.submission)
