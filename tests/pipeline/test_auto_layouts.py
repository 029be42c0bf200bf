"""Competitions whose labels, side tables or submissions are laid out in other ways."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.data.load import load_tables, with_labels
from pipeline.data.out_of_core.table import LargeTable
from pipeline.errors import UserError
from tests.pipeline.test_auto import days, decide, lay_out, run, write

SMALL_MEMORY = "memory_gb=0.0005"


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def table(random):
    x = random.normal(size=600).round(3)
    return pd.DataFrame({"key": range(1000, 1600), "x": x, "won": (x > 0).astype(int)})


def predicted(result, folder="given"):
    return pipeline.run(command="predict", run=str(result.output_dir), data_dir=folder).submission


def columns_of(settings, group):
    return [name for step in settings.steps[group] for name in step.args["columns"]]


@pytest.mark.parametrize(
    ("train", "test", "labels"),
    [
        ("train", "test", "train_labels"),
        ("train_values", "test_values", "train_targets_scored"),
        ("train_data", "test_data", "train_scores"),
    ],
)
def test_labels_in_a_file_of_their_own(table, train, test, labels):
    rows, answers = table[["key", "x"]], table[:450][["key", "won"]].sample(frac=1, random_state=0)
    files = {train: rows[:450], test: rows[450:], labels: answers}
    write(sample_submission=table[450:][["key"]].assign(won=0.5), **files)
    settings = decide()
    assert settings.competition.files.train == f"{train}.csv"
    assert settings.competition.files.labels == f"{labels}.csv"
    assert load_tables(settings).train["won"].tolist() == table["won"][:450].tolist()


@pytest.mark.parametrize("index", [False, True])
def test_labels_by_position_or_by_the_numbers_that_pandas_wrote(table, index):
    Path("given").mkdir()
    labels = table[:450][["won"]]
    table[:450][["x"]].to_csv("given/X_train.csv", index=index)
    table[450:][["x"]].to_csv("given/X_test.csv", index=index)
    (labels[::-1] if index else labels).to_csv("given/y_train.csv", index=index)
    result = run()
    assert result.metrics["cv_score"] > 0.98
    pd.testing.assert_frame_equal(predicted(result), result.submission)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda labels: labels[2:], "lacks 2 of train's rows, such as key '1000'"),
        (lambda labels: pd.concat([labels, labels[:1]]), "more than one row for key '1000'"),
        (lambda labels: labels[["won"]][1:], "599 rows for its 600"),
        (lambda labels: labels.rename(columns={"key": "row"}), "train has no column 'row'"),
        (lambda labels: labels[["key"]], "all of its columns"),
    ],
)
def test_labels_that_do_not_match_train(table, change, message):
    with pytest.raises(UserError, match=f"competition.files.labels: .*{message}"):
        with_labels(table[["key", "x"]], change(table[["key", "won"]]))


def test_names_of_classes_are_not_taken_for_labels(table):
    lay_out(table, labels=pd.DataFrame({"won": [0, 1], "meaning": ["lost", "won"]}))
    assert decide().competition.files.labels is None


def test_many_rows_for_each_label(table):
    rows = table.loc[table.index.repeat(3), ["key", "x"]]
    write(
        train_data=rows[:1350],
        test_data=rows[1350:],
        train_labels=table[:450][["key", "won"]],
        sample_submission=table[450:][["key"]].assign(prediction=0),
    )
    result = run()
    assert result.settings.tables["data"].file == ["train_data.csv", "test_data.csv"]
    assert ((result.submission["prediction"] > 0.5) == table["won"][450:].to_numpy()).mean() > 0.95


def lay_out_split(table, random):
    main = table.assign(x=random.normal(size=600))
    side = table[["key", "x"]].rename(columns={"x": "id_01"})
    write(
        train_sale=main[:450],
        test_sale=main[450:].drop(columns="won"),
        train_identity=side[:450].assign(afterwards=1.5),
        test_identity=side[450:].rename(columns={"id_01": "id-01"}),
        sample_submission=table[450:][["key"]].assign(won=0.5),
    )


@pytest.mark.parametrize("memory", [[], ["memory_gb=0.0001"]])
def test_a_side_table_in_a_train_and_a_test_file(table, random, memory):
    lay_out_split(table, random)
    result = run(*memory)
    assert columns_of(result.settings, "from_identity") == ["id_01"]
    assert ((result.submission["won"] > 0.5) == table["won"][450:].to_numpy()).mean() > 0.95
    pd.testing.assert_frame_equal(predicted(result), result.submission)


def test_new_rows_need_only_the_test_part_of_a_side_table(table, random):
    lay_out_split(table, random)
    result, rows = run(), pd.DataFrame({"key": [7, 8]})
    write("new", test_sale=rows.assign(x=0.0), test_identity=rows.assign(**{"id-01": [-1, 1]}))
    assert (predicted(result, "new")["won"] > 0.5).tolist() == [False, True]
    with pytest.raises(UserError, match="Did you mean 'identity'"):
        decide("tables.identty.static=true")


def test_parts_that_use_the_same_ids_are_not_stacked(table, random, capsys):
    lay_out_split(table.assign(key=np.arange(600) % 450), random)
    assert not decide().tables
    assert "use the same ids" in capsys.readouterr().err


def test_a_looked_up_calendar_does_not_name_the_past(table, random):
    dates = pd.Series(days(np.arange(150)))
    calendar = pd.DataFrame(
        {
            "date": dates,
            "month_name": dates.dt.month_name(),
            "dom": dates.dt.day,
            "day_of_week": dates.dt.day_name(),
            "rain": random.integers(0, 30, 150),
        }
    )
    table["date"] = days(np.arange(600) // 4)
    table["d"] = table["date"].dt.day
    lay_out(table, is_test=np.arange(600) >= 480, calendar=calendar)
    settings = decide()
    assert settings.cv.scheme == "forward"
    assert columns_of(settings, "from_calendar") == ["day_of_week", "rain"]
    assert "d" in settings.competition.drop


def test_holidays_on_a_few_dates_are_counted(table):
    table["date"] = days(np.arange(600) // 4)
    table["won"] = (np.arange(600) // 4 % 9 == 0).astype(int)
    holidays = pd.DataFrame({"date": days(np.arange(0, 150, 9)), "kind": [*"ab" * 8, "a"]})
    lay_out(table, is_test=np.arange(600) >= 480, holidays=holidays)
    assert run().metrics["cv_score"] == 1


def readings(table, random, **markers):
    side = table[["key"]].copy()
    for name, marker in markers.items():
        side[name] = np.where(np.arange(600) % 50, random.normal(size=600).round(2), marker)
    return side


def test_words_are_gaps_and_a_damaged_column_is_left_out(table, random, capsys):
    gauges = readings(table, random, a="M", b="broken", c="1O").assign(sex=[*"MF"] * 300)
    lay_out(table, gauges=gauges)
    settings = decide()
    assert columns_of(settings, "from_gauges") == ["a", "b", "sex"]
    assert load_tables(settings).side["gauges"][["a", "sex"]].isna().sum().tolist() == [12, 0]
    assert "line 2: column 'c' holds '1O'" in capsys.readouterr().err


def test_a_table_with_a_damaged_time_is_left_out(table, random):
    lay_out(table, gauges=readings(table, random, week="1O").assign(height=table["x"] ** 2))
    assert not decide().tables


def test_several_targets_under_a_sample_with_a_column_for_each_part_of_the_id(table):
    table = table.assign(site=table["key"] % 30, plot=table["key"] // 30, lost=1 - table["won"])
    table, is_test = table.drop(columns="key"), np.arange(600) % 7 == 0
    sample = table[is_test][["site", "plot"]].assign(won=0.5, lost=0.5)
    write(train=table[~is_test], test=table[is_test][["site", "plot", "x"]], submission=sample)
    result = run()
    assert list(result.submission) == list(sample)
    assert ((result.submission["lost"] > 0.5) == table["lost"][is_test].to_numpy()).mean() > 0.95
    assert (result.output_dir / "competition.yaml").exists()
    write("new", test=table[:9][["site", "plot", "x"]].assign(plot=5))
    assert list(new := predicted(result, "new")) == list(sample)
    assert new["site"].tolist() == table["site"][:9].tolist()


def test_large_side_tables_are_judged_by_a_sample(table, random, capsys):
    orders = pd.DataFrame({"order_id": range(4000), "key": random.choice(table["key"], 4000)})
    orders["price"] = random.normal(size=4000).round(2)
    lines = pd.DataFrame({"order_id": np.arange(12000) // 3, "weight": random.normal(size=12000)})
    lay_out(table, orders=orders, lines=lines)
    whole, sampled = decide(), decide(SMALL_MEMORY)
    assert capsys.readouterr().err.count("too large to load") == 2
    assert isinstance(load_tables(sampled).side["lines"], LargeTable)
    assert sampled.tables["lines"].parent.table == "orders"
    assert (sampled.tables, sampled.features) == (whole.tables, whole.features)


@pytest.mark.parametrize(("repeats", "states"), [(1, {0: "a", 1: "b"}), (2, {0: 0, 1: 1})])
def test_a_sampled_table_cannot_hide_the_target(table, random, capsys, repeats, states):
    noise = {f"n{number}": random.normal(size=600) for number in range(4)}
    extra = table[["key"]].assign(state=table["won"].map(states), **noise)
    lay_out(table, extra=extra.loc[extra.index.repeat(repeats)])
    assert not decide(SMALL_MEMORY).tables
    said = capsys.readouterr().err
    assert "too large to load" in said and "'state' reproduces the target" in said


def test_compound_labels_are_split(table, random):
    sides = table["won"].map({0: "P", 1: "S"})
    cabins = [f"{random.choice([*'ABC'])}/{random.integers(5000)}/{side}" for side in sides]
    lay_out(table.assign(x=random.normal(size=600), cabin=cabins))
    result = run()
    assert list(result.settings.competition.columns) == ["cabin_1", "cabin_3"]
    assert result.metrics["cv_score"] == 1


def test_row_labels_of_train_are_no_rival_for_the_target(table):
    write(test=table[450:][["key", "x"]], submission=table[450:][["key"]].assign(chance=0.5))
    table[:450].to_csv("given/train.csv")
    assert decide().competition.target == "won"


def test_files_that_are_not_where_they_are_said_to_be(table):
    lay_out(table)
    with pytest.raises(UserError, match=r"Did you mean 'train\.csv'"):
        decide("competition.files.train=trian.csv")
    shutil.copytree("given", "older")
    with pytest.raises(UserError, match=r"no table\. Is it in .*'given'"):
        decide("data_dir=.")
