"""The tables that a run was trained on, and new files in their schema."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from features._core.keys import as_list
from pipeline.data.column_names import respell
from pipeline.data.derived_columns import complete_tables
from pipeline.data.load import data_folder, main_roles, raw_tables
from pipeline.data.out_of_core.table import LargeTable
from pipeline.data.readers.auxiliary import auxiliary_names
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.files import find_file, find_table
from pipeline.data.readers.folders import PATH_COLUMNS
from pipeline.data.readers.read import read_tables
from pipeline.data.tables import Tables
from pipeline.errors import UserError, listing
from pipeline.serving.large_tables import refreshed
from pipeline.serving.refresh import Refresh
from pipeline.settings import Settings
from pipeline.settings.reading import Reading
from pipeline.store import StoredRun
from pipeline.store.manifest import changed_tables, column_hashes


def has_loader(settings: Settings) -> bool:
    return settings.is_synthetic or settings.competition.loader is not None


def training_tables(stored: StoredRun, settings: Settings, new: Path | None) -> Tables:
    """From the run's own folder or else the new one, whichever holds the same train."""
    places = [settings.data_dir] + ([] if new is None or has_loader(settings) else [str(new)])
    problems = []
    for place in places:
        there, files = replace(settings, data_dir=place), settings.competition.files
        folder, test = data_folder(there), files.test
        # A folder test/ that is not named as test may hold images, or a side table.
        test = test if test and (find_file(folder, test) or (folder / test).is_dir()) else None
        files = replace(files, test=test, sample=None)
        there.competition = replace(settings.competition, files=files, solution=None, kaggle=None)
        try:
            tables = raw_tables(there)
        except UserError as error:
            problems.append(error.summary)
            continue
        if "train" not in changed_tables(stored.manifest["column_hashes"], column_hashes(tables)):
            return tables
        source = "the loader" if has_loader(settings) else folder.absolute()
        problems.append(f"train from {source} has changed since the run")
    raise UserError(f"Features need the run's training data, but {'; and '.join(problems)}.")


def new_tables(old: Tables, settings: Settings, folder: Path, modes: Mapping[str, str]) -> Tables:
    """Its test and sample are the new ones. `modes` holds the command's `refresh` of a table."""
    competition, files = settings.competition, settings.competition.files
    if (test_file := find_table(folder, files.test or "test.csv")) is None:
        raise UserError(f"there is no {files.test or 'test.csv'} in {folder}.", key="data_dir")
    test = _read_like(old.test, [test_file], as_list(files.train), competition.read, settings)
    sample_file = find_file(folder, files.sample) if files.sample else None
    roles = main_roles(competition)
    sample = read_tables([sample_file], roles, competition.read)[0] if sample_file else None
    side, predicted = dict(old.side), complete_tables(Tables(old.train, test), competition).test
    for name, table in settings.tables.items():
        names = table.files(name)
        if has_loader(settings):  # `file` is then the loader's name for the table.
            names = [f"{table.file or name}.csv"]
        found = {each: file for each in names if (file := find_table(folder, each))}
        if not found:
            continue
        latest = (found.get(each) or find_table(data_folder(settings), each) for each in names)
        every, mode = list(filter(None, latest)), modes.get(name) or table.refresh
        if isinstance(old.side[name], LargeTable):
            side[name] = refreshed(name, old.side[name], every, mode)
            continue
        given = whole = _read_like(old.side[name], [*found.values()], names, table.read, settings)
        if len(every) > len(found):
            whole = _read_like(old.side[name], every, names, table.read, settings)
        refresh = Refresh(name, settings, side, predicted)
        side[name] = refresh.table(given, whole, mode)
    return Tables(old.train, test, sample, side=side)


def _read_like(
    old: pd.DataFrame,
    files: list[DataFile],
    siblings: list[str],
    options: Reading,
    settings: Settings,
) -> pd.DataFrame:
    """Read along with the old files, which settle what a few new rows would leave in doubt."""
    found = [] if has_loader(settings) else [find_table(data_folder(settings), n) for n in siblings]
    file, paths = files[-1], [name for name in PATH_COLUMNS if name in old]
    texts = list(old.select_dtypes(["str", "category"]).columns)
    roles = Roles([settings.competition.id], texts, expected=list(old.columns), paths=paths)
    frames = read_tables([*filter(None, found), *files], roles, options)
    table = pd.concat([respell(f, old.columns) for f in frames[-len(files) :]], ignore_index=True)
    for name in auxiliary_names(table.columns).intersection(old.columns).difference(table.columns):
        # These files have nothing to put there: no words, or only times in UTC.
        table[name] = 0.0 if old[name].dtype.kind == "f" else None
    wanted = [name for name in old if name != settings.competition.target or name in table]
    if len(old) and (missing := [name for name in wanted if name not in table]):
        raise UserError(f"it lacks the columns {listing(missing)}.", file=str(file))
    table = table[[name for name in wanted if name in table]]
    for name in table:
        try:
            table[name] = _of_kind(table[name], old[name])
        except ValueError as error:
            problem = f"is not of the kind that the run had: {error}"
            raise UserError(problem, file=str(file), column=name) from error
    return table


def _of_kind(column: pd.Series, old: pd.Series) -> pd.Series:
    if column.isna().all():
        return old.iloc[:0].reindex(column.index)
    if old.dtype.kind == "M":
        times = pd.to_datetime(column, format="ISO8601", utc=False)
        has_zone = times.dt.tz is not None and old.dt.tz is not None
        return times.dt.tz_convert(old.dt.tz) if has_zone else times.dt.tz_localize(old.dt.tz)
    return pd.to_numeric(column) if old.dtype.kind in "iuf" else column
