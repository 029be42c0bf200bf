"""Which of a config's derived columns are made from which."""

from collections.abc import Iterable, Mapping

import pandas as pd

from features.expressions import columns_in
from pipeline.data.readers.companions import companions


def descendants(
    derived: Mapping[str, str], roots: Iterable[str], table: pd.DataFrame, spared: str | None = None
) -> set[str]:
    """`roots`, and the derived columns that are made from them. A time may be read from an id."""
    found = set(roots)
    for name, expression in derived.items():
        read = columns_in(expression, table.columns)
        if name != spared and (found | companions(found)).intersection(read):
            found.add(name)
    found -= {spared}
    return found | companions(found).intersection(table.columns)


def ancestors(derived: Mapping[str, str], column: str, table: pd.DataFrame) -> set[str]:
    found = {column}
    for name, expression in reversed(list(derived.items())):
        if name in found:
            found.update(columns_in(expression, table.columns))
    return found - {column}


def ingredients(
    derived: Mapping[str, str], expressions: Iterable[str | None], table: pd.DataFrame
) -> set[str]:
    """The columns that these expressions read, and those that they in turn are made from."""
    read = {name for each in filter(None, expressions) for name in columns_in(each, table.columns)}
    return read.union(*(ancestors(derived, name, table) for name in read))
