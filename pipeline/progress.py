"""What a command shows on stderr while it works: a progress bar, and notices."""

import logging
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

import boosting

_LOGGERS = ["boosting", "features", "pipeline"]


class ProgressBar:
    """One line that names the current stage and, during training, counts the rounds."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("", total=None, detail="")
        self._starts: list[tuple[str, float]] = []

    def timings(self) -> dict[str, float]:
        """The seconds that each stage has taken so far."""
        seconds: dict[str, float] = {}
        for (name, start), (_, end) in pairwise([*self._starts, ("", time.perf_counter())]):
            seconds[name] = seconds.get(name, 0) + end - start
        return seconds

    def start_stage(self, name: str) -> None:
        self._starts.append((name, time.perf_counter()))
        # A new task, because rich cannot take a bar back to an unknown total.
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(name, total=None, detail="")
        if not self._progress.console.is_interactive and not self._progress.console.is_jupyter:
            self._progress.console.print(f"{name} ...")  # a log file shows no bar

    def show_round(self, state: boosting.Progress) -> None:
        done = state.iteration + 1
        scores = "  ".join(f"{name} {value:.5f}" for name, value in state.scores.items())
        detail = f"{done}/{state.num_round}  {scores}"
        self._progress.update(self._task, completed=done, total=state.num_round, detail=detail)


class _NoticeHandler(logging.Handler):
    """Prints through the bar's console, which keeps notices on lines of their own above it."""

    def __init__(self, console: Console) -> None:
        super().__init__(logging.WARNING)
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(record.getMessage(), style="yellow", soft_wrap=True)


@contextmanager
def notices() -> Iterator[Console]:
    """Prints what is logged, on the console that it gives."""
    console = plain_console(stderr=True)
    handler = _NoticeHandler(console)
    for name in _LOGGERS:
        logging.getLogger(name).addHandler(handler)
    try:
        yield console
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeHandler(handler)


@contextmanager
def progress_bar() -> Iterator[ProgressBar]:
    with (
        notices() as console,
        Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,  # drawing holds the GIL, which training needs between rounds
        ) as progress,
    ):
        yield ProgressBar(progress)


def plain_console(stderr: bool = False) -> Console:
    # Names and paths come from the user, so nothing printed is read as markup.
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    # The parallel jobs of a sweep share one terminal, and would draw over each other's bars.
    console.is_interactive &= multiprocessing.parent_process() is None
    return console
