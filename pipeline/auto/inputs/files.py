"""Which file is train, which is test, and which is the sample submission."""

import pandas as pd

from pipeline.auto.decisions import is_named
from pipeline.auto.inputs.folder import Folder
from pipeline.auto.inputs.related_files import find_labels, side_files, twin_of
from pipeline.data.column_names import words
from pipeline.data.label_files import with_labels
from pipeline.data.load import FILE_COLUMN
from pipeline.data.readers.read import name_key, respell
from pipeline.data.tables import Tables
from pipeline.errors import UserError, listing

_FILES = "competition.files"


def choose_files(folder: Folder) -> tuple[Tables, list[str]]:
    """The main tables, and the names of the other files."""
    draft, chosen = folder.draft, {}
    for role in ("train", "test", "sample", "labels"):
        if draft.is_given(key := f"{_FILES}.{role}"):
            given = draft.asked(key) or []
            given = given if isinstance(given, list) else [given]
            chosen[role] = [folder.known_as(key, str(name)) for name in given]
    rest = [name for name in folder.files if not any(name in each for each in chosen.values())]
    if chosen.get("test") == []:
        chosen["sample"] = []
    samples = [name for name in rest if is_named(name, "sample", "submission", "submit")]
    rest = [name for name in rest if name not in samples]

    train, labels, why = _train_and_labels(folder, rest, chosen, chosen.get("sample", samples))
    draft.decide(f"{_FILES}.train", train[0], why)
    if labels:
        draft.decide(f"{_FILES}.labels", labels[0], "it has the target, which train lacks")
    rest = [name for name in rest if name not in (*train, *labels)]
    test, why = (chosen["test"], "") if "test" in chosen else _test(folder, rest, train[0])
    frames = folder.main(*train, *labels, *test)
    size = len(frames[-1]) if test else None
    sample = chosen["sample"] if "sample" in chosen else _sample(folder, samples, size)
    if sample and not test:
        why = "there is no test file, so the sample's ids say what to predict"
    draft.decide(f"{_FILES}.test", next(iter(test + sample), None), why)
    why = "it gives the submission's layout" if sample else "no file is named as one"
    draft.decide(f"{_FILES}.sample", next(iter(sample), None), why)

    parts = frames[: len(train)]
    if isinstance(draft.get(f"{_FILES}.train"), list):
        parts = [p.assign(**{FILE_COLUMN: name}) for p, name in zip(parts, train, strict=True)]
    table = pd.concat(parts, ignore_index=True)
    table = with_labels(table, frames[len(train)]) if labels else table
    layout = _with_flags_as_words(folder, sample[0]) if sample else None
    rows = frames[-1] if test else table.iloc[:0] if layout is None else layout
    others = [name for name in folder.files if name not in (*train, *labels, *test, *sample)]
    return Tables(table, respell(rows, table.columns), layout), others


def _with_flags_as_words(folder: Folder, name: str) -> pd.DataFrame:
    """A sample of False asks for labels, where one of 0.0 does not."""
    sample = folder.main(name)[0]
    last = sample.columns[-1]
    if sample[last].dtype.kind == "f" and sample[last].isin([0, 1]).all():
        written = folder.with_text([last], name)[0][last]
        if written.str.isalpha().all():
            return sample.assign(**{last: written})
    return sample


def _train_and_labels(
    folder: Folder, names: list[str], chosen: dict[str, list[str]], samples: list[str]
) -> tuple[list[str], list[str], str]:
    target = folder.draft.asked("competition.target")
    wanted = {name_key(target)} if target else set()
    if samples and not wanted and folder.columns(samples[0]):
        wanted = set(map(name_key, folder.glance(samples[0]).start.columns[1:]))
    train, labels = chosen.get("train"), chosen.get("labels", [])
    trains = train or [name for name in names if is_named(name, "train")]
    nearby = [*names, *chosen.get("test", [])]
    if "labels" not in chosen and (found := find_labels(folder, nearby, trains, wanted)):
        first, second = found
        if second is not None:
            return train or [first], [second], "it has one row for each label"
        if not train:
            return [first], [], "it has the target, and the other tables have many rows for each"
    train, why = (train, "") if train else _train(folder, names, wanted)
    return train, labels, why


def _train(folder: Folder, names: list[str], wanted: set[str]) -> tuple[list[str], str]:
    if not names:
        raise UserError(f"{folder.location} holds no table to train on. Set {_FILES}.train.")
    named = [name for name in names if is_named(name, "train")]
    if len(named or names) == 1:
        return named or names, "by its name" if named else "the only table"
    if plain := [name for name in named if words(name)[:-1] == ["train"]]:
        return plain[:1], "by its name"
    if len(holders := [name for name in named or names if wanted & folder.columns(name)]) == 1:
        return holders, "the only table with the target"
    raise UserError(f"Cannot tell which of {listing(named or names)} is train. Set {_FILES}.train.")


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
        raise UserError(
            f"Cannot tell which of {listing(alike or named)} is test. Set {_FILES}.test."
        )
    return alike, "it has train's columns without the target" if alike else "there is none"


def _sample(folder: Folder, names: list[str], size: int | None) -> list[str]:
    """Old submissions share the sample's layout, so any of them will do where it is gone."""
    named = [name for name in names if is_named(name, "submi")]
    # A file that is only called "samples" may be a side table.
    named = named or [n for n in names if folder.columns(n) and folder.glance(n).rows == size]
    named = [name for name in named if is_named(name, "sample", "example", "format")] or named
    if len({frozenset(folder.columns(name)) for name in named}) > 1:
        raise UserError(
            f"Cannot tell which of {listing(named)} is the sample submission. Set {_FILES}.sample."
        )
    return named[:1]
