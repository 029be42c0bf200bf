"""What a command prints on stdout when it is done: tables and lines."""

import re
from collections.abc import Iterator

import pandas as pd
from rich import box
from rich.table import Table

from pipeline.progress import plain_console
from pipeline.report.scores import describe_folds, score_table
from pipeline.report.tables import are_numbers, cells
from pipeline.run_metrics import StepDetails
from pipeline.settings.features import RESERVED_TABLES
from pipeline.store import RunResult


def show_scores(run: RunResult) -> None:
    settings, metrics = run.settings, run.metrics
    label = " (SYNTHETIC data)" if settings.is_synthetic else ""
    heading = f"{settings.competition.name}{label}: {describe_folds(settings, metrics)}"
    show_table(heading, score_table(metrics))
    for line in _match_rates(metrics["feature_steps"]):
        show(line)
    show(f"Report: {run.output_dir / 'report.html'}")
    if run.submission is not None:
        show(f"Submission{label}: {run.output_dir / 'submission.csv'}")


def _match_rates(notes: list[StepDetails]) -> Iterator[str]:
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
        table.add_column(
            str(name), justify="right" if is_number else "left", no_wrap=is_number, overflow="fold"
        )
    for row in cells(frame):
        table.add_row(*map(_printable, row))
    console = plain_console()
    if not console.is_terminal:  # A file has no width to keep to.
        console.width = 500
    console.print(_printable(heading), style="bold", soft_wrap=True)
    console.print(table)


def show(line: str) -> None:
    plain_console().print(_printable(line), soft_wrap=True)


def _printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
