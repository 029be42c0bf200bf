"""Which of the main table's columns steps and models may see."""

import logging
from collections.abc import Mapping
from itertools import chain

import pandas as pd

from pipeline.data.derived_columns import ancestors, descendants, ingredients
from pipeline.data.key_matching import matched_rows
from pipeline.data.load import FILE_COLUMN
from pipeline.data.readers.auxiliary import auxiliary_names
from pipeline.data.row_counters import find_counters
from pipeline.data.tables import Tables, stacked
from pipeline.data.values import empty_columns
from pipeline.errors import UserError, listing
from pipeline.folds.joins import joins_of
from pipeline.settings import Settings
from pipeline.settings.competition import Competition

logger = logging.getLogger(__name__)

_BY_CHANCE = 1e-6


def hidden_columns(settings: Settings, train: pd.DataFrame, test: pd.DataFrame) -> set[str]:
    """The columns that hold the id or the outcome, or were made from one that does."""
    competition = settings.competition
    # Weights often follow from the target, and a step over all numbers would pass them on.
    roots = [competition.id, competition.target, competition.weight, competition.train_weight]
    roots += [*competition.targets, *competition.margin_columns, settings.cv.column]
    made_from = ancestors(competition.columns, competition.target, train)
    if not len(test) or made_from <= set(test):
        roots += made_from  # Test does not tell which of them are outcomes.
    roots += _blank_in_test(train, test) if len(test) else _dates_of_outcome(competition, train)
    roots += [FILE_COLUMN] if isinstance(competition.files.train, list) else []
    named = [name for name in roots if name is not None]
    return descendants(competition.columns, named, train, competition.time)


def row_counters(settings: Settings, tables: Tables, hidden: set[str]) -> list[str]:
    """The columns to drop as well, so that no model learns the order of a file."""
    competition, constrained = settings.competition, settings.gbt.get("monotone_constraints")
    train = tables.train.drop(columns=list(hidden), errors="ignore")
    found = find_counters(competition, train, tables.test, settings.cv.group)
    found = found if competition.counters else [*found, *_side_table_counters(settings, tables)]
    meant = [*competition.drop, *(constrained if isinstance(constrained, Mapping) else [])]
    found = [name for name in dict.fromkeys(found) if name not in meant]
    if found and not competition.counters:
        message = "Left out, because they only number the rows: %s. See competition.counters."
        logger.warning(message, listing(found))
    return found


def shared_columns(competition: Competition, tables: Tables, hidden: set[str]) -> pd.DataFrame:
    """Train and test stacked, with the columns that both have and that are not hidden."""
    train, test = tables.train, tables.test
    unused = {*hidden, *competition.drop, *auxiliary_names(competition.drop), competition.query}
    for side, table, other in (("train", train, test), ("test", test, train)):
        if lone := [name for name in table if name not in other and name not in unused]:
            logger.warning("Left out, because only %s has them: %s.", side, listing(lone))
    names = [name for name in train if name in test and name not in hidden]
    train, test = train.copy(deep=False), test.copy(deep=False)
    if (name := competition.query) in names and name != competition.time:
        # a label, even if a loader's number
        train[name], test[name] = train[name].astype("str"), test[name].astype("str")
    ours, theirs = train.dtypes.to_dict(), test.dtypes.to_dict()
    for name in (name for name in names if ours[name] != theirs[name]):
        train[name], test[name] = _of_one_kind(train[name], test[name])
    return stacked(train, test, names)


def _side_table_counters(settings: Settings, tables: Tables) -> list[str]:
    """Those that undated tables would bring to the rows through a join on the id."""
    competition, found = settings.competition, []
    if competition.id not in tables.train or competition.id not in tables.test:
        return []
    steps = chain.from_iterable(settings.steps.values())
    for name, by in joins_of(steps, tables.side, tables.train[[competition.id]]).items():
        if name in settings.tables and settings.tables[name].known is None:
            side = tables.side[name]
            matches = (matched_rows(table, side, by) for table in (tables.train, tables.test))
            own = side.drop(columns=[*by.values(), *tables.train], errors="ignore")
            found += find_counters(competition, *(own.take(each[each >= 0]) for each in matches))
    return found


def _blank_in_test(train: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    """Columns that test has in name only, where train's missing values do not explain it."""
    blank = [
        name
        for name in empty_columns(test)
        if name in train
        if ((train[name].isna().sum() + 1) / (len(train) + 2)) ** len(test) < _BY_CHANCE
    ]
    if blank:
        logger.warning("Left out, because they are empty in test: %s.", listing(blank))
    return blank


def _dates_of_outcome(competition: Competition, train: pd.DataFrame) -> set[str]:
    """When a label became known is part of the outcome, if no test set is told it too."""
    known, given = (
        ingredients(competition.columns, expressions, train)
        for expressions in ([competition.known], [competition.time, competition.cutoff])
    )
    return {n for n in known - given if n == competition.known or train[n].dtype.kind == "M"}


def _of_one_kind(train: pd.Series, test: pd.Series) -> tuple[pd.Series, pd.Series]:
    if _kind(train) == _kind(test):
        return train, test
    # A column without values has no type of its own.
    if test.isna().all():
        return train, train.iloc[:0].reindex(test.index)
    if train.isna().all():
        return test.iloc[:0].reindex(train.index), test
    raise UserError(
        f"Column {train.name!r} holds {_kind(train)} in train but {_kind(test)} in "
        "test. If these are labels, list the column in competition.categorical."
    )


def _kind(column: pd.Series) -> str:
    if column.dtype.kind == "M":
        return f"times in {column.dt.tz}" if column.dt.tz else "times"
    return "numbers" if pd.api.types.is_numeric_dtype(column) else "text"
