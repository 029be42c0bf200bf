"""Targets that come in a file of their own."""

import pandas as pd

from pipeline.errors import UserError, blaming, listing


def with_labels(train: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """Rows are matched by the columns that the two share or, if there are none, by position."""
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
