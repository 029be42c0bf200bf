"""Columns' names, and what the config says of them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from pipeline.errors import UserError, listing


class Roles(NamedTuple):
    """What the config knows of the columns. A file need not have any of them."""

    ids: Sequence[str] = ()  # text, exactly as written
    labels: Sequence[str] = ()  # text, whatever they look like
    expected: Sequence[str] = ()  # names that help to find the header
    unique: Sequence[str] = ()  # ids that each row has, and no other row of its file


def name_key(name: str) -> str:
    """What two spellings of one name share."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_among(name: str, names: Iterable[str]) -> bool:
    return name_key(name) in map(name_key, names)


def respell(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Rename the columns that are other spellings of `names`."""
    spellings = {name_key(name): name for name in names}
    return table.rename(columns=lambda name: spellings.get(name_key(name), name))


def check_distinct(names: Iterable[str], file: object) -> None:
    if repeated := [name for name, count in Counter(map(name_key, names)).items() if count > 1]:
        raise UserError(f"{file}: more than one column is named {listing(repeated)}.")
