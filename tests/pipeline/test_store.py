import pandas as pd
import pytest

from pipeline import UserError, stages


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_finished_run_is_never_overwritten(run_shop, workdir):
    (workdir / "out").mkdir()
    before = contents(run_shop(output_dir="out").output_dir)
    assert set(before) == {
        "submission.csv",
        "oof.parquet",
        "metrics.json",
        "config.yaml",
        "manifest.json",
    }
    with pytest.raises(UserError, match="never overwritten"):
        run_shop(output_dir="out", seed=1)
    assert contents(workdir / "out") == before


def test_two_runs_that_race_for_a_folder_both_survive(run_shop, workdir, monkeypatch):
    before = contents(run_shop(output_dir="out").output_dir)
    monkeypatch.setattr(stages, "choose_output_dir", lambda settings: workdir / "out")
    with pytest.raises(UserError, match="The run is in"):
        run_shop(seed=1)
    assert contents(workdir / "out") == before
    assert set(contents(next(workdir.glob(".out.*")))) == set(before)


def test_a_failed_write_leaves_nothing(run_shop, workdir, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_parquet", full_disk)
    with pytest.raises(OSError, match="No space"):
        run_shop(output_dir="runs/out")
    assert not list((workdir / "runs").iterdir())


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
