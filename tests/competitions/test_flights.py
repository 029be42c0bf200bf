from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pipeline
from competitions import flights
from competitions.flights.convert import TABLES, convert
from pipeline.config import compose
from pipeline.featurize import build_features

QUICK = {"gbt": {"num_round": 20, "eta": 0.3}, "cv": {"n_folds": 1}}


def test_all_five_tables_are_bundled():
    rows = [len(flights.read_table(name)) for name in TABLES]
    assert rows == [16, 1_458, 336_776, 3_322, 26_115]


def test_the_script_makes_the_bundled_tables(real_data, tmp_path):
    convert(real_data("nycflights13") / "weather.csv.gz", tmp_path / "weather.parquet")
    made = pd.read_parquet(tmp_path / "weather.parquet")
    pd.testing.assert_frame_equal(made, flights.read_table("weather"))


def test_features_ignore_all_that_is_known_only_after_departure(monkeypatch):
    settings = compose()
    before = build_features(flights.load(), settings.competition, settings.features)
    table = flights.read_table("flights")
    table[["dep_time", "dep_delay", "arr_time", "arr_delay", "air_time"]] *= -1
    monkeypatch.setattr(flights, "read_table", lambda _, columns: table[columns])
    after = build_features(flights.load(), settings.competition, settings.features)
    assert before.train.equals(after.train)
    assert before.test.equals(after.test)
    assert not {"month", "day", "scheduled_departure"} & set(before.train)


def test_november_and_december_are_submitted_and_scored(workdir, monkeypatch):
    run = pipeline.run(**QUICK)
    table = flights.read_table("flights").dropna(subset="arr_delay")
    test = table[table["month"] >= 11]
    assert list(run.submission["id"].astype(int) - 1) == list(test.index)
    score = roc_auc_score(test["arr_delay"] > 15, run.submission["late"])
    assert run.metrics["test_score"] == pytest.approx(score)
    assert 0.6 < score < 0.7  # a schedule can tell no more; a higher score would be a leak
    october = table.loc[table["month"] <= 10, "month"] == 10
    np.testing.assert_array_equal(run.oof.notna(), np.c_[october, october])

    tables = flights.load()
    flipped = replace(tables, test_target=1 - tables.test_target)
    monkeypatch.setattr(flights, "load", lambda: flipped)
    assert pipeline.run(**QUICK).submission.equals(run.submission)
