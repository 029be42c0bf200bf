"""A file read in chunks, against the same file read whole."""

import contextlib

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError
from pipeline.data.out_of_core import table as large
from pipeline.data.out_of_core.batches import TypeChanged
from pipeline.data.out_of_core.budget import Budget
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.settings.reading import Reading

ROWS = 3000


@pytest.fixture(autouse=True)
def _a_sample_that_misses_things(monkeypatch):
    monkeypatch.setattr(large, "_SAMPLED_ROWS", 60)


def read(path, memory, **options):
    budget = Budget(memory, path.parent)
    return large.read_side_table(
        [DataFile(path)], Roles(["id"]), Reading(**options), ["Ward"], budget
    )


def in_chunks(path, **options):
    table = read(path, 2**12, **options)
    table.budget = Budget(2**21, path.parent)
    while True:
        with contextlib.suppress(TypeChanged):
            chunks = list(table.chunks(lambda _: True))
            assert len(chunks) > 1
            assert all(chunk.dtypes.equals(chunks[0].dtypes) for chunk in chunks)
            return pd.concat(chunks)


def once(usual, odd):
    return [*[usual] * (ROWS - 50), odd, *[usual] * 49]


@pytest.fixture
def awkward():
    numbers = np.arange(ROWS)
    return pd.DataFrame(
        {
            "id": [f"{number:05}" for number in numbers],
            "ward": numbers,
            "gap": once("7", "NA"),
            "fraction": once("7", "7.5"),
            "zero": once("12", "012"),
            "long": once(str(2**60 + 1), None),
            "blank": once(None, "word"),
            "days": [*["01/02/2020"] * 2000, *["25/02/2020"] * 1000],
            "sorted_labels": [*map(str, range(1500)), *(f"V{n}" for n in range(1500))],
            "lines": ['two\n"lines", quoted'] * ROWS,
        }
    )


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.csv.zip", "a.parquet"])
def test_types_are_those_of_the_whole_column(tmp_path, awkward, name):
    path = tmp_path / name
    if name.endswith("parquet"):
        awkward = awkward.assign(flag=True, small=pd.array(once(1, None), "Int8"))
        awkward.rename_axis("number").to_parquet(path, row_group_size=500)
    else:
        awkward.to_csv(path, index=False)
    pd.testing.assert_frame_equal(in_chunks(path), read(path, 2**40), check_exact=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_spreadsheets_export(tmp_path, encoding):
    rows = [f'{n};{n},5;café {n % 3};{n % 9}" disk' for n in range(ROWS)]
    path = tmp_path / "a.csv"
    path.write_bytes("\r\n".join(["Export", "", "id;cost;place;size", *rows, ""]).encode(encoding))
    options = {} if encoding == "utf-8-sig" else {"encoding": encoding}
    pd.testing.assert_frame_equal(in_chunks(path, **options), read(path, 2**40, **options))


@pytest.mark.parametrize("line", ["5,1O.5,2020-01-01", "5,1.5,2020-13-45", "5,1.5", "Total,9,"])
def test_a_damaged_row_is_the_same_error(tmp_path, line):
    rows = [f"{n},{n}.5,2020-01-01" for n in range(ROWS)]
    rows.insert(ROWS if "Total" in line else 2500, line)
    (path := tmp_path / "a.csv").write_text("\n".join(["id,cost,day", "", *rows, ""]))
    with pytest.raises(UserError, match=r"a\.csv, line") as expected:
        read(path, 2**40)
    with pytest.raises(UserError) as found:
        in_chunks(path)
    assert vars(found.value) == vars(expected.value)
    assert (found.value.file, found.value.line) == (str(path), rows.index(line) + 3)


def test_a_file_that_changes_meanwhile_is_refused(tmp_path, awkward):
    awkward[["id"]].to_csv(path := tmp_path / "a.csv", index=False)
    table = read(path, 2**17)
    awkward[["id"]][1:].to_csv(path, index=False)
    with pytest.raises(UserError, match="changed during the run"):
        list(table.chunks(lambda _: True))


@pytest.mark.parametrize("memory", [2**12, 2**40])
def test_a_folders_files_must_be_alike(workdir, awkward, memory):
    awkward[["id", "ward"]].to_parquet(workdir / "0.parquet")
    awkward[["id"]].to_parquet(workdir / "1.parquet")
    with pytest.raises(
        UserError, match=r"1\.parquet: it and .* do not share the columns '[wW]ard'"
    ):
        list(read(workdir, memory).columns)
