"""New files of a table that is read in parts. Its rows are too many to compare, so files are."""

import logging

from pipeline.data.out_of_core.table import LargeTable, content_hash
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.folders import path_values, shards_of
from pipeline.errors import UserError

logger = logging.getLogger(__name__)


def refreshed(name: str, old: LargeTable, latest: list[DataFile], mode: str | None) -> LargeTable:
    """`latest` are the table's files and folders, each the new one where there is one."""
    if set(latest) <= set(old.files):
        return old
    had, has = _contents(old, old.files), _contents(old, latest)
    before, now = (set[str]().union(*each.values()) for each in (had, has))
    if before == now:
        return old
    if mode == "replace" or before <= now:
        logger.warning("tables.%s: the new files replace the run's.", name)
        files = latest
    elif mode == "append":
        logger.warning("tables.%s: the new files are added to the run's.", name)
        files = [*old.files, *(table for table, own in has.items() if not own <= before)]
    else:
        key = f"tables.{name}.refresh"
        raise UserError(
            f"tables.{name} is too large for its rows to be compared with those of "
            f"{next(table for table in latest if table not in had)}. Set {key}=append if that "
            f"holds further rows, or {key}=replace if it is the whole table anew. To use the "
            "run's table, move it away."
        )
    return old.read_from(files)


def _contents(old: LargeTable, tables: list[DataFile]) -> dict[DataFile, set[str]]:
    """For each, what its shards hold."""

    def content(table: DataFile, file: DataFile) -> str:
        return f"{path_values(table, file, old.roles.paths)} {content_hash([file], old.roles)}"

    return {table: {content(table, file) for file in shards_of(table)} for table in tables}
