"""A tiny fit in a second process, which compiles the engine while this one prepares its data."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numba
import numpy as np

from boosting.boosters.fused import has_plain_rounds, make_rounds
from boosting.growers.params import variation_of
from boosting.jit.compiler import awaiting, is_yet_to_store
from boosting.params import Params
from boosting.training.single_fit import train


@contextmanager
def rehearsing(fits: Iterable[Params]) -> Iterator[None]:
    """Around the work that leads up to these fits, and the fits. It starts a process only if they
    will need kernels that are not stored yet. If that fails, this process compiles as usual."""
    is_wanted = is_yet_to_store(make_rounds) and any(map(_is_like_rehearsal, fits))
    if not is_wanted or (process := _start()) is None:
        yield
        return
    try:
        with awaiting(process, make_rounds):
            yield
    finally:
        process.kill()
        process.wait()


def rehearse() -> None:
    table = np.random.default_rng(0).random((200, 2))
    train({"num_round": 1, "nthread": 1}, table, table[:, 0]).predict(table)


def _is_like_rehearsal(params: Params) -> bool:
    return has_plain_rounds(params) and params.device != "cuda" and not variation_of(params)


def _start() -> subprocess.Popen[bytes] | None:
    if not sys.executable or getattr(sys, "frozen", False):  # It would not be Python.
        return None
    code = f"from {__name__} import rehearse; rehearse()"
    places = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "NUMBA_CACHE_DIR": vars(numba.config)["CACHE_DIR"],
    }
    nowhere = subprocess.DEVNULL
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            env=os.environ | places,
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
        )
    except OSError:
        return None
