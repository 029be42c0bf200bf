"""A time with an offset is an instant, and also an hour on its own clock."""

import io
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from features import calendar_parts, derive
from tests.pipeline.competition_support import auto, lay_out, measurements, predicted_again, written
from tests.pipeline.reading_support import read
from tests.pipeline.test_reading_kinds import text_of


def moments(offsets, count=400):
    random = np.random.default_rng(0)
    zones = [timezone(timedelta(hours=hours)) for hours in random.choice(offsets, count)]
    minutes = (30 * random.integers(0, 16_000, count)).tolist()
    return [
        datetime(2022, 1, 1, tzinfo=z) + timedelta(minutes=m)
        for z, m in zip(zones, minutes, strict=True)
    ]


@pytest.mark.parametrize("offsets", [[-9.5, 0, 5.75, 13], [9.0]])
@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S%z", "%d %b %Y %H:%M %z", None])
def test_parts_agree_with_the_standard_library(offsets, form):
    times = moments(offsets, 60)
    table = read(text_of([*(t.strftime(form) if form else t.isoformat() for t in times), ""]))
    parts = calendar_parts(table, "x", ["hour", "weekday"]).dropna()
    assert parts.to_numpy().tolist() == [[t.hour, t.weekday()] for t in times]
    sql = {"a": "hour(X)", "b": "extract(day FROM x)", "c": "epoch(x)", "d": "month(x::DATE)"}
    sql |= {"e": "date_part('epoch', x)", "f": "hour(x AT TIME ZONE 'UTC')"}
    expected = [
        [t.hour, t.day, t.timestamp(), t.month, t.timestamp(), t.utctimetuple().tm_hour]
        for t in times
    ]
    assert derive(table, sql).dropna().to_numpy().tolist() == expected


def test_parquet_keeps_its_zones_clock():
    times = pd.Series(pd.date_range("2022-03-01", periods=60, freq="13h", tz="America/Denver"))
    times.to_frame("x").to_parquet(content := io.BytesIO())
    table = read(content.getvalue(), suffix=".parquet")
    assert calendar_parts(table, "x", "hour")["x_hour"].tolist() == times.dt.hour.tolist()
    assert (table["x"] == times).all()


@pytest.mark.parametrize("is_auto", [True, False])
def test_models_get_the_hour_as_written(is_auto):
    times = moments([-8, -3, 1, 5.5, 10])
    table = measurements().assign(sent=[t.isoformat() for t in times])
    truth = lay_out(table.assign(won=[int(t.hour < 8) for t in times]))["won"]
    config = "features: {clock: {step: calendar_parts, args: {column: sent, parts: hour}}}"
    run = auto() if is_auto else written("auc", "competition.drop=[sent]", config=config)
    assert roc_auc_score(truth, run.submission["won"]) > 0.98
    pd.testing.assert_frame_equal(predicted_again(run), run.submission)
