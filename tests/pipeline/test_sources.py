import gzip
import io
import zipfile

import pytest

from pipeline import UserError
from pipeline.reading.files import find_file

CSV = b"id,x\n1,2\n"


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


FORMS = {
    "train.csv": CSV,
    "TRAIN.CSV": CSV,
    "train.csv.gz": gzip.compress(CSV),
    "train.csv.zip": zipped({"train.csv": CSV, "__MACOSX/._train.csv": b"?"}),
    "all.zip": zipped({"otto/test.csv": b"?", "otto/train.csv": CSV}),
    "nested.zip": zipped({"train.csv.zip": zipped({"train.csv": CSV})}),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_that_kaggle_serves(workdir, name):
    (workdir / name).write_bytes(FORMS[name])
    assert find_file(workdir, "train.csv").read_bytes() == CSV
    assert find_file(workdir, "sample.csv") is None
    assert [path.name for path in workdir.iterdir()] == [name]


def test_the_zip_itself_can_be_the_location(workdir):
    (workdir / "all.zip").write_bytes(FORMS["all.zip"])
    assert find_file(workdir / "all.zip", "train.csv").read_bytes() == CSV


def test_an_extracted_file_comes_first(workdir):
    for name in ("all.zip", "train.csv.gz"):
        (workdir / name).write_bytes(FORMS[name])
    (workdir / "train.csv").write_bytes(b"edited")
    assert find_file(workdir, "train.csv").read_bytes() == b"edited"


def test_two_candidates_are_not_guessed_between(workdir):
    for name in ("a.zip", "b.zip"):
        (workdir / name).write_bytes(FORMS["all.zip"])
    with pytest.raises(UserError, match="more than one"):
        find_file(workdir, "train.csv")


@pytest.mark.parametrize("name", ["train.csv.gz", "train.csv.zip", "all.zip"])
def test_a_broken_download_is_named(workdir, name):
    (workdir / name).write_bytes(FORMS[name][:-12])
    with pytest.raises(UserError, match=f"Cannot read .*{name}"):
        find_file(workdir, "train.csv").read_bytes()
