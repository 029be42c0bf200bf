"""Pages and tables. Text from data or a config stays text in every format."""

import csv
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


class Section(NamedTuple):
    """A part of a page. `charts` come from `pipeline.report.charts`."""

    title: str
    frame: pd.DataFrame | None = None
    note: str = ""
    charts: Sequence[Markup] = ()


def write_sections(
    folder: Path, stem: str, title: str, sections: Sequence[Section], flat: pd.DataFrame
) -> None:
    """Several tables, as new files. `flat` holds them all, for the CSV file."""
    for name, text in section_files(stem, title, sections, flat).items():
        with (folder / name).open("x", encoding="utf-8", newline="") as file:
            file.write(text)


def section_files(
    stem: str, title: str, sections: Sequence[Section], flat: pd.DataFrame
) -> dict[str, str]:
    """The text of each file, by its name."""
    texts = {"html": page(title, sections), "md": _markdown(title, sections), "csv": _csv(flat)}
    return {f"{stem}.{suffix}": text for suffix, text in texts.items()}


def page(
    title: str,
    sections: Sequence[Section],
    subtitle: str = "",
    figures: Sequence[tuple[str, object]] = (),
) -> str:
    """`figures` are the headline values, each with its label."""
    return _template().render(title=title, subtitle=subtitle, figures=figures, sections=sections)


def cell(value: object) -> str:
    """A value as people read it."""
    if value is None or value is pd.NA or (isinstance(value, float) and value != value):
        return ""
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 100:
        return f"{value:.2f}"
    return f"{value:.2e}" if 0 < abs(value) < 1e-5 else f"{value:.5f}"


def cells(frame: pd.DataFrame) -> list[list[str]]:
    """Row by row. Times and percentages need fewer digits than scores."""

    def text(name: object, value: object) -> str:
        form = ".1f" if name == "seconds" else ".2f" if str(name).startswith("% of ") else ""
        is_short = form and cell(value) and not isinstance(value, str)
        return format(value, form) if is_short else cell(value)

    columns = [[text(name, value) for value in column] for name, column in frame.items()]
    return [list(row) for row in zip(*columns, strict=True)]


def are_numbers(frame: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in frame.dtypes]


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("pipeline.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters.update(cell=cell, cells=cells, are_numbers=are_numbers)
    return environment.get_template("page.html")


def _markdown(title: str, sections: Sequence[Section]) -> str:
    def plain(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))

    blocks = [f"# {plain(title)}"]
    for section in sections:
        blocks += [section.title and f"## {plain(section.title)}", plain(section.note)]
        if (frame := section.frame) is not None:
            rule = ["---:" if is_number else "---" for is_number in are_numbers(frame)]
            rows = [list(map(str, frame.columns)), rule, *cells(frame)]
            blocks.append("\n".join(f"| {' | '.join(map(plain, row))} |" for row in rows))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _csv(frame: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe is first."""

    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    safe = frame.astype(object).apply(lambda c: pd.Series(map(inert, c), c.index, object))
    return str(safe.rename(columns=inert).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))
