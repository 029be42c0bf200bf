"""The columns and rows that an encoder's arguments choose."""

from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from features._core.keys import as_list
from features._core.threads import Result, in_parallel

Columns = str | Sequence[str] | None


_BLOCK_CELLS = 2**16


class MissingColumnError(ValueError):
    column: str


def no_such_column(name: str, columns: Iterable[str], prefix: str = "") -> MissingColumnError:
    nearest = get_close_matches(str(name), list(map(str, columns)), n=1)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    error = MissingColumnError(f"{prefix}there is no column {name!r}{hint}")
    error.column = name
    return error


def existing(table: pd.DataFrame, columns: str | Sequence[str]) -> list[str]:
    if not (names := as_list(columns)):
        raise ValueError("the list of columns is empty")
    if absent := [name for name in names if name not in table]:
        raise no_such_column(absent[0], table.columns)
    return names


def number_columns(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """By default, every number column."""
    if columns is None:
        numbers = table.select_dtypes("number", exclude="timedelta")
        if numbers.columns.empty:
            raise ValueError("there are no number columns")
        return numbers
    numbers = table[existing(table, columns)]
    for name, dtype in numbers.dtypes.items():
        if dtype.kind not in "biuf" and not _holds_numbers(numbers[name]):
            raise ValueError(f"column {name!r} must hold numbers, not {dtype}")
    return numbers


def _holds_numbers(column: pd.Series) -> bool:
    """Whether objects or categories are numbers underneath."""
    found = pd.api.types.infer_dtype(column.astype(object))
    return found in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def without_infinities(table: pd.DataFrame) -> pd.DataFrame:
    """With a missing value in place of each."""
    table = table.copy(deep=False)
    for place in np.flatnonzero([dtype.kind == "f" for dtype in table.dtypes]):
        column = table.iloc[:, place]
        if (is_infinite := np.isinf(column.to_numpy())).any():
            table.isetitem(place, column.mask(is_infinite))
    return table


def by_blocks(numbers: pd.DataFrame, work: Callable[[np.ndarray], Result]) -> list[Result]:
    """`work` on each run of rows, as floats. A run fits the cache, and so do its copies."""
    matrix = numbers.to_numpy(np.float64, na_value=np.nan)
    step = max(1, _BLOCK_CELLS // matrix.shape[1])
    starts = range(0, max(len(matrix), 1), step)
    return in_parallel(lambda at: work(np.array(matrix[at : at + step], order="C")), starts)


def fit_mask(table: pd.DataFrame, fit: np.ndarray | None) -> np.ndarray:
    """The rows that a pooled step learns from. By default, all of them."""
    mask = np.ones(len(table), bool) if fit is None else np.asarray(fit)
    if mask.dtype != bool or mask.shape != (len(table),):
        raise ValueError(f"fit must hold True or False for each of the {len(table)} rows")
    if not mask.any():
        raise ValueError("there are no rows to learn from")
    return mask


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in list(choices):
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def some_of(name: str, values: str | Sequence[str], choices: Collection[str]) -> list[str]:
    for value in (values := list(dict.fromkeys(as_list(values)))):
        one_of(name, value, choices)
    return values
