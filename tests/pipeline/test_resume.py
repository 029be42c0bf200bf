"""FOLDWISE_KILLS=20 runs that many kills in place of the usual few."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

RUN = Path(__file__).resolve().parents[2] / "run.py"
KILLS = int(os.environ.get("FOLDWISE_KILLS", 3))
ARGS = ["model=[gbt,gbt_shallow,gblinear]", "gbt.subsample=0.7", "n_jobs=1"]
STAGES = ["folds", "model gbt", "model gbt_shallow", "model gblinear", "blend", "submit"]


def start(*args, **options):
    command = [sys.executable, RUN, "competition=shop", *ARGS, *args]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, encoding="utf-8", **pipes, **options)


def submission(folder):
    return Path(folder, "submission.csv").read_bytes()


@pytest.fixture
def expected(run_shop):
    return submission(run_shop(*ARGS, cache_gb=0, runs_dir="reference").output_dir)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("seed", range(KILLS))
def test_a_killed_run_resumes_to_the_same_submission(run_shop, workdir, expected, seed):
    chance = random.Random(seed)
    stage = STAGES[-1] if seed % 2 else chance.choice(STAGES)
    with start("output_dir=place/out") as process:
        assert any(line.startswith(f"{stage} ...") for line in process.stderr)
        time.sleep(chance.uniform(0, 0.08))
        process.send_signal(signal.SIGINT if seed % 3 == 2 else signal.SIGKILL)
        process.communicate()
    entries = {path: path.stat().st_ino for path in workdir.glob("runs/.cache/*.foldwise")}
    finished = sum(name.startswith("model") for name in STAGES[: STAGES.index(stage)])
    assert sum(path.name.startswith("model") for path in entries) >= finished

    assert submission(run_shop(*ARGS, output_dir="place/out").output_dir) == expected
    assert entries == {path: path.stat().st_ino for path in entries}  # None was made again.
    assert not list(workdir.glob("place/*.partial"))
    assert list(run_shop(command="leaderboard")["run"]) == [str(Path("place/out"))]


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
@pytest.mark.parametrize("stage", ["model gbt", "submit"])
def test_a_full_disk_is_reported_and_the_run_resumes(run_shop, workdir, expected, stage):
    import resource

    if stage == "submit":
        run_shop(*ARGS)  # which leaves only the run's folder to write

    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    options = {"preexec_fn": small_files_only, "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}}
    with start("output_dir=place/out", **options) as process:
        errors = process.communicate()[1]
    assert process.returncode == 1 and "too large" in errors and "Traceback" not in errors
    assert f"{stage} ..." in errors and not list(workdir.glob("place/*"))
    assert submission(run_shop(*ARGS, output_dir="place/out").output_dir) == expected


def test_two_runs_share_a_cache(expected):
    with start("output_dir=a") as first, start("output_dir=b") as second:
        errors = first.communicate()[1] + second.communicate()[1]
    assert first.returncode == second.returncode == 0, errors
    assert submission("a") == submission("b") == expected
