"""Reads the side tables to profile them: a sample of a large one, and past damaged columns."""

import re
from collections.abc import Iterator

import pandas as pd

from pipeline.auto.inputs.files import side_files
from pipeline.auto.inputs.folder import Folder
from pipeline.auto.inputs.path_keys import key_in_paths
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_kinds import numeric_dates
from pipeline.data.column_names import TIME_WORDS, has_word, is_name_among
from pipeline.data.out_of_core.table import LargeTable, read_side_table
from pipeline.data.readers.auxiliary import auxiliary_names
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.files import find_table
from pipeline.data.readers.folders import PATH_COLUMNS
from pipeline.data.readers.numbers import StrayWord
from pipeline.errors import UserError
from pipeline.settings.features import RESERVED_TABLES, Table
from pipeline.settings.reading import Reading

_MOST_SAMPLED_ROWS = 1_000_000
_MOST_DAMAGED = 5  # columns; each costs another reading


def named_tables(files: list[str]) -> dict[str, list[str]]:
    """The files of each side table, by its name under `tables`."""
    tables: dict[str, list[str]] = {}
    for place, (label, own) in enumerate(side_files(files).items()):
        name = re.sub(r"\W+", "_", re.sub(r"\.\w+/?$", "", label)).strip("_") or "table"
        tables[f"{name}_{place}" if name in (*RESERVED_TABLES, *tables) else name] = own
    return tables


def read_side_tables(folder: Folder, files: list[str], main: MainTable) -> Iterator[SideTable]:
    """All that can be read, but those that the user has left out."""
    config = folder.config
    for name, own in _with_given(folder, named_tables(files)).items():
        keys = config.table(name)
        if keys.is_given and keys.given is None:
            continue
        try:
            table = _read(folder, own, name, main)
        except UserError as error:
            if keys.given:
                raise
            label = " and ".join(own)
            config.notes.append(f"Left out {label}, whose settings go under tables.{name}: {error}")
            continue
        _derive_columns(table)
        yield table


def _with_given(folder: Folder, tables: dict[str, list[str]]) -> dict[str, list[str]]:
    """The user's own names and lists of files replace those of the same files."""
    for name in folder.config.tables.given or {}:
        file = folder.config.table(name).file
        files = Table(file.given).files(name)
        if file.given and all(find_table(folder.location, each) for each in files):
            own = [folder.known_as(file.key, each) for each in files]
            tables = {n: each for n, each in tables.items() if not set(each) & set(own)}
            tables[name] = own
    return tables


def _read(folder: Folder, files: list[str], name: str, main: MainTable) -> SideTable:
    config, keys, budget = folder.config, folder.config.table(name), folder.budget
    labels = [*(config.competition.categorical.given or []), *(keys.categorical.given or [])]
    options, damaged, notes = Reading(**keys.read.given or {}), list[str](), []
    sources, spellings = [folder.files[file] for file in files], list(main.train.columns)
    paths = PATH_COLUMNS if any(source.path.is_dir() for source in sources) else ()
    while True:
        try:
            roles = Roles([main.id], [*labels, *damaged, *paths], keeps_words=False, paths=paths)
            frame, share = _sampled(read_side_table(sources, roles, options, spellings, budget))
            break
        except StrayWord as error:
            column = str(error.column)
            # Without its key or its time, a table could be joined wrongly or too early.
            is_vital = is_name_among(column, spellings) or has_word(column, TIME_WORDS)
            if is_vital or keys.categorical.is_given or len(damaged) == _MOST_DAMAGED:
                raise
            damaged.append(column)
            notes.append(f"Left out a column of tables.{name}: {error}")
    if share < 1:
        notes.append(f"tables.{name} is too large to load, and was judged by {len(frame):,} rows.")
    config.notes += notes
    frame = frame.drop(columns=[*damaged, *auxiliary_names(frame.columns) & set(frame)])
    settings = Table(files if len(files) > 1 else files[0], categorical=damaged)
    return SideTable(name, frame, share=share, main=main, settings=settings)


def _derive_columns(table: SideTable) -> None:
    """The files' names serve as a key, or in the user's own columns, and never as features."""
    main, paths = table.main, [name for name in PATH_COLUMNS if name in table.frame]
    columns = key_in_paths(main.both, [main.id, *main.series], table.frame) if paths else {}
    columns |= numeric_dates(table.frame) | (table.keys.columns.given or {})
    for name, expression in columns.items():
        table.derive(name, expression)
    used = [name for name in paths if any(name in each for each in columns.values())]
    table.settings.categorical = [*table.settings.categorical, *used]
    table.frame = table.frame.drop(columns=paths)


def _sampled(table: pd.DataFrame | LargeTable) -> tuple[pd.DataFrame, float]:
    if not isinstance(table, LargeTable):
        return table, 1.0
    return table.sample(min(table.budget.table / table.size, _MOST_SAMPLED_ROWS / table.rows))
