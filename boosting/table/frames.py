"""The kinds, levels and numbers of a pandas DataFrame's columns."""

import logging
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import count, repeat
from typing import Any

import numpy as np
import pandas as pd

from boosting.arrays import Array
from boosting.table.kinds import CATEGORY, MAX_LEVELS, NUMBER, TIME, float_type, seconds

_BATCH_CELLS = 2**20
_NUMERIC_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIME_OBJECTS = {"date", "datetime", "datetime64"}


def learn_frame(frame: pd.DataFrame) -> tuple[tuple[str, ...], dict[int, list[Any]], Array]:
    """Each column's kind, the levels of the categorical ones, and the encoded table."""
    kinds, levels, encoded = [NUMBER] * frame.shape[1], {}, {}
    for place, column in _special_columns(frame, kinds).items():
        kinds[place] = _kind(column)
        if kinds[place] == CATEGORY:
            places, values = _factorize(column)
            levels[place] = _levels(places, values)
            encoded[place] = _codes(values, dict(zip(levels[place], count())))[places]
        else:
            encoded[place] = _numbers(column, kinds[place])
    return tuple(kinds), levels, _assemble(frame, encoded)


def encode_frame(
    frame: pd.DataFrame, kinds: Sequence[str], known: dict[int, dict[Any, int]]
) -> Array:
    """`known` holds the code of each level, for each categorical column."""
    encoded = {}
    for place, column in _special_columns(frame, kinds).items():
        if place in known:
            places, values = _factorize(column)
            codes = _codes(values, known[place])
            if np.isnan(codes[:-1]).all():
                _report_unseen(column.name, [x for x in known[place] if x is not None], values)
            encoded[place] = codes[places]
        else:
            encoded[place] = _numbers(column, kinds[place])
    return _assemble(frame, encoded)


def levels_of(column: pd.Series) -> list[Any]:
    return _levels(*_factorize(column))


def survey_frame(
    frame: pd.DataFrame, known: Collection[int]
) -> dict[int, tuple[str, Counter[Any]]]:
    """For one part of a table: each column's kind, and how often each of its levels occurs.

    The `known` columns are categorical whatever they hold.
    """
    kinds = [CATEGORY if place in known else NUMBER for place in range(frame.shape[1])]
    found = {place: (kind, Counter[Any]()) for place, kind in enumerate(kinds)}
    for place, column in _special_columns(frame, kinds).items():
        if column.dtype == np.dtype(object) and column.isna().all():
            del found[place]  # It could be of any kind.
        elif place in known or (kind := _kind(column)) == CATEGORY:
            found[place] = CATEGORY, _counts(*_factorize(column))
        else:
            found[place] = kind, Counter()
    return found


def frequent_levels(counts: Mapping[Any, int]) -> list[Any]:
    """Sorted levels, without the rarest if there are too many."""
    levels = _sorted(list(counts))
    frequent = set(sorted(levels, key=lambda value: -counts[value])[:MAX_LEVELS])
    return [value for value in levels if value in frequent]


def _special_columns(frame: pd.DataFrame, kinds: Sequence[str]) -> dict[int, pd.Series]:
    """By place: those that are not plain NumPy numbers, or are not to be read as such."""
    special = [
        kind != NUMBER or not (isinstance(dtype, np.dtype) and dtype.kind in "biuf")
        for kind, dtype in zip(kinds, frame.dtypes.tolist(), strict=True)
    ]
    if not (places := np.flatnonzero(special).tolist()):
        return {}
    columns = (column for _, column in frame.take(places, axis=1).items())
    return dict(zip(places, columns, strict=True))


def _assemble(frame: pd.DataFrame, encoded: dict[int, Array]) -> Array:
    """The frame's numbers, with `encoded` in place of its special columns."""
    dtypes = {
        encoded[n].dtype if n in encoded else own for n, own in enumerate(frame.dtypes.tolist())
    }
    precision = np.result_type(np.float32, *map(float_type, dtypes))
    if not encoded:
        return np.asarray(frame.to_numpy(precision))
    table = np.empty(frame.shape, precision, order="F")
    plain = [place for place in range(frame.shape[1]) if place not in encoded]
    step = max(1, _BATCH_CELLS // max(1, len(frame)))
    for start in range(0, len(plain), step):
        places = plain[start : start + step]
        table[:, places] = frame.take(places, axis=1).to_numpy(precision)
    while encoded:  # Each is freed as it is copied.
        place, values = encoded.popitem()
        table[:, place] = values
    return table


def _kind(column: pd.Series) -> str:
    dtype = column.dtype
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {column.name!r}")
    content = pd.api.types.infer_dtype(column) if dtype == np.dtype(object) else None
    if dtype.kind in "mM" or content in _TIME_OBJECTS:
        return TIME
    return NUMBER if dtype.kind in "biuf" or content in _NUMERIC_OBJECTS else CATEGORY


def _numbers(column: pd.Series, kind: str) -> Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if (found := _kind(column)) != kind:
        if column.isna().all():
            return np.full(len(column), np.nan)
        raise ValueError(
            f"Column {column.name!r} held a {kind} in training, but now holds a {found}"
        )
    if kind == NUMBER:
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype.kind == "m":
        return seconds(column.to_numpy())
    return seconds(pd.to_datetime(column, utc=True, cache=False).dt.tz_localize(None).to_numpy())


def _factorize(column: pd.Series) -> tuple[Array, list[Any]]:
    """Each row's place among the values that occur, or -1; and those, in a form that JSON keeps."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        places, distinct = column.array.codes.astype(np.intp), column.dtype.categories.array
        occurs = np.bincount(places + 1, minlength=len(distinct) + 1)[1:] > 0
        if not occurs.all():
            places, distinct = np.append(occurs.cumsum() - 1, -1)[places], distinct[occurs]
    else:
        try:
            places, distinct = pd.factorize(column)
        except TypeError as error:
            raise ValueError(f"Column {column.name!r} cannot be used: {error}") from None
    values = np.asarray(distinct, object).tolist()
    if set(map(type, values)) <= {str, int, float, bool}:
        return places, values
    plain = (value.item() if isinstance(value, np.generic) else value for value in values)
    return places, [
        value if isinstance(value, str | int | float) else str(value) for value in plain
    ]


def _levels(places: Array, values: list[Any]) -> list[Any]:
    return frequent_levels(_counts(places, values)) if len(values) > MAX_LEVELS else _sorted(values)


def _counts(places: Array, values: list[Any]) -> Counter[Any]:
    return Counter(dict(zip(values, np.bincount(places[places >= 0]).tolist(), strict=True)))


def _sorted(values: list[Any]) -> list[Any]:
    """Sorted, numbers before text, so that neither row order nor pandas' codes matter."""
    is_mixed = len(set(map(type, values))) > 1
    order = (lambda value: (isinstance(value, str), value)) if is_mixed else None
    return sorted(dict.fromkeys(values), key=order)


def _codes(values: list[Any], known: dict[Any, int]) -> Array:
    """Each value's code, NaN if it is unseen; and last that of a missing one, for place -1."""
    return np.array([*map(known.get, [*values, None], repeat(np.nan))], np.float32)


def _report_unseen(name: Hashable, levels: list[Any], values: list[Any]) -> None:
    was_text, is_text = ({isinstance(value, str) for value in each} for each in (levels, values))
    if was_text and is_text and not was_text & is_text:
        raise ValueError(
            f"Column {name!r} had levels like {levels[0]!r} in training, but now has {values[0]!r}"
        )
    if levels and len(values) > 1:
        _warn_of_unseen(name, values[0])


@lru_cache(1024)  # Once will do, though the model of each fold meets the same rows.
def _warn_of_unseen(name: Hashable, value: Hashable) -> None:
    text = "No value of column %r, such as %r, was seen in training; all count as missing."
    logging.getLogger("boosting").warning(text, name, value)
