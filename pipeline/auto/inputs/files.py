"""Which file is train, test, the labels or the sample submission, and which belong together."""

import re
from collections.abc import Collection
from typing import Any

import pandas as pd

from features._core.keys import as_list
from pipeline.auto.inputs.folder import Folder
from pipeline.auto.keys import Setting
from pipeline.data.column_names import has_word, is_named, name_key, respell, words
from pipeline.data.load import stack_train, with_labels
from pipeline.data.tables import Tables
from pipeline.errors import UserError

_LABEL_WORDS = {"label", "labels", "target", "targets", "y"}


def choose_files(folder: Folder) -> tuple[Tables, list[str]]:
    """The main tables, and the names of the other files."""
    keys = folder.config.competition.files
    chosen: dict[Setting[Any], list[str]] = {
        key: [folder.known_as(key.key, str(name)) for name in as_list(key.given or [])]
        for key in (keys.train, keys.test, keys.sample, keys.labels)
        if key.is_given
    }
    rest = [name for name in folder.files if not any(name in each for each in chosen.values())]
    rest = _without_side_folders(rest, keys.train.is_given)
    if chosen.get(keys.test) == []:
        chosen[keys.sample] = []
    samples = [name for name in rest if is_named(name, "sample", "submission", "submit")]
    rest = [name for name in rest if name not in samples]

    train, labels, why = _train_and_labels(folder, rest, chosen, chosen.get(keys.sample, samples))
    is_list = isinstance(keys.train.decide(train[0], why), list)
    if labels:
        keys.labels.decide(labels[0], "it has the target, which train lacks")
    rest = [name for name in rest if name not in (*train, *labels)]
    test, why = (chosen[keys.test], "") if keys.test in chosen else _test(folder, rest, train[0])
    frames = folder.read(*train, *labels, *test)
    size = len(frames[-1]) if test else None
    sample = chosen[keys.sample] if keys.sample in chosen else _sample(folder, samples, size)
    if sample and not test:
        why = "there is no test file, so the sample's ids say what to predict"
    keys.test.decide(next(iter(test + sample), None), why)
    why = "it shows the format to submit" if sample else "no file has such a name"
    keys.sample.decide(next(iter(sample), None), why)

    table = stack_train(frames[: len(train)], train if is_list else None)
    table = with_labels(table, frames[len(train)]) if labels else table
    layout = _with_flags_as_words(folder, sample[0]) if sample else None
    rows = frames[-1] if test else table.iloc[:0] if layout is None else layout
    others = [name for name in folder.files if name not in (*train, *labels, *test, *sample)]
    return Tables(table, respell(rows, table.columns), layout), others


def _without_side_folders(names: list[str], has_train: bool) -> list[str]:
    """A folder of files is train or test only by that very name, and where no file can be that."""
    files = [name for name in names if not name.endswith("/")]
    trains, tests = (
        [name for name in names if re.fullmatch(rf"{part}(\.\w+)?/", name, re.I)]
        for part in ("train", "test")
    )
    has_train |= any(is_named(name, "train") or has_word(name, _LABEL_WORDS) for name in files)
    if has_train and trains:  # The two are a side table.
        return files
    return [*files, *trains, *([] if any(is_named(name, "test") for name in files) else tests)]


def _with_flags_as_words(folder: Folder, name: str) -> pd.DataFrame:
    """A sample of False asks for labels, where one of 0.0 does not."""
    sample = folder.read(name)[0]
    last = sample.columns[-1]
    if sample[last].dtype.kind == "f" and sample[last].isin([0, 1]).all():
        written = folder.read(name, as_text=[last])[0][last]
        if written.str.isalpha().all():
            return sample.assign(**{last: written})
    return sample


def _train_and_labels(
    folder: Folder, names: list[str], chosen: dict[Setting[Any], list[str]], samples: list[str]
) -> tuple[list[str], list[str], str]:
    keys, target = folder.config.competition.files, folder.config.competition.target.given
    wanted = {name_key(target)} if target else set()
    if samples and not wanted and folder.columns(samples[0]):
        wanted = set(map(name_key, folder.preview(samples[0]).start.columns[1:]))
    train, labels = chosen.get(keys.train), chosen.get(keys.labels, [])
    trains = train or [name for name in names if is_named(name, "train")]
    nearby = [*names, *chosen.get(keys.test, [])]
    if keys.labels not in chosen and (found := find_labels(folder, nearby, trains, wanted)):
        first, second = found
        if second is not None:
            return train or [first], [second], "it has one row for each row of the labels file"
        if not train:
            return [first], [], "it has the target, and the other tables have many rows for each"
    train, why = (train, "") if train else _train(folder, names, wanted)
    return train, labels, why


def _train(folder: Folder, names: list[str], wanted: set[str]) -> tuple[list[str], str]:
    if not names:
        problem = f"{folder.location} holds no table to train on."
        raise UserError(f"{problem} Set competition.files.train.")
    named = [name for name in names if is_named(name, "train")]
    if len(named or names) == 1:
        return named or names, "by its name" if named else "the only table"
    if plain := [name for name in named if words(name)[:-1] == ["train"]]:
        return plain[:1], "by its name"
    if len(holders := [name for name in named or names if wanted & folder.columns(name)]) == 1:
        return holders, "the only table with the target"
    raise folder.config.competition.files.train.undecided(named or names, "train")


def _test(folder: Folder, names: list[str], train: str) -> tuple[list[str], str]:
    if twin := twin_of(train, names):
        return [twin], "by its name"
    paired = [name for files in side_files(names).values() if len(files) > 1 for name in files]
    # A pair that has train's columns is more of the same rows, and no side table.
    if not any(folder.columns(train) <= folder.columns(name) for name in paired):
        names = [name for name in names if name not in paired]
    named = [name for name in names if is_named(name, "test")]
    if len(named) == 1:
        return named, "by its name"
    columns = folder.columns(train)
    alike = [
        name
        for name in named or names
        if len(folder.columns(name) & columns) > len(columns) / 2
        and len(folder.columns(name) - columns) <= 1
        and columns - folder.columns(name)
    ]
    if len(alike) > 1 or (named and not alike):
        raise folder.config.competition.files.test.undecided(alike or named, "test")
    return alike, "it has train's columns without the target" if alike else "there is none"


def _sample(folder: Folder, names: list[str], size: int | None) -> list[str]:
    """Old submissions share the sample's layout, so any of them will do where it is gone."""
    named = [name for name in names if is_named(name, "submi")]
    # A file that is only called "samples" may be a side table.
    named = named or [n for n in names if folder.columns(n) and folder.preview(n).rows == size]
    named = [name for name in named if is_named(name, "sample", "example", "format")] or named
    if len({frozenset(folder.columns(name)) for name in named}) > 1:
        raise folder.config.competition.files.sample.undecided(named, "the sample submission")
    return named[:1]


def twin_of(train: str, names: Collection[str]) -> str | None:
    """The file that is named alike, but for test."""
    wanted = re.sub("train(ing)?", "test", train.lower())
    alike = (name for name in names if name.lower().replace("testing", "test") == wanted)
    return next(alike, None) if is_named(train, "train") else None


def find_labels(
    folder: Folder, names: list[str], trains: list[str], wanted: set[str]
) -> tuple[str, str | None] | None:
    """Train and its labels, where they are apart. `wanted` are the likely targets.

    If no file has one row for each label, the labels are train, and the others its side tables.
    """
    others = [name for name in names if not is_named(name, "test", "valid")]
    named = [name for name in others if has_word(name, _LABEL_WORDS)]
    trains = [name for name in trains if name not in named]
    if not named:  # As train_scores.csv is, beside train_data.csv and test_data.csv.
        paired = [name for name in trains if twin_of(name, names)]
        named = [n for n in others if paired and is_named(n, "train") and n not in paired]
        trains, named = paired, [name for name in named if wanted & folder.columns(name)]
    if not named or not trains or any(wanted & folder.columns(name) for name in trains):
        return None
    if not (holders := [name for name in named if wanted & folder.columns(name)]):
        tests = [folder.columns(name) for name in names if is_named(name, "test")]
        if tests:  # A column that only train has may be the target.
            is_bare = all(folder.columns(name) <= set().union(*tests) for name in trains)
            holders = named if is_bare else []
        else:
            holders = [name for name in named if is_named(name, "train")]
    if len(holders) != 1:
        return None
    labels = holders[0]
    fitting = [name for name in trains if _has_one_row_each(folder, name, labels)]
    if not fitting:
        return labels, None

    def rank(name: str) -> tuple[bool, int]:
        return folder.preview(name).rows == folder.preview(labels).rows, len(folder.columns(name))

    return max(fitting, key=rank), labels


def _has_one_row_each(folder: Folder, name: str, labels: str) -> bool:
    start = folder.preview(name).start
    keys = [column for column in start if name_key(column) in folder.columns(labels)]
    return not keys or not start.duplicated(keys).any()


def side_files(files: list[str]) -> dict[str, list[str]]:
    """The files of each side table, by a name without the word train where there are two."""
    twins = {name: twin for name in files if (twin := twin_of(name, files))}
    tables = {}
    for name in files:
        if name in twins:
            shared = re.sub(r"[\W_]?train(ing)?/?", "", name, flags=re.I)
            tables[name if shared in files else shared] = [name, twins[name]]
        elif name not in twins.values():
            tables[name] = [name]
    return tables
