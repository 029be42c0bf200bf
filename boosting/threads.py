"""How many threads to use, and coarse parallel loops over kernels."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import joblib


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


def thread_count(requested: int | None) -> int:
    """A positive request, up to the cores that this process may use; otherwise all of them."""
    if requested is not None and requested > 0:
        return min(requested, _cores())
    # joblib sets this in its worker processes, to share the cores among them.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(_cores(), int(limit)) if limit.isdigit() and int(limit) else _cores()


def in_parallel(work: Callable[..., Any], threads: int, *arguments: Sequence[Any]) -> list[Any]:
    """`map` on threads. Ctrl-C acts between calls."""
    if threads == 1 or len(arguments[0]) <= 1:
        return list(map(work, *arguments))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, *arguments))


def for_ranges(work: Callable[[int, int], Any], total: int, step: int, threads: int) -> list[Any]:
    """`work(start, stop)` for each piece of `range(total)`, in order."""
    starts = range(0, total, step)
    return in_parallel(work, threads, starts, [min(start + step, total) for start in starts])
