"""Columns' names, and what the config says of them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from pipeline.data.readers.files import DataFile
from pipeline.errors import listing


class Roles(NamedTuple):
    """What the config knows of the columns. A file need not have any of them."""

    ids: Sequence[str] = ()  # text, exactly as written
    labels: Sequence[str] = ()  # text, whatever they look like
    expected: Sequence[str] = ()  # names that help to find the header
    unique: Sequence[str] = ()  # ids that each row has, and no other row of its file
    classes: Sequence[str] = ()  # those of `labels` that go back into the submission
    keeps_words: bool = True  # that stand among numbers, in a column of their own


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """What two spellings of one name share."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def spelling_of(name: str, names: Iterable[str]) -> str | None:
    """The name itself if it is among them, or else the only other spelling of it."""
    if name in (names := list(names)):
        return name
    key = name_key(name)
    alike = {other for other in names if name_key(other) == key}
    return alike.pop() if len(alike) == 1 else None


def is_among(name: str, names: Iterable[str]) -> bool:
    return name_key(name) in map(name_key, names)


def twins_among(names: Iterable[str]) -> set[str]:
    """The keys that several of these names share, as `t` and `T` do. Those match only exactly."""
    return {key for key, count in Counter(map(name_key, set(names))).items() if count > 1}


def respell(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Rename the columns that are other spellings of `names`."""
    exact = dict.fromkeys(names)
    spellings = {name_key(name): name for name in exact}
    twins = twins_among(table.columns) | twins_among(exact)

    def spelled(name: str) -> str:
        key = name_key(name)
        return name if key in twins else spellings.get(key, name)

    return table.rename(columns=spelled)


def check_distinct(names: Iterable[str], file: DataFile) -> None:
    if repeated := [name for name, count in Counter(map(str.strip, names)).items() if count > 1]:
        raise file.error(f"more than one column is named {listing(repeated)}.")


def check_same_columns(files: Sequence[DataFile], columns: Sequence[Iterable[str]]) -> None:
    """Of files that are to be stacked."""
    for file, names in zip(files, columns, strict=True):
        if odd := sorted(set(names) ^ set(columns[0])):
            raise file.error(f"it and {files[0]} do not share the columns {listing(odd)}.")
