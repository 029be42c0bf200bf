"""The frames that steps return, and the limit on their size."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

_SETTING = "FOLDWISE_STEP_GIB"
_DEFAULT_GIB = 4


def check_size(what: str, rows: int, columns: int, advice: str, cell_bytes: int = 4) -> None:
    """Refuse a result of `rows` by `columns` cells that is over the limit, before it is made."""
    limit = float(os.environ.get(_SETTING, _DEFAULT_GIB))
    if (size := int(rows) * int(columns) * cell_bytes / 2**30) > limit:
        raise ValueError(
            f"{what} would take {size:,.1f} GiB ({rows:,} rows by {columns:,} columns), over the "
            f"limit of {limit:g} GiB; {advice}, or set {_SETTING} to a higher limit"
        )


def unique_names(names: Iterable[str]) -> list[str]:
    names = list(names)
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"two new columns would both be named {repeated[0]!r}")
    return names


def block_frame(values: np.ndarray, names: Iterable[str], index: pd.Index) -> pd.DataFrame:
    """One block of float32, which is not copied if it is that already."""
    block = values.astype(np.float32, copy=False)
    return pd.DataFrame(block, columns=unique_names(names), index=index, copy=False)


class MatchRate(float):
    """The share of rows that found a match. `rows` marks them, to tell train's from test's."""

    rows: np.ndarray

    def __deepcopy__(self, _: Any) -> "MatchRate":
        return self  # pandas copies a frame's `attrs` in every operation.


def with_match_rate(result: pd.DataFrame, matched: np.ndarray) -> pd.DataFrame:
    rate = result.attrs["match_rate"] = MatchRate(np.count_nonzero(matched) / max(len(matched), 1))
    rate.rows = np.asarray(matched, bool)
    return result


def new_columns(
    table: pd.DataFrame, columns: Iterable[tuple[str, Any]], matched: np.ndarray
) -> pd.DataFrame:
    """The result of a step that draws on a source."""
    columns = list(columns)
    unique_names(name for name, _ in columns)
    return with_match_rate(pd.DataFrame(dict(columns), index=table.index, copy=False), matched)
