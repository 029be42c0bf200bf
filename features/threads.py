"""Python threads for kernels that release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LIMIT: ContextVar[int | None] = ContextVar("thread limit", default=None)


def thread_count() -> int:
    """The limit in force, or else the cores that this process may use."""
    import joblib

    return _LIMIT.get() or int(joblib.cpu_count())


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
    if (count := min(thread_count(), len(items))) <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(count, initializer=_LIMIT.set, initargs=(1,)) as pool:
        return list(pool.map(work, items))
