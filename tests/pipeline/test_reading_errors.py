"""A reader's error says where the mistake is in its attributes."""

from pathlib import Path

import pandas as pd
import pytest

from pipeline import UserError
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.read import read_tables
from pipeline.settings.reading import Reading

NUMBERS = [f"{n}.5" for n in range(30)]
TOP = "id,x\n\n" + "".join(f"{n},{x}\n" for n, x in enumerate(NUMBERS))  # 32 lines


def place_of_error(name):
    with pytest.raises(UserError) as caught:
        read_tables([DataFile(Path(name))], Roles(["id"], unique=["id"]), Reading())
    error = caught.value
    return error.file, error.line, error.row, error.column


@pytest.mark.parametrize(
    ("name", "text", "line", "column"),
    [
        ("a.csv", TOP + "30,1O.5\n", 33, "x"),
        ("a.csv", TOP + "30,1.5,7\n", 33, None),
        ("a.csv", TOP + '30,"1.5\n31,2.5\n', 33, None),
        ("a.csv", TOP + "7,1.5\n", 33, None),
        ("a.csv", "id,day\n1,2020-01-31\n2,2020-01-30\n3,2020-13-45\n", 4, "day"),
        ("a.csv", "id,x\n", None, None),
        ("a.libsvm", "1 1:0.5\n\n0 2:1 1:1\n", 3, None),
        ("a.parquet", "PAR1\x15 and no more", None, None),
        ("a.csv.gz", "not compressed", None, None),
    ],
)
def test_text_has_lines(name, text, line, column):
    Path(name).write_text(text)
    assert place_of_error(name) == (name, line, None, column)


@pytest.mark.parametrize(("last", "row"), [("1O.5", 31), ([1], None)])
def test_parquet_has_rows(last, row):
    pd.DataFrame({"x": [*NUMBERS, last] if row else [last]}).to_parquet("a.parquet")
    assert place_of_error("a.parquet") == ("a.parquet", None, row, "x")


def test_in_a_folder_the_file_is_the_one_with_the_mistake():
    Path("train").mkdir()
    Path("train/part-0.csv").write_text(TOP)
    Path("train/part-1.csv").write_text("id,x\n40,1.5\n41,1O.5\n")
    assert place_of_error("train") == (str(Path("train/part-1.csv")), 3, None, "x")
