"""What all benchmarks share: a command line, timing, and results as Markdown."""

import argparse
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import joblib

RUN = str(Path(__file__).parents[1] / "run.py")
THREADS = int(joblib.cpu_count())
_ENOUGH_SECONDS = 1


def arguments(parser: argparse.ArgumentParser, names: Collection[str]) -> argparse.Namespace:
    """The parser's own, and `names`: those that the command line lists, or else all."""
    parser.add_argument("names", nargs="*", default=list(names), help=", ".join(names))
    given = parser.parse_intermixed_args()
    if unknown := set(given.names) - set(names):
        parser.error(f"unknown names: {', '.join(unknown)}")
    return given


def once(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    """(seconds, result)."""
    start = time.perf_counter()
    result = call(*arguments, **keywords)
    return time.perf_counter() - start, result


def timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    """As `once`, but a short call is repeated for a while, and its best time counts."""
    times: list[float] = []
    while sum(times) < _ENOUGH_SECONDS and len(times) < 200:
        seconds, result = once(call, *arguments, **keywords)
        times.append(seconds)
    return min(times), result


def python(*words: str, program: str = sys.executable, **variables: str) -> float:
    """The seconds that a new process takes."""
    environment = os.environ | {"PYTHONPATH": str(Path(RUN).parent)} | variables
    seconds, done = once(subprocess.run, [program, *words], env=environment, capture_output=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr.decode()}")
    return seconds


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Work silently in an empty folder, and so with an empty cache."""
    silent = redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO())
    with tempfile.TemporaryDirectory() as folder, chdir(folder), silent[0], silent[1]:
        yield Path(folder)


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
