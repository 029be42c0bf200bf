"""A second process compiles the engine, and nothing depends on its success."""

import os
import subprocess
import sys

import pytest

from boosting import Params
from boosting.jit.compiler import awaiting, kernel
from boosting.training import rehearsal

FIT = """
import numpy as np
from boosting import Params, train
from boosting.boosters.fused import make_rounds
from boosting.jit.compiler import is_yet_to_store
from boosting.training.rehearsal import rehearsing

table = np.random.default_rng(1).random((500, 7))
print(is_yet_to_store(make_rounds))
with rehearsing([Params()]):
    train({"objective": "binary:logistic"}, table, table[:, 0] > 0.5)
print(is_yet_to_store(make_rounds), len(make_rounds.stats.cache_hits))
"""


@pytest.fixture
def started(monkeypatch):
    """The processes of rehearsals, which here never end, on a machine with no stored kernel."""
    processes = []

    def start():
        processes.append(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]))
        return processes[-1]

    monkeypatch.setattr(rehearsal, "is_yet_to_store", lambda _: True)
    monkeypatch.setattr(rehearsal, "_start", start)
    return processes


def test_a_first_fit_loads_what_the_rehearsal_compiled(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", FIT], env=environment, text=True)
    assert printed.split() == ["True", "False", "1"]


def test_an_interruption_ends_the_rehearsal(started):
    with pytest.raises(KeyboardInterrupt), rehearsal.rehearsing([Params()]):
        raise KeyboardInterrupt
    assert [process.poll() is None for process in started] == [False]


def test_fits_that_need_other_kernels_start_nothing(started):
    fits = [{"booster": "gblinear"}, {"tree_method": "exact"}, {"device": "cuda"}]
    with rehearsal.rehearsing(map(Params.parse, fits)):
        assert not started


def test_a_failed_rehearsal_leaves_the_compiling_to_this_process(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", "raise SystemExit(1)"]) as process:
        with awaiting(process, successor := kernel(lambda value: value + 1)):
            assert successor(1) == 2
        assert process.returncode == 1


def test_other_kernels_do_not_wait_for_the_rehearsal(started, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    with rehearsal.rehearsing([Params()]):
        assert kernel(lambda value: value + 2)(1) == 3
        assert started[0].poll() is None
