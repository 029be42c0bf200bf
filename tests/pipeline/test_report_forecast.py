import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_poisson_deviance, roc_auc_score

from pipeline.blend.stage import Blended
from pipeline.evaluation.predictions import Predictions
from pipeline.outcome import Outcome
from pipeline.report import charts
from pipeline.report.forecast.sections import binned, forecast_sections
from pipeline.report.forecast.timed_rows import TimedRows, in_calendar_unit
from pipeline.report.run import run_page

HOSTILE = "<script>alert('x')</script>"
DAYS = pd.date_range("2024-02-01", periods=70)
ORIGIN = {"scheme": "origin", "n_folds": 2, "horizon": "7d", "n_origins": 2}
FORWARD = {"scheme": "forward", "n_folds": 2, "period": "7d"}


def sales(times=DAYS):
    """`guess` stands for a model's prediction, and `plain` for a baseline."""
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([times, [HOSTILE, "b"], [1, 2, 3]])
    table = index.to_frame(index=False, name=["day", "shop", "item"])
    level = 5.0 * table["item"] + 3 * table["shop"].eq(HOSTILE)
    guess, y = level + random.random(len(table)), random.poisson(level)
    return table.assign(y=y, guess=guess, plain=level + 2, w=random.integers(0, 3, len(table)))


def lag(by):
    return {"step": "lag", "args": {"source": "history", "by": by, "columns": "y", "lags": "7d"}}


@pytest.fixture
def outcome(toy):
    def make(train, test=None, cv=ORIGIN, features=None, **roles):
        roles = {"time": "day", "metric": "mae", "id_parts": ["shop", "item", "day"]} | roles
        test = None if test is None else test.drop(columns="y").reset_index(drop=True)
        test = None if test is None else test.assign(id=test.index)
        experiment = toy(train, test, competition=roles, cv=cv, features=features or {})
        plan, tables = experiment.plan, experiment.tables
        valid = [train["guess"].to_numpy()[plan.rows[fold.valid]] for fold in plan.validated]
        final = Predictions(valid, tables.test["guess"].to_numpy())
        data = experiment.dataset([]) if "baseline" in roles else None
        blended = Blended(final, "mean", {})
        return Outcome(experiment, tables.test, data, {}, {"m": final}, blended, {"blend": 0}, {})

    return make


@pytest.fixture
def report(monkeypatch, caplog):
    """The sections by title, and the lines that each chart was given."""

    def read(outcome):
        given, draw = {}, charts.over_time

        def spy(lines, *titles, **keys):
            given[chart := draw(lines, *titles, **keys)] = lines
            return chart

        with monkeypatch.context() as patch:
            patch.setattr(charts, "over_time", spy)
            sections = {each.title: each for each in forecast_sections(outcome)}
        assert "report lacks" not in caplog.text
        for svg in given:
            ElementTree.fromstring(svg)
            assert not re.search(r"\b(nan|inf|NaT)\b", svg)
        return sections, {title: given[s.charts[0]] for title, s in sections.items() if s.charts}

    return read


def assert_line(pieces, expected):
    line = pd.concat(pieces)
    assert line.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(line, expected)


def test_the_figures_agree_with_pandas(outcome, report):
    table = sales()
    train, test = table[:-42], table[-42:]
    run = outcome(train, test, weight="w", baseline="plain", metric="rmse")
    sections, lines = report(run)
    rows = train[-84:].assign(ahead=lambda t: (t["day"] - t["day"].min()).dt.days % 7 + 1)

    def total(values, by):
        return (values * rows["w"]).groupby([rows[name] for name in by]).sum()

    def rmse(column, *by):
        return np.sqrt(total((rows[column] - rows["y"]) ** 2, by) / total(1, by)).dropna()

    for name, column in (("final prediction", "guess"), ("naive baseline", "plain")):
        assert_line(lines["Error by horizon"][name], rmse(column, "ahead"))
        assert_line(lines["Error by period"][name], rmse(column, "day"))

    keys, worst = ["shop", "item"], sections["Error by series"].frame
    loss = total((rows["guess"] - rows["y"]) ** 2, keys).sort_values(ascending=False)
    assert worst[keys].to_numpy().tolist() == [[shop, str(item)] for shop, item in loss.index]
    np.testing.assert_allclose(worst["% of loss"], 100 * loss / loss.sum())
    np.testing.assert_allclose(worst["rmse"], rmse("guess", *keys)[loss.index])
    np.testing.assert_allclose(worst["naive baseline"], rmse("plain", *keys)[loss.index])
    bias = total(rows["guess"] - rows["y"], keys) / total(1, keys)
    np.testing.assert_allclose(worst["bias"], bias[loss.index])

    largest = rows.groupby(keys)["y"].sum().idxmax()
    for role, key in {"worst": loss.index[0], "typical": loss.index[3], "largest": largest}.items():
        (drawn,) = (each for title, each in lines.items() if role in title)
        own = table.groupby(keys).get_group(key).set_index("day")
        assert_line(drawn["actual"], own["y"][-45:-7])
        assert_line(drawn["validated forecast"], own["guess"][-21:-7])
        assert_line(drawn["test forecast"], own["guess"][-7:])
        assert len(drawn["validated forecast"]) == 2

    html = run_page(run, {"test_rows": 42, "created": "2024-05-01T00:00"})
    assert "<script" not in html and "shop: &lt;script" in html
    assert TimedRows(run.experiment).cycle == 7
    assert "horizon in days" in html and ">2024-03-25<" in html


def test_a_likelihood_counts_from_its_best(outcome, report):
    train = sales()
    worst = report(outcome(train, metric="poisson-nloglik"))[0]["Error by series"].frame
    by_series = train[-84:].groupby(["shop", "item"])
    loss = by_series.apply(lambda t: mean_poisson_deviance(t["y"], t["guess"]))
    assert worst["% of loss"][0] == pytest.approx(100 * loss.max() / loss.sum())


def test_parts_without_a_score_fall_back_to_a_loss(outcome, report):
    train = sales().assign(guess=lambda t: t["guess"] / 20, y=lambda t: (t["y"] > 11).astype(int))
    train.loc[train["day"] == DAYS[-1], "y"] = 0
    sections, lines = report(outcome(train, cv=FORWARD, task="binary", metric="auc"))
    rows = train[-84:]
    by_horizon = rows.groupby((rows["day"] - DAYS[-14]).dt.days % 7)
    auc = by_horizon.apply(lambda t: roc_auc_score(t["y"], t["guess"]))
    loss = rows.groupby("day").apply(lambda t: log_loss(t["y"], t["guess"], labels=[0, 1]))
    assert_line(lines["Error by horizon"]["final prediction"], auc)
    assert_line(lines["Error by period"]["final prediction"], loss)
    assert "mean log loss" in sections["Error by period"].note
    assert list(sections) == ["Error by horizon", "Error by period", "Error by series"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"features": {"a": lag("shop"), "b": [lag(None), lag({"w": "item"})]}}, ["item"]),
        ({"features": {"a": lag("item"), "b": lag(["item", "shop"])}}, ["item", "shop"]),
        ({"features": {"a": lag(["shop", "dow"])}, "columns": {"dow": "isodow(day)"}}, ["shop"]),
        ({"features": {"a": lag(None)}}, ["shop", "item"]),
        ({"id_parts": [], "cv": FORWARD | {"group": "item % 3"}}, ["item % 3"]),
        ({"id_parts": ["day"]}, []),
    ],
)
def test_the_keys_of_a_series(outcome, keys, expected):
    assert list(TimedRows(outcome(sales(), **keys).experiment).keys) == expected


@pytest.mark.parametrize(
    ("times", "horizon", "unit"),
    [
        (DAYS.tz_localize("Europe/Paris"), None, "days"),  # The clocks change in a fold.
        (pd.date_range("2015-01-31", periods=70, freq="ME"), None, "months"),
        (pd.date_range("2024-01-01", periods=70, freq="h"), None, "hours"),
        (np.arange(1950, 2020), 7, "day"),
    ],
)
def test_any_kind_of_time(outcome, report, times, horizon, unit):
    table = sales(times)
    table.loc[[5, 415], "day"] = None
    table.loc[table["item"] == 3, "item"] = None
    sections, lines = report(outcome(table[:-42], table[-42:], ORIGIN | {"horizon": horizon}))
    assert lines["Error by horizon"]["final prediction"][0].index.tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert f"horizon in {unit}" in sections["Error by horizon"].charts[0]
    assert "(missing)" in sections["Error by series"].frame["item"].tolist()
    assert all(len(each["test forecast"][0]) >= 6 for each in list(lines.values())[2:])


@pytest.mark.parametrize(
    "cv", [FORWARD, FORWARD | {"time": "day"}, FORWARD | {"within": "shop", "period": 7}]
)
def test_one_series_and_no_test(outcome, report, cv):
    train = sales()
    sections, lines = report(outcome(train, cv=cv, id_parts=[]))
    assert list(sections) == ["Error by horizon", "Error by period", "The forecast"]
    means = train.groupby("day")["y"].mean()
    np.testing.assert_allclose(lines["The forecast"]["actual"][0], means[-38:])
    assert "test forecast" not in sections["The forecast"].charts[0]


def test_shuffled_folds_have_none_and_a_failure_spares_the_run(outcome, caplog):
    assert forecast_sections(outcome(sales(), cv={"scheme": "plain"})) == []
    assert forecast_sections(replace(outcome(sales()), blended=None)) == []
    assert caplog.text.count("report lacks") == 1


def test_bins_and_units():
    bins, middles = binned(np.array([9.0, 1, 2, 2, 3, 4]), 3)
    assert bins.tolist() == [2, 0, 0, 0, 1, 1] and middles.tolist() == [1.5, 3.5, 9]
    assert np.bincount(binned(np.arange(336.0), 40, cycle=24)[0]).tolist() == [24] * 14
    for days, unit in (([7, 14], "weeks"), ([365, 731], "years"), ([0.3, 20.5], "days")):
        assert in_calendar_unit(np.array(days) * 86_400)[1] == unit
