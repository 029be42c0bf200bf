import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from pipeline import UserError
from pipeline.data.readers.files import find_file
from pipeline.data.readers.read import list_files
from tests.pipeline.competition_support import auto, lay_out, measurements, predicted_again, written

CSV = b"id,x\n1,2\n"


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(name, content):
    buffer, item = io.BytesIO(), tarfile.TarInfo(name)
    item.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(item, io.BytesIO(content))
    return buffer.getvalue()


FORMS = {
    "train": CSV,
    "train.gz": gzip.compress(CSV),
    "train.bz2": bz2.compress(CSV),
    "train.csv.xz": lzma.compress(CSV),
    "train.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "train.zip": zipped({"data.csv": CSV}),
    "all.tar.gz": tarred("otto/train.csv", CSV),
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
    assert [file.read_bytes() for file in list_files(workdir)][-1] == CSV


@pytest.mark.parametrize(
    ("form", "run"),
    [
        ("{}/data.csv", auto),
        ("{0}.csv/{0}.csv", auto),
        ("{}.bz2", auto),
        ("dataset/{}.csv", auto),
        ("dataset/{}.csv.gz", written),
        ("{}/part-*.csv", auto),
        ("{}/part-*.csv", written),
        ("{0}/{0}.csv.gz", written),
    ],
)
def test_a_run_finds_train_and_test(workdir, form, run):
    truth = lay_out(measurements())["won"]
    for name in ("train", "test"):
        table = pd.read_csv(plain := workdir / "given" / f"{name}.csv")
        plain.unlink()
        for number, part in enumerate([table[:30], table[30:]] if "*" in form else [table]):
            path = workdir / "given" / form.format(name).replace("*", str(number))
            path.parent.mkdir(exist_ok=True)
            part.to_csv(path, index=False)
    result = run()
    assert roc_auc_score(truth, result.submission["won"]) > 0.9
    pd.testing.assert_frame_equal(predicted_again(result), result.submission)


def test_other_folders_are_not_searched(workdir):
    for name in ("old/train.csv", "train_backup/train.csv", "sales/sales.csv", "sales/more.csv"):
        (workdir / name).parent.mkdir(exist_ok=True)
        (workdir / name).write_bytes(CSV)
    assert list_files(workdir) == []
    assert find_file(workdir, "old/train.csv").read_bytes() == CSV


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
    with pytest.raises(UserError, match=f"{name}: it cannot be read"):
        find_file(workdir, "train.csv").read_bytes()


@pytest.mark.parametrize("name", ["train.parquet", "Train.tsv.gz", "train.xlsx", "train.txt.zip"])
def test_another_format_stands_in_for_csv(workdir, name):
    (workdir / name).write_bytes(FORMS["train.csv.zip"])
    (workdir / "train.pkl").write_bytes(b"")
    assert find_file(workdir, "train.csv").path.name == name
    assert find_file(workdir, "train.csv").stem == "train"
    (workdir / "train.csv").write_bytes(CSV)
    assert find_file(workdir, "train.csv").path.name == "train.csv"


def test_each_table_is_listed_once(workdir):
    files = {
        "train.csv": CSV,
        "train.parquet": b"",
        "loan.asc.gz": gzip.compress(b"a;b\n1;2\n3;4\n"),
        "rank.train": b"1 1:0.5\n",
        "rank.train.query": b"1\n",
        "notes.txt": b"Read me.\n\nThe data, as it came, is in train.\nGood luck\nto you all.\n",
        "model.pkl": b"\x80\x04",
        "~$train.xlsx": b"",
        "all.zip": zipped({"x/train.csv": b"?", "x/Test.tsv": CSV, "x/a.png": b""}),
    }
    for name, content in files.items():
        (workdir / name).write_bytes(content)
    assert {file.stem: file.name for file in list_files(workdir)} == {
        "loan": "loan.asc.gz",
        "rank.train": "rank.train",
        "test": "test.tsv",
        "train": "train.csv",
    }
    assert [file.stem for file in list_files(workdir / "all.zip")] == ["test", "train"]


@pytest.mark.parametrize(("run", "has_id"), [(auto, False), (auto, True), (written, True)])
def test_a_sample_with_only_the_answer(workdir, run, has_id):
    truth = lay_out(measurements())["won"]
    for name in ["sample_submission"] + ["train", "test"] * (not has_id):
        path = workdir / "given" / f"{name}.csv"
        pd.read_csv(path).drop(columns="key").to_csv(path, index=False)
    result = run()
    assert list(result.submission) == ["won"]
    assert roc_auc_score(truth, result.submission["won"]) > 0.9
    pd.testing.assert_frame_equal(predicted_again(result), result.submission)
    (workdir / "new").mkdir()
    pd.read_csv("given/test.csv")[5:9].to_csv("new/test.csv", index=False)
    assert predicted_again(result, "new")["won"].tolist() == result.submission["won"][5:9].tolist()
