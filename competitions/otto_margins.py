"""A step for Otto: trees cannot compare columns, so the classes' distances are compared here."""

import numpy as np
import pandas as pd

import features
import pipeline

_NEAR = 0.01  # Rows that repeat are at a distance of 0.


@pipeline.reads()
@features.rowwise
def margins(table: pd.DataFrame, prefixes: list[str], neighbours: list[int]) -> pd.DataFrame:
    """The log of each class's distance over that of the nearest other class.

    >>> table = pd.DataFrame({"log_distance_1_a": [0.99], "log_distance_1_b": [1.99]})
    >>> margins(table, ["log"], [1]).round(2)
       log_margin_1_a  log_margin_1_b
    0           -0.69            0.69
    """
    parts = []
    for prefix in prefixes:
        for size in neighbours:
            distances = table.filter(regex=f"^{prefix}_distance_{size}_")
            logs = np.log(distances.to_numpy() + _NEAR)
            first, second = np.sort(logs, axis=1)[:, :2].T[:, :, None]
            names = distances.columns.str.replace("_distance_", "_margin_")
            values = logs - np.where(logs == first, second, first)
            parts.append(pd.DataFrame(values, table.index, names))
    return pd.concat(parts, axis=1)
