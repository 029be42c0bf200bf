"""Numbers, dates and text."""

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError
from pipeline.data.readers import delimited
from pipeline.data.readers.cells import Roles
from tests.pipeline.reading_support import read, read_all

NAN = float("nan")


def text_of(cells, separator=",", name="x"):
    rows = "".join(f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
    return f"id{separator}{name}\n{rows}"


def column(cells, separator=",", **options):
    return read(text_of(cells, separator), **options)["x"]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("thousands", "decimal"), [("", "."), ("", ","), (",", "."), (".", ","), ("\u00a0", ",")]
)
def test_spelled_numbers_are_the_numbers(separator, thousands, decimal):
    random = np.random.default_rng(0)
    numbers = (random.normal(size=300) * 10.0 ** random.integers(0, 8, 300)).round(3)
    marks = str.maketrans({",": thousands, ".": decimal})
    cells = [f"{number:,.3f}".translate(marks) for number in numbers]
    np.testing.assert_array_equal(column(cells, separator), numbers)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["(1.5)", "2-", "\u22123", "+4"], [-1.5, -2, -3, 4]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["1.5 kg", "2 kg"], [1.5, 2]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1e3", "0e0", "?", "inf", " 0.5"], [1000, 0, NAN, NAN, 0.5]),
        ([" true", "FALSE", "NA"], [1, 0, NAN]),
        (["NA", ""], [NAN, NAN]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
    ],
)
def test_numbers(cells, numbers):
    pd.testing.assert_series_equal(column(cells), pd.Series(numbers, name="x"), check_exact=True)


@pytest.mark.parametrize(
    "cells",
    [
        ["01", "2"],
        ["0x10", "2"],
        ["12345678901234567890123", "1"],
        ["NA", "None", "a"],
        ["true", "maybe"],
        ["0", "1", "2", "3+"] * 5,
        [f"PC {row}" if row % 4 == 0 else str(1000 + row) for row in range(100)],
        ["1.5 kg", "200 g"],
        ["1,2,3", "4,5,6,7", "8"],
        ["1.2.10", "1.3.11"],
        ["6:56:58 PM", "7:00:00 PM"],
    ],
)
def test_text_is_kept_as_written(cells):
    assert list(column(cells)) == cells


def test_a_gap_does_not_round_long_numbers():
    assert column(["9007199254740993", ""])[0] == "9007199254740993"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2", "NA", "1O", "7"], "line 4: .*'1O'"),
        ([*range(500), "a1", "b2", "c3"], "line 502: .*'a1'"),
        (["5", "1,234"], "line 3: .*'1,234', which reads two ways"),
        (["1.5", "2.5", "3,5"], "line 4: .*decimal mark is the point"),
        (["$1", "$2", "€3"], "line 4: .*'€3'"),
        (["01/01/2024", "01/02/2024"], "line 3: .*read.date_order"),
        (["24-01-30", "24-02-28"], "line 2: .*read.date_order"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], "line 4: .*not a date"),
        (["2024-01-02", "soon", "2024-01-03"], "line 3: .*'soon'"),
        (["2024-01-02", "2024-02-30", "2024-01-03"], "line 3: .*'2024-02-30'"),
        (["2024-01-02 10:00Z", "2024-01-02 11:00Z", "2024-01-02 12:00"], "line 4: .*zone"),
    ],
)
def test_doubt_and_damage_are_named(cells, message):
    with pytest.raises(UserError, match=f"train.csv, {message}"):
        column(cells)


def test_other_columns_settle_the_decimal_mark():
    assert read("id;x;y\n1;1.234;0,5\n")["x"][0] == 1234
    assert read("id;x;y\n1;1.234;0.5\n")["x"][0] == 1.234
    assert column(["1.234"])[0] == 1.234
    with pytest.raises(UserError, match="reads two ways"):
        column(["1.234"], ";")


def test_declarations():
    assert column(["1,234"], decimal="comma")[0] == 1.234
    assert column(["1,234"], decimal="point")[0] == 1234
    assert column(["0448"], numbers=["X"])[0] == 448
    assert column(["  T", "M", "-999", " 2"], missing=["M", "T", "-999"]).count() == 1
    assert list(column(["01", " A5", "7"], roles=Roles(categorical=["x"]))) == ["01", "A5", "7"]
    assert column(["01/02/2024"], date_order="dmy")[0] == pd.Timestamp("2024-02-01")
    assert column(["930705"], dates={"x": "%y%m%d"})[0] == pd.Timestamp("1993-07-05")
    with pytest.raises(UserError, match=r"line 3: .*'931305'"):
        column(["930705", "931305"], dates={"x": "%y%m%d"})


@pytest.mark.parametrize("name", ["OrderDate", "day", "shipped_at", "order_dt", "signed", "DOB"])
def test_a_spreadsheets_days_are_dates(name):
    text = text_of(["45322.75", ""], name=name)
    assert read(text).iloc[0, 1] == pd.Timestamp("2024-01-31 18:00")
    assert read(text, numbers=[name]).iloc[0, 1] == 45322.75


def test_a_spreadsheets_days_among_written_dates():
    files = text_of(["45322", "45323.5"], name="date"), text_of(["13/02/2024"] * 2, name="date")
    dates = pd.concat(read_all(*files))["date"].astype("str").str[5:13]
    assert list(dates) == ["01-31 00", "02-01 12", "02-13 00", "02-13 00"]


def test_a_spreadsheets_times_are_known_under_any_name():
    minutes = np.random.default_rng(0).integers(0, 500_000, 30)
    expected = pd.Timestamp("2024-01-31") + pd.to_timedelta(minutes, "min")
    assert list(column((45322 + minutes / 1440).round(10))) == list(expected)
    for amounts in (45322 + minutes / 100, 45322 + minutes / 997, (545_322 + minutes % 99) / 12):
        assert column(amounts).dtype == float


def test_a_spreadsheets_days_are_not_guessed():
    text = text_of(["45322.75"], name="timestamp")
    with pytest.raises(UserError, match=r"line 2: .*timestamp: excel"):
        read(text)
    assert read(text, dates={"timestamp": "excel"}).iloc[0, 1] == pd.Timestamp("2024-01-31 18:00")
    for name in ("candidate", "paid_to_date", "salary_per_month"):
        assert read(text_of(["45322"], name=name)).iloc[0, 1] == 45322
    assert read(text_of([3, 45322], name="date")).iloc[1, 1] == 45322


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y"),
        *("%B %d, %Y", "%Y-%m-%dT%H:%M:%S.%f", "%m/%d/%Y %I:%M:%S %p", "%y%m%d %H:%M:%S"),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S UTC", "%a, %d %b %Y %H:%M:%S +0530"),
    ],
)
def test_spelled_dates_agree_with_pandas(form):
    seconds = np.random.default_rng(0).integers(0, 1_900_000_000, 200)
    cells = [*pd.to_datetime(seconds, unit="s").strftime(form), "NA"]
    zoned = form.replace("Z", "%z").replace("UTC", "%Z").replace("+0530", "%z")
    expected = pd.to_datetime(pd.Series(cells), format=zoned, errors="coerce", utc=zoned != form)
    pd.testing.assert_series_equal(column(cells), expected.dt.as_unit("us").rename("x"))


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        (["01/02/2024"], ["13/02/2024"], [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 2, 13)]),
        (["2024-02-01"], ["2/13/2024"], [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 2, 13)]),
        (["1,234"], ["2,5"], [1.234, 2.5]),
        (["1.5"], ["2,5"], [1.5, 2.5]),
        (["1"], ["2.5"], [1.0, 2.5]),
        (["1"], ["", "2"], [1.0, 2.0]),
        (["7"], ["07"], ["7", "07"]),
        (["a"], ["NA"], ["a", "NA"]),
    ],
)
def test_files_get_one_type(train, test, expected):
    first, second = (table["x"] for table in read_all(text_of(train), text_of(test)))
    assert first.dtype == second.dtype == pd.Series(expected).dtype
    assert [first.iloc[-1], second.iloc[-1]] == expected


def test_files_spell_a_label_alike():
    codes = read_all(text_of(["7.0", "", "10.0"]), text_of([7]), roles=Roles(categorical=["x"]))
    assert [list(table["x"].dropna()) for table in codes] == [["7", "10"], ["7"]]
    _, test = read_all(text_of(["Red fir", "Oak"]), text_of(["OAK", "RED FIR", "ASH"]))
    assert list(test["x"]) == ["Oak", "Red fir", "ASH"]
    _, test = read_all(text_of(["aB", "cd"]), text_of(["Ab", "cd"]))
    assert list(test["x"]) == ["Ab", "cd"]


def test_a_run_of_two_digit_years_is_not_cut():
    years = list(range(1942, 2010, 3))
    assert list(column([f"25/01/{year % 100:02}" for year in years]).dt.year) == years
    assert list(column(["25/01/24", "25/01/45"]).dt.year) == [2024, 2045]
    assert read(text_of(["25/01/45"], name="born"))["born"][0].year == 1945


def test_a_fault_is_placed_in_its_own_file():
    with pytest.raises(UserError, match=r"test.csv, line 3: .*'x7'"):
        read_all(text_of([1, 2, 3]), text_of([4, "x7"]))


def test_many_blocks_agree_with_pandas(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 1000)
    random = np.random.default_rng(0)
    table = pd.DataFrame({"whole": random.integers(-9, 99, 2000), "real": random.random(2000)})
    table["gaps"] = table["real"].where(table["whole"] > 0)
    table["note"] = random.choice(["a,b", 'say "x"', "two\nlines"], 2000)
    table["code"] = ["7"] * 1500 + ["07"] + ["7"] * 499
    result = read(table.to_csv(index=False, na_rep="NA"))
    pd.testing.assert_frame_equal(result, table, check_exact=True)


def test_the_result_can_be_changed():
    table = read("id,x,day\n1,2,2024-01-31\n")
    table.loc[0] = ["a", 5, pd.Timestamp("2025-01-01")]
    assert table["x"][0] == 5
