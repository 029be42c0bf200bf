"""Which subfolders are one table in many files."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pipeline.data.column_names import name_letters
from pipeline.data.out_of_core.batches import reader_of
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import FORMATS, DataFile
from pipeline.data.readers.folders import is_shard, partition_of, walk, why_no_table
from pipeline.data.readers.read import read_cells
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

_LISTED, _OPENED = 20, 3  # files, by which a folder is judged


def why_not_one_table(path: Path, holds_known_tables: bool) -> str | None:
    """None if it is one. Should its files then disagree, reading it will name them."""
    folder = DataFile(path)
    try:
        files = list(islice(walk(path), _LISTED))
    except UserError as error:
        return error.problem
    tables = list(filter(is_shard, files))
    if len(tables) <= len(files) / 3:
        return why_no_table([file for file in files if file not in tables])
    if holds_known_tables and len(tables) == 1:
        return "its only table is known by its own name."
    if partition_of(folder, tables[0]) or folder.format in FORMATS:
        return None
    # In train/, names such as person_1 and person_2 may well be those of different tables.
    pattern = r"\d.*" if holds_known_tables else r".*\d.*"
    if all(re.fullmatch(pattern, file.stem) for file in tables):
        return None
    if len(tables) >= _OPENED and _have_one_header([*tables[: _OPENED - 1], tables[-1]]):
        return None
    return "its files do not look like the parts of one table. If they are, set tables.NAME.file."


def _have_one_header(files: list[DataFile]) -> bool:
    with suppress(UserError, StopIteration):  # The latter is from a file without rows.
        return len({_header(file) for file in files}) == 1
    return False


def _header(file: DataFile) -> frozenset[str]:
    reader = reader_of(file, Roles(), Reading())
    cells = read_cells(file, Roles(), Reading()) if reader is None else reader.start
    return frozenset(map(name_letters, cells.columns))
