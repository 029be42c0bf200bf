"""Rows numbered by the values of their key columns."""

from collections.abc import Mapping, Sequence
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
    codes, count = np.zeros(len(table), np.int64), 1
    for name in as_list(columns):
        own, levels = pd.factorize(table[name], use_na_sentinel=False)
        codes, count = codes * len(levels) + own, count * len(levels)
        if count > len(table):
            codes, used = pd.factorize(codes)
            count = len(used)
    return codes, count
