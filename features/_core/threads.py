"""Python threads for kernels that release the GIL."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_SMALLEST_CHUNK = 50_000
_POOLS = threading.local()
_LIMIT: ContextVar[int | None] = ContextVar("thread limit", default=None)


def thread_count() -> int:
    """The limit in force, or else the cores that this process may use."""
    return _LIMIT.get() or _cores()


@cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Within this block, steps called from this thread use `count` threads; None is all cores."""
    if count is not None and count < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    token = _LIMIT.set(count)
    try:
        yield
    finally:
        _LIMIT.reset(token)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work(item)` for each item, in order. Work that is nested in it stays on its thread."""
    items = list(items)
    if (count := thread_count()) == 1 or len(items) <= 1:
        return [work(item) for item in items]
    # Threads take longer to start than a small step takes to run, so they are kept. Each caller
    # has its own, and so never waits for itself; a forked process has none of its parent's.
    pools, key = vars(_POOLS), f"{count} in {os.getpid()}"
    if key not in pools:
        pools[key] = ThreadPoolExecutor(count, initializer=_LIMIT.set, initargs=(1,))
    return list(pools[key].map(work, items))


def in_chunks(work: Callable[[slice], Result], length: int) -> list[Result]:
    """`work(rows)` for a slice of `range(length)` on each thread that is worth starting."""
    count = 1 if length < 2 * _SMALLEST_CHUNK else min(thread_count(), length // _SMALLEST_CHUNK)
    ends = [length * chunk // count for chunk in range(count + 1)]
    return in_parallel(work, map(slice, ends, ends[1:]))


class lazy(Generic[Result]):
    """A `cached_property` without the lock that, in Python 3.11, all instances wait for."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value
