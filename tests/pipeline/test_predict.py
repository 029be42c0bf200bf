import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import UserError

FIXTURES = Path(__file__).parent / "fixtures"
CLUB = """\
# @package _global_
competition: {name: club, task: regression, target: y, id: id, metric: rmse}
cv: {scheme: plain, n_folds: 2}
gbt: {num_round: 20, eta: 0.3, max_depth: 3}
tables: {visits: {}}
features:
  spent: {step: aggregate, args: {source: visits, by: id, statistics: {amount: sum}}}
  rooms: {step: pivot, args: {source: visits, by: id, column: room}}
  common: {step: count, args: {columns: town}}
  mean: {step: target_encode, args: {columns: town}}
"""
SALES = """\
# @package _global_
defaults: [{override /cv: origin}]
competition: {name: sales, task: regression, target: y, id: id, metric: rmse, time: day,
              id_parts: [shop, day], files: {sample: null}}
gbt: {num_round: 20, eta: 0.3, max_depth: 3}
features:
  level: {step: aggregate, args: {source: history, by: shop, statistics: {y: mean}}}
"""


def predict(run, folder=None, **keys):
    return pipeline.run(command="predict", run=run.output_dir, data_dir=folder, **keys)


def write(folder, **tables):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(Path(folder, f"{name}.csv"), index=False)
    return folder


def start(name, config, *overrides):
    Path("configs/competition").mkdir(parents=True, exist_ok=True)
    Path(f"configs/competition/{name}.yaml").write_text(config)
    return pipeline.run(name, "model=[gbt,gblinear]", *overrides)


def same_file(first, second):
    a, b = ((each.output_dir / "submission.csv").read_bytes() for each in (first, second))
    return a == b


@pytest.fixture
def club():
    """Its run, test rows and side table."""
    random = np.random.default_rng(0)
    town = random.choice(["b", "c", "d", "7"], 300, p=[0.4, 0.3, 0.2, 0.1])
    people = pd.DataFrame({"id": range(300), "town": town, "age": random.integers(20, 60, 300)})
    visits = pd.DataFrame({"id": np.arange(900) % 300, "room": random.choice(["x", "y"], 900)})
    visits["amount"] = random.integers(0, 9, 900)
    y = visits.groupby("id")["amount"].sum() + 9 * (town == "c") + random.normal(size=300)
    test = people[240:]
    sample = pd.DataFrame({"guess": 0, "ID": test["id"][::-1]})
    train = people.assign(y=y)[:240]
    write("data/club", train=train, test=test, visits=visits, sample_submission=sample)
    return start("club", CLUB), test, visits


def test_the_original_test_gives_the_stored_submission_from_anywhere(club, tmp_path, monkeypatch):
    run, test, _ = club
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("boosting.cv")
    assert same_file(predict(run), run)
    assert same_file(predict(run, write("new", test=test), output_dir="out"), run)
    assert (tmp_path / "out" / "submission.csv").exists()


@pytest.mark.parametrize("whole_table", [False, True])
def test_new_rows_are_scored_like_their_twins_and_teach_nothing(club, whole_table):
    run, test, visits = club
    twins = test[test["town"] != "b"]
    # A crowd from one town would move its count, and a new town or room would shift the columns.
    crowd = pd.DataFrame({"id": range(5000, 5400), "town": ["a", "7"] * 200, "age": np.nan})
    new = pd.concat([crowd, twins.assign(id=twins["id"] + 1000)])
    more = visits[visits["id"] >= 240].assign(id=lambda table: table["id"] + 1000)
    more = pd.concat([more, pd.DataFrame({"id": crowd["id"], "room": "a", "amount": 1})])
    folder = write("new", test=new, visits=pd.concat([visits, more]) if whole_table else more)
    found = predict(run, folder).submission
    assert list(found.columns) == ["guess", "ID"] and list(found["ID"]) == list(map(str, new["id"]))
    expected = run.submission.set_index("ID")["guess"][twins["id"].astype(str)]
    np.testing.assert_allclose(found["guess"][400:], expected, atol=0.1)  # Each counts itself too.
    alone = predict(run, write(folder, test=new[400:])).submission
    np.testing.assert_allclose(found["guess"][400:], alone["guess"])


def test_the_test_file_may_be_replaced_and_the_folder_moved(club):
    run, test, _ = club
    few = test[test["town"] == "7"]
    Path("data/club/sample_submission.csv").unlink()
    folder = shutil.move(write("data/club", test=few), "moved")
    expected = run.submission.set_index("ID")["guess"][few["id"].astype(str)]
    np.testing.assert_allclose(predict(run, folder).submission["guess"], expected)


def test_mistakes_in_the_files(club):
    run, test, visits = club
    with pytest.raises(UserError, match=r"no test\.csv in"):
        predict(run, write("empty"))
    with pytest.raises(UserError, match="lacks the columns 'age'"):
        predict(run, write("narrow", test=test.drop(columns="age")))
    with pytest.raises(UserError, match="age"):
        predict(run, write("wordy", test=test.assign(age="old")))
    write("data/club", visits=visits.assign(amount=1))
    with pytest.raises(UserError, match="features of spent are no longer"):
        predict(run)
    write("data/club", train=pd.read_csv("data/club/train.csv").assign(age=1))
    with pytest.raises(UserError, match=r"train from .* has changed"):
        predict(run)


def test_a_step_that_would_learn_from_the_new_rows_is_refused(club):
    Path("steps.py").write_text("def rank(table):\n    return table[['age']].rank()\n")
    run = start("club", CLUB + "  rank: {step: 'steps.py:rank', prefix: r}\n")
    with pytest.raises(UserError, match=r"features\.rank learns across rows"):
        predict(run, write("new", test=club[1].assign(id=range(1000, 1060))))


def test_a_run_without_a_test_set_predicts_like_one_with_it(club):
    config = CLUB.replace("  common:", "#")  # A count would include the test rows.
    run, bare = start("club", config), start("club", config, "competition.files.test=null")
    assert same_file(predict(bare, "data/club"), run)


def test_a_forecast_keeps_its_horizon():
    days = pd.date_range("2020-01-01", periods=70)
    rows = pd.DataFrame({"shop": np.repeat(list("abc"), 70), "day": np.tile(days, 3)})
    train = rows.assign(y=np.repeat([1.0, 5, 9], 70))[rows["day"] < days[60]]
    write("data/sales", train=train, test=rows[rows["day"].between(days[60], days[64])])
    run = start("sales", SALES)
    assert same_file(predict(run), run)
    found = predict(run, write("later", test=rows[rows["day"] > days[64]])).submission
    np.testing.assert_allclose(found["y"], run.submission["y"])
    with pytest.raises(UserError, match="wholly after train"):
        predict(run, write("past", test=rows[:5]))


def test_a_forecast_stops_where_its_lags_run_out():
    days = pd.date_range("2020-01-01", periods=70)
    rows = pd.DataFrame({"shop": np.repeat(list("abc"), 70), "day": np.tile(days, 3)})
    train = rows.assign(y=np.arange(210.0))[rows["day"] < days[60]]
    write("data/sales", train=train, test=rows[rows["day"].between(days[60], days[64])])
    lag = "  week: {step: lag, args: {source: history, by: shop, columns: y, lags: [7d]}}\n"
    run = start("sales", SALES + lag)
    assert len(predict(run, write("near", test=rows[rows["day"] == days[66]])).submission) == 3
    with pytest.raises(UserError, match=r"too far ahead: 'history_y.*cv\.horizon"):
        predict(run, write("far", test=rows[rows["day"] > days[64]]))


def test_a_loaders_run_takes_a_file_in_its_schema():
    run = pipeline.run(
        "otto", "model=gbt", data="synthetic", gbt={"num_round": 2}, cv={"n_folds": 2}
    )
    assert same_file(predict(run), run)
    few = pd.read_feather(run.output_dir / "test.feather")[:5]
    found = predict(run, write("new", test=few.assign(id=list("abcde")))).submission
    expected = run.submission.set_index("id").loc[few["id"]]
    np.testing.assert_allclose(found.set_index("id"), expected)


def test_format_1_has_no_models():
    with pytest.raises(UserError, match="command=replay"):
        pipeline.run(command="predict", run=FIXTURES / "format_1")
