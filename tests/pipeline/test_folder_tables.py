"""Side tables that are folders of files, small or read in parts."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import UserError
from pipeline.auto.configure import work_out
from pipeline.auto.inputs.files import choose_files
from pipeline.auto.inputs.folder import Folder
from pipeline.auto.keys import ConfigBuilder
from pipeline.data.out_of_core import shards
from pipeline.data.out_of_core.batches import TypeChanged
from pipeline.data.out_of_core.budget import Budget
from pipeline.data.out_of_core.table import LargeTable, read_side_table
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.files import find_table
from pipeline.settings.reading import Reading

BOTH_WAYS = pytest.mark.parametrize("in_parts", [False, True])


def write(files):
    for name, content in files.items():
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        elif name.endswith(".parquet"):
            content.to_parquet(path, index=False)
        else:
            content.to_csv(path, index=False)


def opened(name, in_parts, paths=()):
    budget = Budget(2**6 if in_parts else 2**40, Path())
    roles = Roles(["id"], paths=paths)
    table = read_side_table([find_table(Path(), name)], roles, Reading(), [], budget)
    assert isinstance(table, LargeTable) == in_parts
    return table


def read(name, in_parts, paths=()):
    table = opened(name, in_parts, paths)
    if not in_parts:
        return table
    table.budget = Budget(2**14, Path())
    while True:
        with contextlib.suppress(TypeChanged):
            return pd.concat(table.chunks(lambda _: True))


@BOTH_WAYS
def test_files_of_any_form_are_stacked_by_name(in_parts, caplog):
    write(
        {
            "Sales/part-2.parquet": pd.DataFrame({"Unit Price": [4.5], "id": [4]}),
            "Sales/part-1.csv.gz": pd.DataFrame({"id": ["03"], "unit_price": [None]}),
            "Sales/part-0.csv": "id,unit_price\n1,1\n2,2\n",
            "Sales/part-3.csv": "id,unit_price\n",
            "Sales/part-4.csv": "",
            "Sales/part-5": "id,unit_price\n5,5\n",
        }
    )
    write(dict.fromkeys(["Sales/_SUCCESS", "Sales/.part-0.csv.crc", "Sales/_tmp/0.csv"], "?"))
    write({"Sales/README.txt": "Sales, by day."})
    expected = pd.DataFrame({"id": [*"12", "03", *"45"], "unit_price": [1, 2, None, 4.5, 5]})
    pd.testing.assert_frame_equal(read("sales.csv", in_parts), expected)
    assert caplog.text.count("left out 1 file(s) that are no tables: 'README.txt'") == 1


@pytest.mark.parametrize(("in_parts", "small_file"), [(False, 0), (True, 0), (True, 2**18)])
def test_partitions_become_columns(in_parts, small_file, monkeypatch):
    monkeypatch.setattr(shards, "_SMALL_FILE", small_file)
    table = pd.DataFrame({"price": np.arange(60) / 2, "stock": np.arange(60) // 20})
    table["venue"] = ["a/b c", None, "x=y"] * 20
    table.to_parquet("book.parquet", partition_cols=["stock", "venue"])
    found = read("book.csv", in_parts).sort_values("price", ignore_index=True)
    pd.testing.assert_frame_equal(found, table)


@BOTH_WAYS
def test_a_files_name_is_a_column_only_if_asked_for(in_parts):
    write({"series/Ab/X1.csv.gz": pd.DataFrame({"v": [1, 2]}), "series/c/007.csv": "v\n3\n"})
    assert list(read("series", in_parts)) == ["v"]
    assert read("series", in_parts, ["file_stem", "file_folder"]).to_dict("list") == {
        "v": [1, 2, 3],
        "file_stem": ["X1", "X1", "007"],
        "file_folder": ["Ab", "Ab", "c"],
    }


NUMBERS = "a,b\n" + "".join(f"{n},{n}.5\n" for n in range(60))


@BOTH_WAYS
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t/_SUCCESS": ""}, r"^t: it holds no table\.$"),
        ({"t/1.jpg": "?", "t/2.jpg": "?"}, r"^t: it holds no table, only files such as '1\.jpg'"),
        ({"t/0.csv": NUMBERS, "t/1.csv": "a,c\n1,2\n"}, r"1\.csv: it and t/0\.csv .* 'b', 'c'"),
        ({"t/0.csv": NUMBERS, "t/k=1/0.csv": NUMBERS}, r"k=1/0\.csv: it does not lie in the same"),
        ({"t/0.csv": NUMBERS, "t/1.csv": NUMBERS + "1,1O.5\n"}, r"1\.csv, line 62: column 'b'"),
        ({"t/0.csv": NUMBERS + "Total,9\n", "t/1.csv": NUMBERS}, r"0\.csv, line 62: "),
    ],
)
def test_a_mistake_names_its_file(files, message, in_parts):
    write(files)
    with pytest.raises(UserError, match=message):
        read("t", in_parts)


def test_the_hash_covers_the_names_that_are_data():
    def hashes():
        return [opened("t", True, paths).content_hash for paths in ([], ["file_stem"])]

    write({"t/k=1/a.csv": NUMBERS})
    first = hashes()
    write({"t/_SUCCESS": ""})
    assert hashes() == first
    Path("t/k=1/a.csv").rename("t/k=1/b.csv")
    assert [a == b for a, b in zip(hashes(), first, strict=True)] == [True, False]
    Path("t/k=1").rename("t/k=2")
    assert hashes()[0] != first[0]


def competition(form):
    """The target is the level of an entity's series, which `form` gives a place."""
    random, ids, n_train = np.random.default_rng(0), range(100, 160), 48
    main = pd.DataFrame({"id": ids, "x": random.random(len(ids)), "y": random.random(len(ids))})
    write({"given/train.csv": main[:n_train], "given/test.csv": main[n_train:][["id", "x"]]})
    for row, (key, level) in enumerate(zip(main["id"], main["y"], strict=True)):
        name = form.format(id=key, part="train" if row < n_train else "test")
        write({f"given/{name}": "v\n" + "".join(f"{level + n / 99:.3f}\n" for n in range(9))})


@pytest.mark.parametrize(
    ("form", "name", "file", "columns"),
    [
        ("series/{id}.csv", "series", "series/", {"id": "file_stem"}),
        ("{part}/{id}.csv", "table", ["train/", "test/"], {"id": "file_stem"}),
        ("runs/{id}/log.csv", "runs", "runs/", {"id": "file_folder"}),
        ("book_{part}.csv/id={id}/0.csv", "book", ["book_train.csv/", "book_test.csv/"], {}),
    ],
)
def test_auto_sees_one_table(form, name, file, columns):
    competition(form)
    write({"given/images/1.jpg": "?", "given/bad/0.csv": NUMBERS, "given/bad/1.csv": "z\n1\n"})
    config = work_out({"data_dir": "given", "competition": {"target": "y", "metric": "rmse"}})
    table = config.table(name).decided
    assert (table.file, table.columns) == (file, columns)
    assert f"from_{name}" in config.features.decided
    notes = "\n".join(config.notes)
    assert "Left out images/: it holds no table, only files such as '1.jpg'." in notes
    assert "bad/1.csv: it and given/bad/0.csv do not share the columns" in notes


def test_train_itself_may_be_partitioned():
    table = pd.DataFrame({"id": range(9), "year": [1, 2, 3] * 3, "y": 0.5})
    table.to_parquet("train.parquet", partition_cols=["year"])
    table.drop(columns="y").to_parquet("test.parquet", partition_cols=["year"])
    tables, others = choose_files(Folder.of(ConfigBuilder({"data_dir": "."})))
    assert (tables.train.shape, sorted(tables.test), others) == ((9, 3), ["id", "year"], [])


@pytest.mark.parametrize("memory_gb", [1, 1e-4])
def test_a_run_predicts_new_entities(memory_gb):
    competition("series/{id}.csv")
    write(
        {
            "configs/competition/mine.yaml": """# @package _global_
competition: {name: mine, task: regression, target: y, id: id, metric: rmse, files: {sample: null}}
cv: {n_folds: 2}
tables: {series: {}}
features:
  level: {step: aggregate, args: {source: series, by: {id: file_stem}, statistics: {v: mean}}}
"""
        }
    )
    run = pipeline.run("mine", "model=linear", data_dir="given", memory_gb=memory_gb, n_jobs=1)
    assert run.metrics["cv_score"] < 0.15  # Without the series, it is 0.3.
    # The new entities have the series of the run's own test rows.
    test = pd.read_csv("given/test.csv")
    write({"new/test.csv": test.assign(id=test["id"] + 800)})
    write(
        {f"new/series/{n + 800}.csv": Path(f"given/series/{n}.csv").read_text() for n in test["id"]}
    )

    def check(**keys):
        keys |= {"run": run.output_dir, "data_dir": "new", "memory_gb": memory_gb, "n_jobs": 1}
        predicted = pipeline.run(command="predict", **keys).submission
        np.testing.assert_allclose(predicted["y"], run.submission["y"])

    if memory_gb < 1:
        with pytest.raises(UserError, match=r"too large .* tables\.series\.refresh=append"):
            check()
        check(**{"tables.series.refresh": "append"})
        shutil.copytree("given/series", "new/series", dirs_exist_ok=True)
    check()
