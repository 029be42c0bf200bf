"""Parquet, Feather, workbooks and LibSVM."""

import io
import pickle

import pandas as pd
import pytest

from pipeline import UserError
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.files import find_file
from pipeline.data.readers.read import list_files, read_tables
from pipeline.settings.reading import Reading
from tests.pipeline.reading_support import read, read_all

TABLE = pd.DataFrame(
    {
        "id": ["007", "12345678901234567890123"],
        "count": [1, 20_000_000_000],
        "size": [1.234, None],
        "day": pd.to_datetime(["2024-01-02 00:00", "2024-03-04 05:06"]),
        "paid": [True, False],
        "kind": pd.Categorical(["NA", "b"]),
    }
)


def saved(write, **options):
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def workbook(**sheets):
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", [".parquet", ".feather", ".xlsx"])
def test_formats_read_like_csv(suffix):
    if suffix == ".xlsx":
        content = workbook(notes=pd.DataFrame({"note": ["x"]}), data=TABLE)
    else:
        content = saved(getattr(TABLE, f"to_{suffix[1:]}"))
    expected = read(TABLE.to_csv(index=False))
    pd.testing.assert_frame_equal(read(content, suffix=suffix), expected)
    for table in read_all(
        content, TABLE.to_csv(index=False) if suffix != ".xlsx" else content, suffix=suffix
    ):
        pd.testing.assert_frame_equal(table, expected)


@pytest.mark.parametrize(
    ("ids", "written"),
    [
        ([1, 2**63 - 1], ["1", "9223372036854775807"]),
        ([1.0, 1e15], ["1", "1000000000000000"]),
        (pd.RangeIndex(5, 7), ["5", "6"]),
        (pd.to_datetime(["2024-01-31", "2024-02-01"]), ["2024-01-31", "2024-02-01"]),
    ],
)
def test_typed_ids_in_an_index(ids, written):
    table = pd.DataFrame({"x": [1, 2]}, pd.Index(ids, name="id"))
    assert list(read(saved(table.to_parquet))["id"]) == written


def test_a_declared_comma_is_for_text_alone():
    table = pd.DataFrame({"stored": [1.234], "written": ["1,234"]})
    for content, suffix in [(saved(table.to_parquet), ".pq"), (workbook(data=table), ".xlsx")]:
        result = read(content, suffix=suffix, decimal="comma", missing=["M"])
        assert result.iloc[0].tolist() == [1.234, 1.234]


def test_an_unnamed_index_is_no_column():
    assert list(read(saved(pd.DataFrame({"x": [1, 2, 3]}, [7, 3, 4]).to_parquet))) == ["x"]


def test_sheets():
    content = workbook(small=pd.DataFrame({"id": [1]}), large=pd.DataFrame({"x": [1, "2O", 3]}))
    assert list(read(content, suffix=".xlsx", sheet="small")["id"]) == ["1"]
    with pytest.raises(UserError, match=r"train.xlsx, row 5: .*'2O'"):
        read(content, suffix=".xlsx")
    with pytest.raises(UserError, match="Did you mean 'small'"):
        read(content, suffix=".xlsx", sheet="smal")


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        (pickle.dumps(TABLE), ".csv", "is a pickle"),
        (saved(TABLE.to_parquet)[:-9], ".parquet", "cannot be read"),
        (saved(pd.DataFrame({"x": [[1]]}).to_parquet), ".parquet", "column 'x' holds list"),
        (b"PK", ".xlsx", "cannot be read"),
        ("1 1:2\n# note\n\n0 1:oops\n1 1:3\n", ".txt", "line 4"),
        ("1 qid:1 1:2\n0 1:3\n", ".txt", "line 2"),
        ("1 9999999:2\n", ".txt", "limits"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_named(content, suffix, message):
    with pytest.raises(UserError, match=message):
        read(content, suffix=suffix)


def test_libsvm_files_share_their_features():
    train, test = read_all("# top\n2 qid:7 1:0.5 # a, b\r0 qid:8 2:-1e2\r", "1 qid:9 3:4\n")
    assert train.to_dict("list") == {
        "label": [2, 0],
        "qid": [7, 8],
        "f1": [0.5, 0],
        "f2": [0, -100],
        "f3": [0, 0],
    }
    assert test.iloc[0].tolist() == [1, 9, 0, 0, 4]


def test_query_sizes_beside_libsvm(workdir):
    (workdir / "train.svm.query").write_text("1\n2\n")
    assert list(read("1 0:1\n0\n2 1:1\n", suffix=".svm")["qid"]) == [
        "train:1",
        "train:2",
        "train:2",
    ]
    with pytest.raises(UserError, match="add up to the 1 rows"):
        read("1 1:1\n", suffix=".svm")


def test_real_files(real_data):
    assert len(list_files(real_data("house_prices"))) == 3
    file = find_file(real_data("west_nile"), "weather.csv")
    weather = read_tables([file], Roles(), Reading(missing=["M", "-", "T"]))[0]
    assert list(weather.select_dtypes("str")) == ["Sunrise", "CodeSum"]
