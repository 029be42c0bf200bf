"""Numbers that Arrow parses directly must be read as their text would be."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from features._core.threads import limit_threads
from pipeline.data.readers import delimited, direct_numbers, layout, numbers
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.parsed_files import parsing_once
from pipeline.data.readers.read import read_tables
from pipeline.data.tables import stacked
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

ODD = [
    *("", " ", "NA", "nan", "NaN", "nAn", " NA", "?", ".", "None", "inf", "-Infinity", "1e30"),
    *("007", "00.5", " 07", "-07", '"07"', '"0"7', '"7"', '""', "0x1F", "0e0", "0", "+5", "5 "),
    *("1.0", "1.", ".5", "1e+05", "1.000", "1.234.567", '"1,5"', '"1,234"', "1 000", "$3", "(4)"),
    *("9007199254740993", "9223372036854775807", "18446744073709551615", "-9007199254740993"),
    *("true", "<5", "12O", "absent", "total", "2024-01-31", "08:00", '"a\n05"', '"a, 05"', "é"),
]
USUAL = [
    lambda rng: str(rng.randrange(-3, 40)),
    lambda rng: str(rng.randrange(2)),
    lambda rng: f"{rng.gauss(0, 3):.3f}",
    lambda rng: f"{rng.gauss(0, 3):.2f}",
    lambda rng: str(rng.randrange(40_000, 45_000)),
    lambda rng: rng.choice(["a", "b 01", "007", "NA", ""]),
    lambda rng: rng.choice(["", "", "", "1"]),
]
NAMES = ["id", "a", "b", " c", "Zip Code", "date", "start", "dob", "target", ""]
OPTIONS = [{}] * 8 + [{"literal": True}, {"decimal": "comma"}, {"decimal": "point"}]
OPTIONS += [{"missing": ["1"]}, {"numbers": ["a"]}, {"header": False}, {"dates": {"b": "excel"}}]
ROLES = [Roles(), Roles(["id"], expected=["id"]), Roles(["b"], ["a", "ZipCode"], unique=["b"])]


@pytest.fixture(autouse=True)
def _small(monkeypatch, tmp_path):
    """So that a short file has rows beyond the first ones, and several blocks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(layout, "_ROWS", 6)
    monkeypatch.setattr(delimited, "_BLOCK", 256)
    monkeypatch.setattr(direct_numbers, "_SCANNED", 50)


def write(*texts):
    paths = [Path(f"{stem}.csv") for stem in ("train", "test")[: len(texts)]]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return [DataFile(path) for path in paths]


def random_files(rng):
    names = rng.sample(NAMES, rng.randint(1, 4))
    makers, texts = [rng.choice(USUAL) for _ in names], []
    separator, end = rng.choice([*",,,,;\t| ", ", "]), rng.choice(["\n", "\r\n"])
    for _ in range(rng.randint(1, 2)):
        rows = [[make(rng) for make in makers] for _ in range(rng.randint(2, 30))]
        for _ in range(rng.choice([0, 1, 1, 2])):
            rng.choice([*rows, *rows[-1:] * 3])[rng.randrange(len(names))] = rng.choice(ODD)
        if rng.random() < 0.15:
            row = [rng.choice(["", "", "NA", "total"]) for _ in range(len(names))]
            rows.insert(rng.choice([len(rows), len(rows) // 2]), row)
        texts.append(end.join(map(separator.join, [names, *rows])) + rng.choice([end, ""]))
        if rng.random() < 0.2:
            makers[0] = rng.choice(USUAL)
    return write(*texts)


def outcome(caplog, *arguments):
    caplog.clear()
    try:
        with limit_threads(1):  # or the warnings before an error would vary
            frames = read_tables(*arguments)
    except UserError as error:
        return str(error), sorted(caplog.messages)
    return [(frame.dtypes.to_dict(), frame.to_csv()) for frame in frames], sorted(caplog.messages)


@pytest.fixture
def parses(monkeypatch):
    """The tables that Arrow gives."""
    found, parse = [], delimited._parsed

    def watched(*arguments, **keywords):
        found.append(parse(*arguments, **keywords))
        return found[-1]

    monkeypatch.setattr(delimited, "_parsed", watched)
    return found


@pytest.mark.parametrize("seed", range(3))
def test_values_errors_and_warnings_are_those_of_text(seed, caplog, monkeypatch, parses):
    rng = random.Random(seed)
    for _ in range(100):
        files, roles, options = random_files(rng), rng.choice(ROLES), Reading(**rng.choice(OPTIONS))
        with parsing_once():
            first = outcome(caplog, files, Roles(), options, True)
            second = outcome(caplog, files, roles, options)
        alone = outcome(caplog, files, roles, options)
        with monkeypatch.context() as careful:
            careful.setattr(delimited, "_has_plain_style", lambda *_: False)
            careful.setattr(numbers, "_may_prove_comma", lambda _: True)
            expected = [outcome(caplog, files, each, options) for each in (Roles(), roles)]
        assert [first, second, alone] == [*expected, expected[1]], files[0].path.read_text()
    assert sum(set(map(str, table.schema.types)) != {"string"} for table in parses) > 60


def test_a_run_does_not_parse_what_auto_has(parses):
    files = write("id,x,n,word\n1,0.5,3,a 01\n2,NA,4,b\n")
    with parsing_once():
        read_tables(files, Roles(), Reading(), is_read_again=True)
        (table,) = read_tables(files, Roles(["id"]), Reading())
        assert len(parses) == 1
        read_tables(files, Roles(["id"]), Reading())
    assert len(parses) == 2
    assert table.dtypes.map(str).tolist() == ["str", "float64", "int64", "str"]


def test_a_file_that_changes_after_auto_is_parsed_again():
    with parsing_once():
        read_tables(write("x,y\n0.5,1.5\n"), Roles(), Reading(), is_read_again=True)
        assert read_tables(write("x,y\n0.5,2.5\n"), Roles(), Reading())[0]["y"][0] == 2.5


@pytest.mark.parametrize("train_rows", [slice(None), slice(1, None), slice(None, None, -1)])
def test_stacking_is_concatenation(train_rows):
    row = "{0}.5,w{0},{0},2024-01-0{0}T08:00+01:00\n".format
    files = write("x,w,n,at\n" + row(1) + row(2), "x,w,n,at\n" + row(3))
    train, test = read_tables(files, Roles(), Reading())
    for pair in ([train[train_rows], test], [test, train[train_rows]]):
        pd.testing.assert_frame_equal(
            stacked(*pair, list(train)), pd.concat(pair, ignore_index=True)
        )


def test_stacking_what_was_read_together_copies_no_numbers():
    train, test = read_tables(write("x,n\n0.5,1\n", "x,n\n,3\n1.5,4\n"), Roles(), Reading())
    both = stacked(train, test, ["x", "n"])
    assert all(np.shares_memory(both[name].to_numpy(), test[name].to_numpy()) for name in both)
