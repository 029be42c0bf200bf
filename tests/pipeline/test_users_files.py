"""No command overwrites or deletes a file that it did not write, or that was edited since."""

import gc
import os
from pathlib import Path

import pytest

from pipeline import UserError
from pipeline.cache.stage_cache import Cache
from pipeline.data.out_of_core.budget import Budget
from pipeline.store import whole_folder

HEX = "0123456789abcdef" * 2


def plant(*names):
    """Old files of the user's. Returns a function that says which of them are harmed."""
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("my own")
        os.utime(path, (1, 1))
    return lambda: [n for n in names if not Path(n).is_file() or Path(n).read_text() != "my own"]


def test_eviction():
    names = ["a.foldwise", "a.foldwise-partial", f"model-{HEX}.foldwise", f"a-{HEX}.foldwise.bak"]
    harmed = plant(*(f"mine/{name}" for name in names), f"mine/b-{HEX}.foldwise/inside")
    plant(draft := f"mine/model-{HEX}.0123abcd.foldwise-partial")
    for key in range(3):
        Cache(Path("mine"), 1500).get("stage", key, lambda: bytes(1000))
    assert not harmed() and not Path(draft).exists()
    assert len(list(Path("mine").glob("stage-*"))) == 1


def test_spills():
    harmed = plant("spill/lock", "spill/run-1/notes.txt", "spill/run-2/lock", "spill/run-3")
    (killed := Path("spill/run-killed")).mkdir()
    for name in (".foldwise-lock", f"{HEX[:16]}.foldwise-spill"):
        (killed / name).touch()
    budget = Budget(1, Path("spill"))
    (spilled := budget.new_file()).touch()
    late = plant(str(spilled.with_name("notes.txt")))
    del budget
    gc.collect()
    assert not harmed() and not late() and not spilled.exists() and not killed.exists()


def test_drafts_and_locks():
    harmed = plant(".a.foldwise-lock", ".a.partial/notes", ".b.00.foldwise-lock", ".c.00.partial/x")
    with whole_folder(Path("out").absolute()) as draft:
        (draft / "file").touch()
    assert not harmed()


def test_a_leaderboard_replaces_only_itself(run_shop):
    run_shop("model=gbt")
    harmed = plant("out/notes.txt", "taken/leaderboard.md")
    run_shop(command="leaderboard", output_dir="out")
    run_shop("model=gbt", "gbt.eta=0.1")
    run_shop(command="leaderboard", output_dir="out")
    assert len(Path("out/leaderboard.csv").read_text().splitlines()) == 3
    edited = plant("out/leaderboard.html")
    for folder, name in (("out", "html"), ("taken", "md")):
        with pytest.raises(UserError, match=rf"{folder}.leaderboard\.{name}"):
            run_shop(command="leaderboard", output_dir=folder)
    assert not harmed() and not edited() and len(list(Path("taken").iterdir())) == 1

    run_shop(command="leaderboard")
    edited = plant("runs/shop/leaderboard/leaderboard.md")
    for _ in range(2):
        run_shop(command="leaderboard")
    assert not edited() and len(list(Path("runs/shop/leaderboard").glob("*/*.csv"))) == 1


@pytest.mark.parametrize("command", ["run", "audit", "ablate", "tune", "predict", "replay"])
def test_an_output_dir_in_use(run_shop, command):
    stored = run_shop("model=gbt").output_dir if command in ("predict", "replay") else None
    harmed = plant("out/submission.csv", "out/audit.csv")
    groups = {"g": {"step": "log", "args": {"columns": ["weight"]}}}
    with pytest.raises(UserError, match="never overwritten"):
        run_shop("model=gbt", command=command, run=stored, output_dir="out", features=groups)
    assert not harmed()


def test_the_folder_of_several_targets(run_shop, edit):
    edit("train", lambda table: table.assign(a=table["weight"], b=table["weight"]))
    roles = {"task": "regression", "metric": "rmse", "target": "a", "targets": ["a", "b"]}
    keys = {"competition": roles | {"files": {"sample": None}}, "output_dir": "out"}
    run_shop("model=gbt", "cv=plain", **keys)
    Path("out/targets.json").unlink()  # as after a kill
    harmed = plant("out/submission.csv")
    with pytest.raises(UserError, match="never overwritten"):
        run_shop("model=gbt", "cv=plain", **keys)
    assert not harmed()
