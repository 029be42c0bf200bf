"""Rows numbered by the values of their key columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd


def as_list(given: Any) -> list[Any]:
    """For an argument that takes one value or several."""
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def key_pairs(by: str | Sequence[str] | Mapping[str, str] | None) -> dict[str, str]:
    """From each key column of a table to that of its source."""
    return dict(by) if isinstance(by, Mapping) else {name: name for name in as_list(by or [])}


def group_codes(table: pd.DataFrame, columns: str | Sequence[str]) -> tuple[np.ndarray, int]:
    """Each row's group, and a bound on the codes. A missing value is a value like any other.

    Codes follow the order of the rows, so they must never become a feature.
    """
    each = (pd.factorize(table[name], use_na_sentinel=False) for name in as_list(columns))
    return crossed_codes(((own, len(levels)) for own, levels in each), len(table))


def crossed_codes(parts: Iterable[tuple[np.ndarray, int]], rows: int) -> tuple[np.ndarray, int]:
    """One code for each combination of several. Each comes with a bound, as the result does."""
    codes, count = np.zeros(rows, np.int64), 1
    for own, levels in parts:
        codes *= levels
        codes += own
        if (count := count * levels) > rows:
            codes, used = pd.factorize(codes)
            count = len(used)
    return codes, count
