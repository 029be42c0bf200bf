"""What a run shows: progress and notices on stderr, the table of scores on stdout."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

import boosting
from pipeline.scores import Score
from pipeline.settings import Settings

_LOGGERS = ["boosting", "pipeline"]


class ProgressBar:
    """One line that names the current stage and, during training, counts the rounds."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("", total=None, detail="")

    def start_stage(self, name: str) -> None:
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
def progress_bar() -> Iterator[ProgressBar]:
    console = _console(stderr=True)
    handler = _NoticeHandler(console)
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,  # drawing holds the GIL, which training needs between rounds
    )
    for name in _LOGGERS:
        logging.getLogger(name).addHandler(handler)
    try:
        with progress:
            yield ProgressBar(progress)
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeHandler(handler)


def show_scores(
    settings: Settings, models: Mapping[str, Score], final: Score, output_dir: Path
) -> None:
    rows = list(models.items())
    if len(rows) > 1:
        rows.append((f"{settings.blend.method} blend", final))
    table = Table("model", f"CV {settings.competition.metric}", "std of folds")
    if final.test is not None:
        table.add_column("test")
    for name, score in rows:
        values = [score.cv, np.std(score.folds), score.test]
        table.add_row(name, *(f"{value:.5f}" for value in values if value is not None))

    label = " (SYNTHETIC data)" if settings.is_synthetic else ""
    heading = f"{settings.competition.name}{label}: {len(final.folds)} {settings.cv.scheme} folds"
    console = _console()
    console.print(heading, style="bold")
    console.print(table)
    console.print(f"Submission{label}: {output_dir / 'submission.csv'}", soft_wrap=True)


def _console(stderr: bool = False) -> Console:
    # Names and paths come from the user, so nothing printed is read as markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
