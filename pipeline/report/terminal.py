"""What a command prints on stdout when it is done: tables and lines."""

import re

import pandas as pd
from rich import box
from rich.table import Table

from pipeline.progress import plain_console
from pipeline.report.tables import are_numbers, cells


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
