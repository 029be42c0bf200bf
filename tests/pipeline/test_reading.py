from pathlib import Path

import pandas as pd
import pytest

from pipeline import UserError
from pipeline.reading import read_table
from pipeline.settings import Competition
from pipeline.reading.files import DataFile

CLEAN = "id,size,name\n007,1.5,a\n12345678901234567890123,,NA\nNA,3,é\n"


def read(text, encoding="utf-8", categorical=()):
    Path("table.csv").write_bytes(text.encode(encoding))
    competition = Competition("toy", "binary", "y", "id", "auc", categorical=list(categorical))
    return read_table(DataFile(Path("table.csv")), competition)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in ";\t|"),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\n\n", "\n  \n", "\n,,\n", ",,\n"]),
        "\ufeff" + CLEAN,
        "Export, March\n\n" + CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("id,size", '"id"," size "').replace("1.5,a", " 1.5 , a "),
        *(CLEAN.replace(",,", f",{missing},") for missing in ["NA", " ", " null"]),
    ],
)
def test_variants_read_like_the_clean_file(text):
    expected = {
        "id": ["007", "12345678901234567890123", "NA"],
        "size": [1.5, None, 3],
        "name": ["a", "NA", "é"],
    }
    pd.testing.assert_frame_equal(read(text), pd.DataFrame(expected))


def test_types():
    table = read('ID,flag,day,nothing,note\n01,true,2024-01-31,,"a\nb"\n02,,2024-02-01,,\n')
    assert list(table["ID"]) == ["01", "02"]
    assert table.iloc[0, [1, 2, 4]].tolist() == [1.0, pd.Timestamp("2024-01-31"), "a\nb"]
    assert table[["flag", "nothing", "note"]].iloc[1].isna().all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header that names 'id'"),
        ("1,2\n3,4\n", "no header that names 'id'"),
        ("id,x\n", "no rows"),
        ("id,x\n1,2\n2,3,4\n", "Row #3.*2,3,4"),
        ('id,x\n1,"Jan 2, 2024"\n2,3-Feb-24\n', "'Jan 2, 2024'"),
        ("id,x,X\n1,2,3\n", "more than one column is named 'x'"),
        (",id\n0,1\n", "column 1 has values but no name"),
        ("id,x\n1,2\n2,oops\n3,4\n", "'x'.*row 2 holds 'oops'"),
        ("id,x\n1,2\n2,NA\n3,NA\n4,NA\n5,?\n6,7\n", "'x'.*row 5 holds '\\?'"),
        ("id;x\n1;2\n2;1,5\n", "row 2 holds '1,5'"),
        ("id,x\n1,01/02/2024\n", "'01/02/2024'"),
        ("id,x\n1,2024-01-02\n2,soon\n3,2024-01-03\n", "row 2 holds 'soon'"),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(UserError, match=f"table.csv.*{message}"):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_named(encoding):
    with pytest.raises(UserError, match="not UTF-8"):
        read(CLEAN, encoding)


def test_declared_labels_may_look_like_numbers():
    table = read("id,code\n1,01\n2, A5\n3,7\n", categorical=["code"])
    assert list(table["code"]) == ["01", "A5", "7"]


def test_padded_flags_are_numbers():
    assert list(read("id,flag\n1, true\n2, FALSE\n")["flag"]) == [1.0, 0.0]
    assert list(read("id,flag\n1, true\n2, maybe\n")["flag"]) == ["true", "maybe"]


def test_labels_spelled_otherwise_in_test_are_noticed(run_shop, edit, caplog):
    run_shop()
    assert "No label" not in caplog.text
    edit("test", lambda table: table.assign(colour="Red"))
    run_shop()
    assert "No label of 'colour' in test occurs in train: 'Red'" in caplog.text
