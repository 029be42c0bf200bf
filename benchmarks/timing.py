"""Timing a call, and printing results as Markdown."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import joblib

THREADS = int(joblib.cpu_count())
_ENOUGH_SECONDS = 1.5


def timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    """(seconds, result). A short call is repeated for a while, and its best time counts."""
    times: list[float] = []
    while sum(times) < _ENOUGH_SECONDS and len(times) < 200:
        start = time.perf_counter()
        result = call(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return min(times), result


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def summary(ratios: Iterable[float]) -> str:
    values = list(ratios)
    return f"geometric mean {statistics.geometric_mean(values):.2f}x, lowest {min(values):.2f}x"
