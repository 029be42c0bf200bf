"""The features stage: the columns that models see, with one schema for train and test."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from pipeline.errors import UserError, listing
from pipeline.functions import find_function
from pipeline.settings import Competition, FeatureGroup
from pipeline.tables import Tables

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Features:
    train: pd.DataFrame
    test: pd.DataFrame


def build_features(
    tables: Tables, competition: Competition, groups: Mapping[str, FeatureGroup]
) -> Features:
    """Steps run once, on train and test together, and so are never shown the target or the id."""
    inputs = _shared_columns(tables, competition)
    # Test times lie beyond the training range, so the time column serves only folds and steps.
    for_steps = [*competition.drop, competition.time, competition.query]
    parts = [inputs.drop(columns=for_steps, errors="ignore")]
    parts += [_apply(name, group, inputs) for name, group in groups.items()]
    columns = pd.concat(parts, axis=1)
    if columns.columns.empty:
        raise UserError("No column is left for a model to learn from.")
    if len(repeated := columns.columns[columns.columns.duplicated()]):
        raise UserError(f"More than one feature is named {listing(repeated)}.")
    n_train = len(tables.train)
    for name in columns.select_dtypes(["str", "object"]):
        columns[name] = columns[name].astype("category")
        train, test = (part.dropna() for part in (columns[name][:n_train], columns[name][n_train:]))
        if len(train) and len(test) and not test.isin(train.unique()).any():
            # Such as 7.0 against 7, which would leave the model blind on test alone.
            message = "No label of %r in test occurs in train: %r against %r."
            logger.warning(message, name, test.iloc[0], train.iloc[0])
    return Features(columns.iloc[:n_train], columns.iloc[n_train:].reset_index(drop=True))


def _shared_columns(tables: Tables, competition: Competition) -> pd.DataFrame:
    # Weights often follow from the target, and a step over all numbers would pass them on.
    hidden = [competition.id, competition.target, competition.weight, *competition.margin_columns]
    train, test = (t.drop(columns=hidden, errors="ignore") for t in (tables.train, tables.test))
    unused = [*competition.drop, competition.query]
    for side, table, other in (("train", train, test), ("test", test, train)):
        if lone := [name for name in table if name not in other and name not in unused]:
            logger.warning("Left out, because only %s has them: %s.", side, listing(lone))
    names = [name for name in train if name in test]
    train, test = train[names], test[names]
    for name in names:
        if name == competition.query:  # a label, even where a loader gives numbers
            train[name], test[name] = train[name].astype("str"), test[name].astype("str")
        if _kind(train[name]) == _kind(test[name]):
            continue
        # A column without values has no type of its own.
        if test[name].isna().all():
            test[name] = train[name].iloc[:0].reindex(test.index)
        elif train[name].isna().all():
            train[name] = test[name].iloc[:0].reindex(train.index)
        else:
            raise UserError(
                f"Column {name!r} holds {_kind(train[name])} in train but {_kind(test[name])} in "
                "test. If these are labels, list the column in competition.categorical."
            )
    return pd.concat([train, test], ignore_index=True)


def _kind(column: pd.Series) -> str:
    if is_datetime64_any_dtype(column):
        return f"times in {column.dt.tz}" if column.dt.tz else "times"
    return "numbers" if is_numeric_dtype(column) else "text"


def _apply(name: str, group: FeatureGroup, inputs: pd.DataFrame) -> pd.DataFrame:
    step = find_function(f"features.{name}.step", group.step)
    try:
        # A copy on write, so that a step that edits its input changes nothing for the others.
        result = step(inputs.copy(deep=False), **group.args)
    except KeyError as error:
        raise UserError(f"features.{name}: no such column: {error}") from error
    except (TypeError, ValueError) as error:
        raise UserError(f"features.{name}: {error}") from error
    if not isinstance(result, pd.DataFrame) or not result.index.equals(inputs.index):
        raise UserError(f"features.{name} must return a data frame with its input's index.")
    return result
