"""The columns that the config adds to train and test, and which are made from which."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

import pandas as pd

from features._core.arguments import without_infinities
from features._core.times import offset_name
from features.expressions import columns_in
from pipeline.data.classes import in_one_spelling
from pipeline.data.column_names import respell, spelling_of
from pipeline.data.readers.auxiliary import auxiliary_names
from pipeline.data.sql import evaluated
from pipeline.data.tables import Tables
from pipeline.errors import UserError, blaming, check_choice
from pipeline.settings.competition import Competition


def complete_tables(tables: Tables, competition: Competition) -> Tables:
    train, test = tables.train.copy(deep=False), tables.test.copy(deep=False)
    parts = competition.id_parts
    for name in parts:
        check_choice("competition.id_parts (a column of train)", name, train.columns)
    if parts and competition.id not in test:
        for name in parts:
            check_choice("competition.id_parts (a column of test)", name, test.columns)
        test[competition.id] = joined(test[parts], competition.id_separator)
    elif not set(parts) <= set(test):
        test[parts] = _split(test[competition.id], train[parts], competition.id_separator)
    if competition.id_start is not None and competition.id not in test:
        test[competition.id] = range(competition.id_start, competition.id_start + len(test))
    for name, expression in competition.columns.items():
        key = f"competition.columns.{name}"
        with blaming(key):
            in_test = set(columns_in(expression, train.columns)) <= set(test)
        _add(train, name, expression)
        if not in_test:
            test = test.drop(columns=[name, offset_name(name)], errors="ignore")
        elif len(test):
            _add(test, name, expression)
        else:
            test[name] = train[name].iloc[:0]
    if not competition.read.literal:
        train, test = without_infinities(train), without_infinities(test)
    for table in (train, test):
        if competition.id in table and table[competition.id].dtype != "str":
            table[competition.id] = table[competition.id].astype("str")
    if competition.has_classes and (name := competition.target) in train:
        train[name] = in_one_spelling(train[name], competition.classes, tables.sample)
    sample = None if tables.sample is None else keyed_sample(tables.sample, test, competition)
    if sample is not None and (ids := spelling_of(competition.id, sample.columns)):
        sample = sample.astype({ids: "str"})
    return replace(tables, train=train, test=test, sample=sample)


def _add(table: pd.DataFrame, name: str, expression: str) -> None:
    """A time that is made from another keeps that one's clock."""
    table[name] = evaluated(f"competition.columns.{name}", table, expression)
    if isinstance(table[name].dtype, pd.DatetimeTZDtype):
        offsets = set(map(offset_name, columns_in(expression, table.columns))) & set(table)
        if len(offsets) == 1:
            table[offset_name(name)] = table[offsets.pop()]


def keyed_sample(
    sample: pd.DataFrame, test: pd.DataFrame, competition: Competition
) -> pd.DataFrame:
    """With an id, where it has only the id's parts, or only an answer for each test row in turn."""
    name, parts = competition.id, competition.id_parts
    keyed = respell(sample, [name, competition.target, *parts])
    if name not in keyed and parts and set(parts) <= set(keyed):
        sample = sample.assign(**{name: joined(keyed[parts], competition.id_separator)})
        sample.attrs["added"] = name
    elif list(keyed) == [competition.target] and name in test and len(sample) == len(test):
        sample = sample.assign(**{name: test[name].array})
        sample.attrs["added"] = name
    return sample


def joined(parts: pd.DataFrame, separator: str) -> pd.Series:
    texts = (column.astype("str") for _, column in parts.items())
    return reduce(lambda start, text: start + separator + text, texts)


def _split(ids: pd.Series, like: pd.DataFrame, separator: str) -> pd.DataFrame:
    """From the right, so that the first part may itself hold the separator."""
    pieces = ids.str.rsplit(separator, n=like.shape[1] - 1, expand=True)
    with blaming("competition.id_parts"):
        if pieces.shape[1] != like.shape[1] or pieces.isna().any(axis=None):
            raise UserError(f"not every id of test has {like.shape[1]} parts.")
        return pieces.set_axis(like.columns, axis=1).astype(like.dtypes)


def descendants(
    derived: Mapping[str, str], roots: Iterable[str], table: pd.DataFrame, spared: str | None = None
) -> set[str]:
    """`roots`, and the derived columns that are made from them. A time may be read from an id."""
    found = set(roots)
    for name, expression in derived.items():
        read = columns_in(expression, table.columns)
        if name != spared and (found | auxiliary_names(found)).intersection(read):
            found.add(name)
    found -= {spared}
    return found | auxiliary_names(found).intersection(table.columns)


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
