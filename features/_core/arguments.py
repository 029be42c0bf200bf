"""The columns and rows that an encoder's arguments choose."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import combinations
from math import comb
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from features._core.keys import as_list, group_codes
from features._core.results import check_size, unique_names
from features._core.threads import in_parallel

Result = TypeVar("Result")
Columns = str | Sequence[str] | None
Categories = str | Sequence[str | Sequence[str]] | None  # An entry that is a list is a cross.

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


def category_sets(
    table: pd.DataFrame, columns: Categories, crosses: int = 1
) -> dict[str, list[str]]:
    """The name and the columns of each category or cross. By default, every text column."""
    if crosses < 1:
        raise ValueError(f"crosses must be at least 1, not {crosses}")
    texts = [name for name, dtype in table.dtypes.items() if dtype.kind in "OU"]  # and categories
    if columns is None and not (columns := texts):
        raise ValueError("there are no text or category columns; list the columns to encode")
    if not (sets := [existing(table, entry) for entry in as_list(columns)]):
        raise ValueError("the list of columns is empty")
    singles = list(dict.fromkeys(names[0] for names in sets if len(names) == 1))
    sizes = range(2, min(crosses, len(singles)) + 1)
    total = len(sets) + sum(comb(len(singles), size) for size in sizes)
    check_size("the crosses", len(table), total, "list fewer columns or lower `crosses`")
    sets += [list(names) for size in sizes for names in combinations(singles, size)]
    distinct: dict[frozenset[str], list[str]] = {}
    for names in sets:
        distinct.setdefault(frozenset(names), names)
    titles = unique_names("_x_".join(map(str, names)) for names in distinct.values())
    return dict(zip(titles, distinct.values(), strict=True))


def codes_of(
    table: pd.DataFrame, sets: dict[str, list[str]]
) -> Iterator[tuple[str, np.ndarray, int]]:
    """The name and the `group_codes` of each set, reading each column's text only once."""
    known: dict[str, tuple[np.ndarray, int]] = {}
    for title, names in sets.items():
        known |= {name: group_codes(table, [name]) for name in names if name not in known}
        if len(names) == 1:
            yield title, *known[names[0]]
        else:
            numbers = pd.DataFrame({name: known[name][0] for name in names}, copy=False)
            yield title, *group_codes(numbers, names)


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


def floats(numbers: pd.DataFrame) -> np.ndarray:
    """A new matrix, row by row in memory, so that a row's sums are the same in any table."""
    return np.array(numbers.to_numpy(np.float64, na_value=np.nan), order="C")


def without_infinities(table: pd.DataFrame) -> pd.DataFrame:
    """With a missing value in place of each."""
    table = table.copy(deep=False)
    for place in np.flatnonzero([dtype.kind == "f" for dtype in table.dtypes]):
        column = table.iloc[:, place]
        if (is_infinite := np.isinf(column.to_numpy())).any():
            table.isetitem(place, column.mask(is_infinite))
    return table


def by_blocks(numbers: pd.DataFrame, work: Callable[[np.ndarray], Result]) -> list[Result]:
    """`work` on the `floats` of each run of rows. A run fits the cache, and so do its copies."""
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
