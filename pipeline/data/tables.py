"""A competition's tables, and what must hold for them wherever they came from."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pipeline.data.column_names import respell
from pipeline.data.readers.auxiliary import refuse_words
from pipeline.errors import UserError, check_choice, listing
from pipeline.settings.competition import Competition


@dataclass(frozen=True)
class Tables:
    """A competition's tables, as its `loader` or `synthetic` function returns them.

    Each has a default index. A run turns the ids into text.

    Attributes:
        train: The labelled rows of the main table.
        test: The rows to predict. Without a test set, it has train's columns and no rows.
        sample: The sample submission, which gives the submission's columns and order of rows.
        test_target: Test's labels in its order, if known. They serve only for the test score.
        side: The side tables, by their names under `tables`. In a run, one that is too large to
            load is a `LargeTable`.
    """

    train: pd.DataFrame
    test: pd.DataFrame
    sample: pd.DataFrame | None = None
    test_target: pd.Series | None = None
    side: dict[str, pd.DataFrame] = field(default_factory=dict)


def stacked(train: pd.DataFrame, test: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Train's rows and then test's, in these columns.

    The reader leaves a column's numbers end to end in memory, and those are not copied.
    """
    wholes = {name: _whole(train[name], test[name]) for name in names}
    rest = [name for name, whole in wholes.items() if whole is None]
    copied = pd.concat([train[rest], test[rest]], ignore_index=True)
    if len(rest) == len(wholes):
        return copied
    return pd.DataFrame(wholes | dict(copied.items()), copy=False)


def _whole(ours: pd.Series, theirs: pd.Series) -> np.ndarray | None:
    """The array that is these two, one after the other."""
    if not all(isinstance(c.dtype, np.dtype) and c.dtype.kind in "if" for c in (ours, theirs)):
        return None
    first, second = ours.to_numpy(), theirs.to_numpy()
    if not isinstance(first.base, np.ndarray) or not first.base.flags.c_contiguous:
        return None
    whole = first.base.reshape(-1)

    halves = (first, whole[: len(first)]), (second, whole[len(first) :])
    is_whole = all(
        (one.ctypes.data, one.shape, one.strides, one.dtype)
        == (half.ctypes.data, half.shape, half.strides, half.dtype)
        for one, half in halves
    )
    return whole if is_whole else None


def check_tables(tables: Tables, competition: Competition) -> None:
    """Reject tables that lack a configured column, or whose ids cannot be matched."""
    for key, name in competition.train_columns:
        check_choice(f"competition.{key} (a column of train)", name, tables.train.columns)
        if key not in ("drop", "categorical", "counters", "id_parts", "time"):
            refuse_words(tables.train, name, f"competition.{key}: train's column")
    if not len(tables.test) and competition.id not in tables.test:
        return
    check_choice("competition.id (a column of test)", competition.id, tables.test.columns)
    for name in competition.margin_columns:
        check_choice("competition.base_margin (a column of test)", name, tables.test.columns)
    if competition.query is not None and tables.test_target is not None:
        check_choice("competition.query (a column of test)", competition.query, tables.test.columns)

    test_ids = tables.test[competition.id]
    _check_ids(test_ids, "test")
    if competition.id in tables.train:
        _check_ids(tables.train[competition.id], "train")
    if tables.sample is None:
        return
    sample = respell(tables.sample, [competition.id])
    check_choice("competition.id (a column of the sample)", competition.id, sample.columns)
    sample_ids = sample[competition.id]
    _check_ids(sample_ids, "the sample submission")
    if len(extra := pd.Index(sample_ids).difference(test_ids, sort=False)):
        raise UserError(f"The sample submission has ids that test lacks: {listing(extra, 3)}.")
    if len(extra := pd.Index(test_ids).difference(sample_ids, sort=False)):
        raise UserError(f"Test has ids that the sample submission lacks: {listing(extra, 3)}.")


def _check_ids(ids: pd.Series, table: str) -> None:
    if ids.isna().any():
        raise UserError(f"Data row {ids.isna().argmax() + 1} of {table} has no id.")
    if len(ids) and str(ids.iloc[-1]).strip().casefold() == "total":
        raise UserError(f"The last row of {table} is a total, not data. Remove it.")
    if not ids.is_unique:
        raise UserError(f"Ids are repeated in {table}: {listing(ids[ids.duplicated()], 3)}.")
