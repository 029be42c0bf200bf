"""Separators, encodings, headers and rows."""

import pandas as pd
import pytest

from pipeline import UserError
from pipeline.data.readers.cells import Roles
from tests.pipeline.reading_support import MAIN, read, read_all

CLEAN = "id,size,name\n007,1.5,a\n12345678901234567890123,,NA\n9,3,café\n"


@pytest.mark.parametrize("roles", [MAIN, Roles()])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in [";", "\t", "|", ", "]),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\n\n", "\n  \n", "\n,,\n", ",,\n"]),
        CLEAN.replace("\n", " \n"),
        *(CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
        *(
            title + CLEAN
            for title in ["Export, March\n\n", "Report,,\nRows,3,\n", "Sizes,,Names\n"]
        ),
        "sep=:\n" + CLEAN.replace(",", ":"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",,", ",NA,").replace(",", "  "),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.rstrip(),
        CLEAN.replace("id,size", '"id"," size "').replace("1.5,a", ' 1.5 , "a"'),
        *(CLEAN.replace(",,", f",{missing},") for missing in ["NA", " ", " null", "?", "None"]),
    ],
)
def test_variants_read_like_the_clean_file(content, roles):
    expected = {
        "id": ["007", "12345678901234567890123", "9"],
        "size": [1.5, None, 3],
        "name": ["a", "NA", "café"],
    }
    pd.testing.assert_frame_equal(read(content, roles=roles), pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Müller", "São Paulo", "l\u2019été à 5 €"]),
        ("cp1252", ["Zürich"]),
        ("cp1252", ["Peña", "Ávila"]),
        ("cp1251", ["Москва", "Нижний Новгород", "Владивосток"]),
        ("cp932", ["東京都の天気", "おおさか", "ラーメン"]),
        ("utf-8", ["§¶ \x1b[0m ░▒▓ Ã©"]),
    ],
)
def test_code_pages(encoding, names):
    text = "id,name\n" + "".join(f"{row},{name}\n" for row, name in enumerate(names))
    assert list(read(text.encode(encoding))["name"]) == names


def test_a_declared_encoding():
    assert read("id,name\n1,Łódź\n".encode("cp1250"), encoding="cp1250")["name"][0] == "Łódź"


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2.5\n3,4\n", ["column_1", "column_2"], 2),
        ("0,tcp,NA\n1,udp,5\n0,tcp,7\n", ["column_1", "column_2", "column_3"], 3),
        ("a,x\nb,y\na,x\n", ["column_1", "column_2"], 3),
        ("12\n19\n", ["column_1"], 2),
        ("code,name\na,x\nb,y\n", ["code", "name"], 2),
        ("name\nNew York\nSan Jose\n", ["name"], 2),
        ("when\n2024-01-31 10:00\n2024-02-01 11:00\n", ["when"], 2),
        ("land,2023,2024\na,5,1\nb,7,3\nc,1,9\n", ["land", "2023", "2024"], 3),
        (",x\n0,5\n1,7\n", ["column_1", "x"], 2),
    ],
)
def test_headers_without_expected_names(text, names, rows):
    table = read(text, roles=Roles())
    assert (list(table), len(table)) == (names, rows)


def test_the_header_can_be_declared():
    assert list(read("5,9\n1,2\n", header=True)) == ["5", "9"]
    assert len(read("a,b\nc,d\n", header=False)) == 2


def test_row_labels_are_left_out_unless_named():
    assert list(read(",id\n0,1\n")) == ["id"]
    assert list(read(",y\n0,1\n", roles=Roles(expected=["column_1", "y"]))) == ["column_1", "y"]


def test_files_share_the_spelling_of_names():
    train, test = read_all("id,SibSp,net pay\n1,2,3\n", "NET_PAY ,Sib Sp,ID\n4,5,06\n")
    assert test[list(train)].iloc[0].tolist() == ["06", 5, 4]
    assert list(read("id,f_1_1,f_11\n1,2,3\n")) == ["id", "f_1_1", "f_11"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("id,x\n,\n", "no rows"),
        ("id,x\n1,2\n2,3,4\n", "line 3: the row has 3 cells, and the header has 2"),
        ('Title\n\nid,x\n1,"a\nb"\n\n,\n2\n3,c\n', "line 8: the row has 1 cells"),
        ('id,x\n1,a\n2,"b\n3,c\n', "line 3: a quote is not closed"),
        ("id,x,x\n1,2,3\n", "more than one column is named 'x'"),
        ("id,,x\n0,1,2\n", "column 2 has values but no name"),
        ("id,x\r1,2\r\r,\r2,3\r1,4\r", "line 6: .* repeated in train: '1' is also on line 2"),
        ("id,x\n1,2\n ,3\n", "line 3: .* has no id"),
        ("id,x\n1,2\n2,3\nTotal,5\n", "line 4: .* a total"),
        ('id,x,note\n1,2,"a\r\nb"\n \n2,3O,\n3,4,\n', "line 5: column 'x' holds '3O'"),
    ],
)
def test_what_cannot_be_read_is_named(text, message):
    with pytest.raises(UserError, match=f"train.csv.*{message}"):
        read(text)


@pytest.mark.parametrize("text", ["a,b\n1,2,3\n4,5,6\n", "1,2\n3,4O\n5,6\n7,8\n"])
def test_damage_is_not_taken_for_a_title(text):
    with pytest.raises(UserError, match="line 2"):
        read(text, roles=Roles())


def test_columns_without_names_must_line_up():
    with pytest.raises(UserError, match=r"train.csv has 3, test.csv has 2"):
        read_all("1,5,3\n", "5,3\n")


def test_a_side_table_repeats_ids():
    assert list(read("id,x\n01,2\n01,3\n", roles=Roles(["id"]))["id"]) == ["01", "01"]


def test_labels_spelled_otherwise_in_test_are_noticed(run_shop, edit, caplog):
    run_shop()
    assert "No label" not in caplog.text
    edit("test", lambda table: table.assign(colour="rouge"))
    run_shop()
    assert "No label of 'colour' in test occurs in train: 'rouge'" in caplog.text
