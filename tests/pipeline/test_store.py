import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from pipeline import UserError
from pipeline.commands import run as run_command
from pipeline.evaluation.scores import find_metric
from pipeline.store import find_runs, open_run

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def run_shop(run_shop):
    return functools.partial(run_shop, "model=gbt")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_finished_run_is_never_overwritten(run_shop, workdir, edit):
    (workdir / "out").mkdir()
    first = run_shop(output_dir="out")
    before = contents(first.output_dir)
    assert set(before) > {"submission.csv", "oof.parquet", "metrics.json", "report.html"}
    again = run_shop(output_dir="out", n_jobs=1)
    pd.testing.assert_frame_equal(again.submission, first.submission, check_exact=True)
    with pytest.raises(UserError, match="never overwritten"):
        run_shop(output_dir="out", seed=1)
    edit("train", lambda table: table.assign(colour="red"))
    with pytest.raises(UserError, match="never overwritten"):
        run_shop(output_dir="out")
    assert contents(workdir / "out") == before


def test_models_are_stored_once_and_each_run_stands_alone(run_shop, workdir, monkeypatch):
    monkeypatch.setattr("pipeline.cache.stage_cache.LARGE_BYTES", 1000)
    first = run_shop(output_dir="first")
    models = contents(first.output_dir / "models")
    cached = b"".join(contents(workdir / "runs/.cache").values())
    assert cached and not any(content in cached for content in models.values())
    with monkeypatch.context() as patch:
        patch.setattr("boosting.cv", pytest.fail)
        second = run_shop(output_dir="second")
        shutil.rmtree(first.output_dir)
        third = run_shop(output_dir="third")
    (second.output_dir / "models/0/seed0-split0.zip").write_bytes(b"edited")
    assert contents(third.output_dir / "models") == models
    shutil.rmtree(third.output_dir)
    assert contents(run_shop(output_dir="trained_again").output_dir / "models") == models


def test_an_edited_step_is_not_taken_for_the_finished_run(run_shop, workdir):
    step = "def double(table):\n    return table[['weight']].add_suffix('_2') * {}\n"
    features = {"mine": {"step": "steps.py:double"}}
    (workdir / "steps.py").write_text(step.format(2))
    run_shop(output_dir="out", features=features)
    (workdir / "steps.py").write_text(step.format(20))
    with pytest.raises(UserError, match="never overwritten"):
        run_shop(output_dir="out", features=features)


def test_two_runs_that_race_for_a_folder_both_survive(run_shop, workdir, monkeypatch):
    before = contents(run_shop(output_dir="out").output_dir)
    with monkeypatch.context() as patch:
        patch.setattr(run_command, "choose_output_dir", lambda settings: workdir / "out")
        with pytest.raises(UserError, match="The run is in"):
            run_shop(seed=1)
    run_shop(output_dir="later")
    assert contents(workdir / "out") == before
    assert set(contents(next(workdir.glob(".out.*")))) == set(before)


def test_a_failed_write_leaves_nothing_in_the_way(run_shop, workdir, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(pd.DataFrame, "to_parquet", full_disk)
        with pytest.raises(OSError, match="No space"):
            run_shop(output_dir="place/out")
    assert not list((workdir / "place").iterdir())
    run_shop(output_dir="place/out")
    assert [path.name for path in (workdir / "place").iterdir()] == ["out"]


def test_a_killed_runs_draft_is_removed_and_a_living_ones_is_not(run_shop, workdir):
    for name in ("dead", "alive"):
        (workdir / f".{name}.00.partial").mkdir()
        (workdir / f".{name}.00.foldwise-lock").touch()
    with FileLock(workdir / ".alive.00.foldwise-lock"):
        run_shop(output_dir="out")
    assert [path.name for path in workdir.glob(".*.partial")] == [".alive.00.partial"]


def test_a_stored_run_gives_back_what_was_run(run_shop, shop):
    folder = shop.rename(shop.with_name("${seed}"))
    run = run_shop("model=[gbt,gbt_shallow]", data_dir=folder, cv={"repeats": 2})
    stored = open_run(run.output_dir)
    assert (stored.settings, stored.metrics) == (run.settings, run.metrics)
    scorer = stored.scorer(find_metric("logloss"))
    scores = {name: scorer(each).cv for name, each in stored.members().items()}
    assert scores == run.metrics["models"]
    assert scorer(stored.final()).pooled == run.metrics["pooled_score"]
    assert run.metrics["naive_score"] == pytest.approx(np.log(3), abs=0.02)


def test_no_test_set_no_submission(run_shop):
    run = run_shop("competition.files.test=null")
    assert run.submission is None is open_run(run.output_dir).submission()
    assert not (run.output_dir / "submission.csv").exists()


def test_runs_are_found_wherever_they_went_and_after_a_move(run_shop, workdir, monkeypatch):
    places = [None, "out", "runs/shop/sweep/0", str(workdir.parent / "far")]
    runs = [run_shop(output_dir=place) for place in places]
    assert [run.folder for run in find_runs(runs[0].settings)] == [run.output_dir for run in runs]
    monkeypatch.chdir(workdir.rename(workdir.with_name("moved")))
    assert len(find_runs(runs[0].settings)) == 4


def test_format_1_keeps_its_hashes_and_keys(run_shop):
    old, new = open_run(FIXTURES / "format_1"), run_shop()
    for key in ("data_hashes", "folds_hash"):
        assert old.manifest[key] == new.manifest[key]
    assert old.manifest.keys() < new.manifest.keys() and old.metrics.keys() < new.metrics.keys()
    assert (len(old.oof()), len(old.submission()), old.settings.cv.n_folds) == (180, 60, 3)


def test_a_newer_format_is_refused(workdir):
    folder = shutil.copytree(FIXTURES / "format_1", workdir / "future")
    (folder / "manifest.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(UserError, match=r"format 3.*Upgrade"):
        open_run(folder)


def test_a_place_under_a_file_is_refused(run_shop):
    with pytest.raises(UserError, match="cannot make a folder"):
        run_shop(output_dir="data/shop/train.csv/out")


@pytest.mark.parametrize("prefix", ["", " é", 'a,"b"'])
def test_ids_come_back_verbatim(shop, run_shop, edit, prefix):
    for name in ("test", "sample_submission"):
        edit(name, lambda table: table.assign(id=prefix + table["id"]))
    written = run_shop().output_dir / "submission.csv"
    sample = shop / "sample_submission.csv"
    assert pd.read_csv(written, dtype=str)["id"].equals(pd.read_csv(sample, dtype=str)["id"])
    assert (b'"' in written.read_bytes()) == ('"' in prefix)
