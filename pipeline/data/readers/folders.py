"""A table that is a folder of files: which files it has, and which columns their paths give."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from pipeline.data.readers.data_file import FORMATS, DataFile, is_hidden

logger = logging.getLogger(__name__)

PATH_COLUMNS = ("file_stem", "file_folder")  # which a table has only if the config names them

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_BARE_SHARD = re.compile(r"(part|shard|chunk)[-_]?\d[^.]*(\.txt)?|\d+_\d+")  # as Hadoop writes


def walk(folder: Path) -> Iterator[DataFile]:
    """Its files at any depth, in order of name, without the marks that writers leave."""
    with DataFile(folder).failing_on(OSError), os.scandir(folder) as found:
        entries = sorted((entry.name, entry.is_dir()) for entry in found)
    for name, is_folder in entries:
        if not is_hidden(name) and (name[0] != "_" or "=" in name):
            yield from walk(folder / name) if is_folder else [DataFile(folder / name)]


def shards_of(table: DataFile, tells: bool = False) -> list[DataFile]:
    """The files of a folder that hold its rows. A file is its own only shard."""
    if not table.path.is_dir():
        return [table]
    files = list(walk(table.path))
    # Text beside tables is their description.
    shards = [file for file in files if is_shard(file)] or [file for file in files if file.format]
    if not shards:
        raise table.error(why_no_table(files))
    levels = _levels(table, shards[0])
    for file in shards:
        if _levels(table, file) != levels:
            raise file.error(f"it does not lie in the same kind of subfolders as {shards[0]}.")
    if tells and (n_others := len(files) - len(shards)):
        example = min(set(files) - set(shards), key=str).path.name
        logger.warning("%s: left out %d file(s) that are no tables: %r.", table, n_others, example)
    return shards


def is_shard(file: DataFile) -> bool:
    return file.format in FORMATS or bool(_BARE_SHARD.fullmatch(file.plain_name))


def why_no_table(files: Sequence[DataFile]) -> str:
    examples = f", only files such as {files[0].path.name!r}" if files else ""
    return f"it holds no table{examples}."


def partition_of(table: DataFile, file: DataFile) -> dict[str, str | None]:
    """What the names of Hive's folders, `key=value`, say of the file's rows."""
    pairs = (name.split("=", 1) for name in _folders(table, file) if "=" in name)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}


def path_values(table: DataFile, file: DataFile, asked: Sequence[str]) -> dict[str, str | None]:
    """The file's partition, and those of `PATH_COLUMNS` that are asked for."""
    name = Path(file.member or file.path).name
    stem = name[: len(name) - len(file.format + file.compression)]  # in its own letter case
    offered = dict(zip(PATH_COLUMNS, (stem, file.folder), strict=True))
    return partition_of(table, file) | {column: offered[column] for column in asked}


def _folders(table: DataFile, file: DataFile) -> tuple[str, ...]:
    return file.path.parts[len(table.path.parts) : -1]


def _levels(table: DataFile, file: DataFile) -> list[str]:
    """The key of each folder above the file, or nothing for a plain one."""
    return [name.partition("=")[0] * ("=" in name) for name in _folders(table, file)]
