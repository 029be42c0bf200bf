"""What a run shows: progress and notices on stderr, the table of scores on stdout."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

import boosting
from pipeline.report.scores import describe_folds, score_table
from pipeline.report.tables import are_numbers, cells
from pipeline.settings.features import RESERVED_TABLES

if TYPE_CHECKING:
    from pipeline.store import RunResult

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
    console = _console(stderr=True)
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


def show_scores(run: "RunResult") -> None:
    settings, metrics = run.settings, run.metrics
    label = " (SYNTHETIC data)" if settings.is_synthetic else ""
    heading = f"{settings.competition.name}{label}: {describe_folds(settings, metrics)}"
    show_table(heading, score_table(metrics))
    for line in _match_rates(metrics["feature_steps"]):
        show(line)
    show(f"Report: {run.output_dir / 'report.html'}")
    if run.submission is not None:
        show(f"Submission{label}: {run.output_dir / 'submission.csv'}")


def _match_rates(notes: list[dict[str, Any]]) -> Iterator[str]:
    """Of each side table, by the step that matched fewest rows."""
    lowest: dict[str, list[float]] = {}
    for note in notes:
        # A row without a past is no failed join.
        if note["match_rate"] is not None and note["source"] not in RESERVED_TABLES:
            name = note["source"] or note["group"]
            rates = [r for r in (note["match_rate"], note.get("test_match_rate")) if r is not None]
            lowest[name] = min(lowest.get(name, rates), rates, key=min)
    for name, (train, *test) in lowest.items():
        text = f"Rows matched in {name}: {train:.1%} of train"
        if test:
            is_lopsided = test[0] < min(train / 2, train - 0.1)
            text += f", {test[0]:.1%} of test"
            text += ". The CV score counts on matches that test lacks." * is_lopsided
        yield text


def show_table(heading: str, frame: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, is_number in zip(frame.columns, are_numbers(frame), strict=True):
        justify: Any = "right" if is_number else "left"
        table.add_column(str(name), justify=justify, no_wrap=is_number, overflow="fold")
    for row in cells(frame):
        table.add_row(*map(_printable, row))
    console = _console()
    if not console.is_terminal:  # A file has no width to keep to.
        console.width = 500
    console.print(_printable(heading), style="bold", soft_wrap=True)
    console.print(table)


def show(line: str) -> None:
    _console().print(_printable(line), soft_wrap=True)


def _printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _console(stderr: bool = False) -> Console:
    # Names and paths come from the user, so nothing printed is read as markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
