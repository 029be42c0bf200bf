"""The kinds, levels and numbers of a pandas DataFrame's columns."""

from typing import Any

import numpy as np
import pandas as pd

from boosting.arrays import Array
from boosting.table import CATEGORY, MAX_LEVELS, NUMBER, TIME, float_type, seconds

_NUMERIC_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIME_OBJECTS = {"date", "datetime", "datetime64"}


def describe_frame(frame: pd.DataFrame) -> tuple[tuple[str, ...], dict[int, list[Any]]]:
    """Each column's kind, and the levels of the categorical ones."""
    kinds = [NUMBER] * frame.shape[1]
    levels = {}
    for place, dtype in enumerate(frame.dtypes):
        if not _is_plain_number(dtype):
            column = frame.iloc[:, place]
            kinds[place] = _kind(column)
            if kinds[place] == CATEGORY:
                levels[place] = levels_of(column)
    return tuple(kinds), levels


def encode_frame(
    frame: pd.DataFrame,
    names: tuple[str, ...],
    kinds: tuple[str, ...],
    levels: dict[int, list[Any]],
) -> Array:
    dtypes = set(frame.dtypes)
    narrow = all(
        kind == CATEGORY or (_is_plain_number(dtype) and float_type(dtype) is np.float32)
        for kind, dtype in set(zip(kinds, frame.dtypes, strict=True))
    )
    precision = np.float32 if narrow else np.float64
    if set(kinds) <= {NUMBER} and all(map(_is_plain_number, dtypes)):
        return np.asarray(frame.to_numpy(precision))
    table: Array = np.empty(frame.shape, precision, order="F")
    for place, (_, column) in enumerate(frame.items()):
        if place in levels:
            table[:, place] = _codes(column, levels[place], names[place])
        else:
            table[:, place] = _numbers(column, kinds[place], names[place])
    return table


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _kind(column: pd.Series) -> str:
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {column.name!r}")
    content = pd.api.types.infer_dtype(column) if column.dtype == object else None
    if column.dtype.kind in "mM" or content in _TIME_OBJECTS:
        return TIME
    return NUMBER if column.dtype.kind in "biuf" or content in _NUMERIC_OBJECTS else CATEGORY


def _numbers(column: pd.Series, kind: str, name: str) -> Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    found = _kind(column)
    if found != kind:
        if column.isna().all():
            return np.full(len(column), np.nan)
        raise ValueError(f"Column {name!r} held a {kind} in training, but now holds a {found}")
    if kind == NUMBER:
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype.kind == "m":
        return seconds(column.to_numpy())
    return seconds(pd.to_datetime(column, utc=True, cache=False).dt.tz_localize(None).to_numpy())


def _factorize(column: pd.Series) -> tuple[Array, list[Any]]:
    """Codes (-1 where missing), and their values in a form that JSON keeps."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise ValueError(f"Column {column.name!r} cannot be used: {error}") from None
    plain = (
        value.item() if isinstance(value, np.generic) else value for value in distinct.tolist()
    )
    return codes, [value if isinstance(value, str | int | float) else str(value) for value in plain]


def levels_of(column: pd.Series) -> list[Any]:
    """The values that occur, sorted, so that neither row order nor pandas' codes matter."""
    codes, values = _factorize(column)
    levels = sorted(set(values), key=lambda value: (isinstance(value, str), value))
    if len(levels) > MAX_LEVELS:
        counts = dict(zip(values, np.bincount(codes[codes >= 0]).tolist(), strict=True))
        frequent = set(sorted(levels, key=lambda value: -counts[value])[:MAX_LEVELS])
        levels = [value for value in levels if value in frequent]
    return levels


def _codes(column: pd.Series, levels: list[Any], name: str) -> Array:
    """Each row's place in `levels`; NaN for a missing or unseen value."""
    codes, values = _factorize(column)
    was_text, is_text = ({isinstance(value, str) for value in each} for each in (levels, values))
    if was_text and is_text and not was_text & is_text:
        raise ValueError(
            f"Column {name!r} had levels like {levels[0]!r} in training, but now has {values[0]!r}"
        )
    places = {level: place for place, level in enumerate(levels)}
    return np.array([*(places.get(value, np.nan) for value in values), np.nan])[codes]
