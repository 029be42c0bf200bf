"""A column's values, as kernels need them, and taken from other rows."""

from typing import Any

import numpy as np
import pandas as pd

from features._core.arguments import no_such_column
from features._core.compiler import kernel
from features._core.threads import in_chunks


def column_of(table: pd.DataFrame, name: str, table_name: str) -> pd.Series:
    if isinstance(name, list | dict):
        raise ValueError(f"give the name of one column of {table_name}, not {name}")
    if name not in table:
        raise no_such_column(name, table.columns, f"{table_name}: ")
    return table[name]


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
    """The values in `rows`, missing at -1. Integers and booleans become floats, if exact."""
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


@kernel
def _take_floats(values: np.ndarray, rows: np.ndarray, taken: np.ndarray) -> None:
    for place, row in enumerate(rows):
        taken[place] = values[np.uint64(row)] if row >= 0 else np.nan
