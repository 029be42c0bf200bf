"""The load stage: the competition's tables, from its files or from its own function."""

import logging
import re
from collections.abc import Container
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import pandas as pd

from features._core.keys import as_list
from pipeline.data.column_names import name_key, respell
from pipeline.data.derived_columns import complete_tables
from pipeline.data.out_of_core.budget import Budget
from pipeline.data.out_of_core.table import read_side_table
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.files import find_table, how_to_unpack
from pipeline.data.readers.folders import PATH_COLUMNS
from pipeline.data.readers.read import read_tables
from pipeline.data.tables import Tables, check_tables
from pipeline.errors import UserError, blaming, check_choice, listing
from pipeline.settings import Settings
from pipeline.settings.competition import Competition
from pipeline.settings.features import TABLE_ARGUMENTS, read_steps
from pipeline.settings.reading import Reading
from pipeline.user_code.functions import find_function

logger = logging.getLogger(__name__)


FILE_COLUMN = "file"  # where train is several files, the one that each row came from
NAMELESS = "column_1"


def load_tables(settings: Settings) -> Tables:
    return checked_tables(raw_tables(settings), settings.competition)


def checked_tables(raw: Tables, competition: Competition) -> Tables:
    """With the derived columns and ids."""
    tables = complete_tables(raw, competition)
    check_tables(tables, competition)
    return tables


def raw_tables(settings: Settings) -> Tables:
    competition = settings.competition
    key = "synthetic" if settings.is_synthetic else "loader"
    if not (function := getattr(competition, key)):
        return _read_folder(settings)
    if settings.data_dir is not None:
        logger.warning("data_dir is not used: the tables come from %s.", function)
    tables: Tables = find_function(f"competition.{key}", function)()
    names = {name: str(table.file or name) for name, table in settings.tables.items()}
    for name in names.values():
        check_choice(f"tables (those of {function})", name, tables.side)
    return replace(tables, side={name: tables.side[given] for name, given in names.items()})


def data_folder(settings: Settings) -> Path:
    return Path(settings.data_dir or Path("data", settings.competition.name)).expanduser()


def main_roles(competition: Competition) -> Roles:
    texts = list(competition.categorical)
    if competition.query and competition.query != competition.time:
        texts.append(competition.query)
    if competition.task == "multiclass" or competition.submit == "label":
        texts.append(competition.target)  # They go back into the submission as they came.
    named = [competition.id, *(name for _, name in competition.train_columns)]
    return Roles([competition.id], texts, named, [competition.id], [competition.target])


def _read_folder(settings: Settings) -> Tables:
    competition, files = settings.competition, settings.competition.files
    parts, labels, tests = (as_list(each or []) for each in (files.train, files.labels, files.test))
    samples = [files.sample] if files.test and files.sample else []
    sides = {name: table.files(name) for name, table in settings.tables.items()}
    names = [*parts, *labels, *tests, *samples, *chain(*sides.values())]
    location, found = _locate_files(data_folder(settings), names, competition)
    for name, own in sides.items():
        if {found[file] for file in own} & {found[part] for part in (*parts, *labels)}:
            raise UserError(f"tables.{name} is train itself. Steps read that as main or history.")

    roles = main_roles(competition)
    # Numbers that pandas wrote before each row may be all that matches rows to labels.
    kept = roles._replace(expected=[*roles.expected, *[NAMELESS] * len(labels)])
    frames = read_tables([found[n] for n in (*parts, *labels, *tests)], kept, competition.read)
    named = roles.expected
    trains = [respell(frame, named) for frame in frames[: len(parts)]]
    train = stack_train(trains, parts if isinstance(files.train, list) else None)
    if labels:
        train = with_labels(train, respell(frames[len(parts)], named))
        train, frames[-1] = (without_row_labels(t, named) for t in (train, frames[-1]))
    _check_options("competition.read", competition.read, frames)
    spellings = [*train.columns, competition.id, competition.target]
    test = respell(frames[-1], spellings) if tests else train.iloc[:0]
    sample = read_tables([found[samples[0]]], roles, competition.read)[0] if samples else None
    tables, budget = Tables(train, test, sample), Budget.of(settings)
    for name, own in sides.items():
        table, sources = settings.tables[name], [found[file] for file in own]
        texts, paths = [*roles.categorical, *table.categorical], _named_paths(settings, name)
        side_roles = Roles(roles.ids, texts, keeps_words=False, paths=paths)
        tables.side[name] = read_side_table(sources, side_roles, table.read, list(train), budget)
        _check_options(f"tables.{name}.read", table.read, [tables.side[name]])
    if competition.solution is None:
        return tables
    solution = find_function("competition.solution", competition.solution)
    return replace(tables, test_target=solution(location, test))


def _named_paths(settings: Settings, name: str) -> list[str]:
    """Unless it is asked for, a file's name must not become a feature, or change the data hash."""
    tables = settings.tables
    steps = [step for key, table in tables.items() for step in read_steps(key, table.steps)]
    steps += chain(*settings.steps.values())
    readers = [step.args for step in steps if name in map(step.args.get, TABLE_ARGUMENTS)]
    children = [t.parent for t in tables.values() if t.parent and t.parent.table == name]
    words = re.findall(r"\w+", repr([tables[name], readers, children]))
    return [column for column in PATH_COLUMNS if column in words]


def stack_train(parts: list[pd.DataFrame], files: list[str] | None) -> pd.DataFrame:
    """If train is a list of `files`, a column says which one each row came from."""
    if files is not None:
        parts = [p.assign(**{FILE_COLUMN: name}) for p, name in zip(parts, files, strict=True)]
    return pd.concat(parts, ignore_index=True)


def without_row_labels(table: pd.DataFrame, named: Container[str]) -> pd.DataFrame:
    """A nameless first column stays if the config names it, or if no column has a name."""
    is_kept = NAMELESS in named or NAMELESS not in table or "column_2" in table
    return table if is_kept else table.drop(columns=NAMELESS)


def _check_options(key: str, options: Reading, frames: list[pd.DataFrame]) -> None:
    present = {name_key(name) for frame in frames for name in frame.columns}
    for name in (*options.dates, *options.numbers):
        check_choice(f"{key} (a column)", name_key(name), present)


def _locate_files(
    location: Path, names: list[str], competition: Competition
) -> tuple[Path, dict[str, DataFile]]:
    """All come from one place."""
    found, advice = {name: file for name in names if (file := find_table(location, name))}, []
    if slug := competition.kaggle:
        advice.append(f"They are at https://www.kaggle.com/competitions/{slug}/data")
    # A user who has some of the files means to use them, so only an empty place is made up for.
    if slug and not found:
        try:
            downloaded = _download(slug)
        except UserError as error:
            advice.append(str(error))
        else:
            logger.warning("%s has no data; using Kaggle's files in %s.", location, downloaded)
            location = downloaded
            found = {name: file for name in names if (file := find_table(location, name))}
    if not (missing := [name for name in dict.fromkeys(names) if name not in found]):
        return location, found
    if competition.synthetic:
        advice.append(f"For a generated stand-in: competition={competition.name} data=synthetic")
    place = "Put them there (plain, .gz, .zip, or all in one zip), or set data_dir=FOLDER."
    raise UserError(
        f"{competition.name} needs {', '.join(missing)} in {location.absolute()}",
        advice="\n".join([place + how_to_unpack(location), *advice]),
    )


def with_labels(train: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """From their own file, matched by the columns that the two share, or else by position."""
    keys = [name for name in labels if name in train]
    with blaming("competition.files.labels"):
        if len(keys) == labels.shape[1]:
            raise UserError("train has all of its columns already.")
        found = _by_key(train[keys], labels) if keys else _by_position(train, labels)
    return pd.concat([train, found], axis=1)


def _by_key(keys: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    ours, theirs = (pd.MultiIndex.from_frame(table[keys.columns]) for table in (keys, labels))
    if not theirs.is_unique:
        raise UserError(f"it has more than one row for {_first(theirs[theirs.duplicated()])}.")
    places = theirs.get_indexer(ours)
    if len(lacking := ours[places < 0]):
        raise UserError(f"it lacks {len(lacking):,} of train's rows, such as {_first(lacking)}.")
    return labels.drop(columns=keys.columns).iloc[places].reset_index(drop=True)


def _by_position(train: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    ids = [name for name, column in labels.items() if column.dtype.kind != "f" and column.is_unique]
    if ids and labels.shape[1] > 1:  # An id under another name, whose order may differ.
        raise UserError(f"train has no column {listing(ids[:1])}. Give the id one name in both.")
    if len(labels) != len(train):
        raise UserError(
            f"it shares no column with train, and has {len(labels):,} rows for its {len(train):,}."
        )
    return labels


def _first(keys: pd.MultiIndex) -> str:
    return ", ".join(f"{name} {str(key)!r}" for name, key in zip(keys.names, keys[0], strict=True))


def _download(slug: str) -> Path:
    """The folder in kagglehub's cache that holds the files. `UserError` says why there is none."""
    if find_spec("kagglehub") is None:
        raise UserError("To download them automatically, run `pip install kagglehub`.")
    import kagglehub
    from kagglehub.exceptions import BackendError, DataCorruptionError, UnauthenticatedError

    try:
        # Without credentials kagglehub raises at once, having sent no request. It gets no
        # output_dir, since it refuses one that holds anything else.
        return Path(kagglehub.competition_download(slug))
    except UnauthenticatedError as error:
        raise UserError(
            "To download them automatically, set KAGGLE_API_TOKEN or save ~/.kaggle/kaggle.json."
        ) from error
    # The errors of `requests` are OSErrors; a damaged kaggle.json gives a ValueError.
    except (OSError, ValueError, BackendError, DataCorruptionError) as error:
        raise UserError(f"The download from Kaggle failed: {error}") from error
