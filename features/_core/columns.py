"""Columns on their way into and out of the steps that draw on a source."""

import re
from collections.abc import Iterable
from typing import Any

import numba
import numpy as np
import pandas as pd

from features._core.arguments import existing, unique_names
from features._core.threads import in_chunks

_ALIAS = re.compile(r"(.+)\s+AS\s+(\w+)\s*", re.IGNORECASE | re.DOTALL)
_WORDS = {">=": "ge", "<=": "le", "!=": "ne", "<>": "ne", "==": "eq", "=": "eq", ">": "gt"}
_WORDS |= {"<": "lt", "+": "plus", "-": "minus", "*": "times", "/": "per", "%": "mod"}


def column_of(table: pd.DataFrame, name: str, table_name: str) -> pd.Series:
    if isinstance(name, list | dict):
        raise ValueError(f"give the name of one column of {table_name}, not {name}")
    try:
        return table[existing(table, [name])[0]]
    except ValueError as error:
        raise ValueError(f"{table_name}: {error}") from None


def named(expression: str, columns: pd.Index) -> tuple[str, str]:
    """The expression without any `AS name`, and a name for its values.

    >>> named("amount >= 0.5", pd.Index([])), named("amount > 0 AS deposit", pd.Index([]))
    (('amount >= 0.5', 'amount_ge_0_5'), ('amount > 0', 'deposit'))
    """
    if expression in columns:
        return expression, expression
    if alias := _ALIAS.fullmatch(expression):
        return alias[1], alias[2]
    spelled = re.sub("|".join(map(re.escape, _WORDS)), lambda s: f" {_WORDS[s[0]]} ", expression)
    return expression, "_".join(re.findall(r"\w+", spelled))


def read_only(values: np.ndarray) -> np.ndarray:
    """Numba compiles anew for each layout and for writable arrays, and pandas gives all kinds."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def numbers_in(values: pd.Series, purpose: str) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{purpose} needs numbers, but {values.name!r} holds {values.dtype}")
    if isinstance(values.dtype, np.dtype):
        return read_only(values.to_numpy(np.float64))
    return read_only(values.to_numpy(np.float64, na_value=np.nan))


def fits_floats(numbers: pd.Series | pd.Index) -> bool:
    """Whether floats can tell every whole number of this size from the next."""
    return not ((numbers >= 2**53) | (numbers <= -(2**53))).any()


def take(values: pd.Series, rows: np.ndarray) -> Any:
    """The values in `rows`, missing at -1. Integers and flags become floats if that is exact."""
    if values.dtype.kind in "iu" and not fits_floats(values):
        values = values.convert_dtypes()
    elif values.dtype.kind in "biu":
        values = values.astype(np.float64)
    if values.dtype == np.float64:  # pandas would first widen the rows
        return take_floats(values.to_numpy(), rows)
    array = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    return pd.api.extensions.take(array, rows, allow_fill=True)


def take_floats(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values, taken = read_only(values), np.empty(len(rows))
    in_chunks(lambda chunk: _take_floats(values, rows[chunk], taken[chunk]), len(rows))
    return taken


@numba.njit(cache=True, nogil=True)
def _take_floats(values: np.ndarray, rows: np.ndarray, taken: np.ndarray) -> None:
    for place, row in enumerate(rows):
        taken[place] = values[np.uint64(row)] if row >= 0 else np.nan


class MatchRate(float):
    """The share of rows that found a match. `rows` marks them, to tell train's from test's."""

    rows: np.ndarray

    @classmethod
    def of(cls, matched: np.ndarray) -> "MatchRate":
        rate = cls(np.count_nonzero(matched) / max(len(matched), 1))
        rate.rows = np.asarray(matched, bool)
        return rate

    def __deepcopy__(self, _: Any) -> "MatchRate":
        return self  # pandas copies a frame's `attrs` in every operation.


def new_columns(
    table: pd.DataFrame, columns: Iterable[tuple[str, Any]], matched: np.ndarray
) -> pd.DataFrame:
    """A step's result, with the share of rows that found a match."""
    columns = list(columns)
    unique_names(name for name, _ in columns)
    result = pd.DataFrame(dict(columns), index=table.index, copy=False)
    result.attrs["match_rate"] = MatchRate.of(matched)
    return result
