"""Tells a file's format, and whether it is a table at all."""

import re
from pathlib import Path

from pipeline.errors import UserError
from pipeline.reading.cells import Cells
from pipeline.reading.columns import Roles
from pipeline.reading.delimited import read_delimited
from pipeline.reading.files import FORMATS, WORKBOOKS, DataFile, all_files
from pipeline.reading.layout import is_regular
from pipeline.reading.libsvm import is_libsvm, read_libsvm
from pipeline.reading.text import as_utf8
from pipeline.reading.typed import is_arrow, read_arrow, read_sheet
from pipeline.settings.reading import Reading

_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_SPLIT = re.compile(r"\.(train|test|valid|validation|vali|dev)$")  # as in rank.train
_GLANCE = 2**18  # bytes


def read_cells(file: DataFile, roles: Roles, options: Reading) -> Cells:
    content = file.read_bytes()
    if _PICKLE.match(content):
        raise UserError(f"{file} is a pickle, which could run code. Save it as Parquet or CSV.")
    if is_arrow(content):
        return read_arrow(content, file)
    if file.format in WORKBOOKS:
        return read_sheet(content, file, roles, options)
    content = as_utf8(content, file, options.encoding)
    if is_libsvm(content):
        return read_libsvm(content, file, options)
    return read_delimited(content, file, roles, options)


def list_files(location: Path) -> list[DataFile]:
    """The tables in a folder or a zip, by stem, each in the form that `find_file` prefers."""
    tables: dict[str, DataFile] = {}
    for file in all_files(location):
        if file.stem not in tables and _is_table(file):
            tables[file.stem] = file
    return [tables[stem] for stem in sorted(tables)]


def _is_table(file: DataFile) -> bool:
    if file.format in FORMATS:
        return True
    if not file.format and not _SPLIT.search(file.stem):
        return False
    start = file.read_bytes(_GLANCE).replace(b"\0", b"")  # The encoding is of no account here.
    return is_libsvm(start) or is_regular(start)
