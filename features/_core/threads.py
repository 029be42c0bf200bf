"""How many threads the steps, DuckDB and Arrow use, and a pool for kernels that release the GIL."""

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


def usable_threads(requested: int | None = None) -> int:
    """A positive request, up to the cores that this process may use; otherwise all of them."""
    if requested is not None and requested > 0:
        return min(requested, _cores())
    # joblib sets this in its worker processes, to share the cores among them.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(_cores(), int(limit)) if limit.isdigit() and int(limit) else _cores()


def thread_count() -> int:
    """The limit in force, or else all the usable threads."""
    return _LIMIT.get() or usable_threads()


@cache
def _cores() -> int:
    import joblib  # which knows of containers' limits; `--help` does without it

    return int(joblib.cpu_count())


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Within this block, steps, DuckDB and Arrow use `count` threads. Arrow's limit is global."""
    import pyarrow as pa

    if count < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    token, before = _LIMIT.set(count), pa.cpu_count()
    pa.set_cpu_count(count)
    try:
        yield
    finally:
        _LIMIT.reset(token)
        pa.set_cpu_count(before)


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
