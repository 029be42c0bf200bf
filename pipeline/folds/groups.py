"""The rows that no fold may part."""

import numpy as np
import pandas as pd

from pipeline.data.sql import evaluated
from pipeline.errors import UserError, check_choice
from pipeline.folds import lookalikes
from pipeline.folds.plan import Fold
from pipeline.settings.validation import Validation

_FEWEST_TURNS = 3


def find_groups(
    cv: Validation, train: pd.DataFrame, query: str | None, seed: int
) -> np.ndarray | None:
    """Of each row, numbered from 0. Two rows share a group if any of the keys ties them."""
    ties = [key_codes(evaluated("cv.group", train, cv.group))] if cv.group else []
    if cv.alike:
        for name in cv.alike:
            check_choice("cv.alike (a column of train)", name, train.columns)
        table = train[cv.alike]
        ties.append(_clusters(table, cv.radius) if cv.radius else copy_codes(table))
    if cv.block:
        ties.append(train.index.to_numpy() // cv.block)
    if ties and cv.loose:
        groups = _united(ties)
        turns = np.random.default_rng(seed).permutation(groups.max() + 1)
        ties = [np.where(turns[groups] < round(cv.loose * len(turns)), -1, groups)]
    if query is not None:
        ties.append(key_codes(evaluated("competition.query", train, query)))
    return _united(ties) if ties else None


def key_codes(column: pd.Series) -> np.ndarray:
    """-1 where missing, which is like no other."""
    return pd.factorize(column)[0]


def copy_codes(table: pd.DataFrame) -> np.ndarray:
    return key_codes(pd.util.hash_pandas_object(table, index=False))


def kept_apart(folds: list[Fold], groups: np.ndarray) -> list[Fold]:
    """For folds in time. Groups on both sides of a fold take turns to validate or to train."""
    turns, result = max(len(folds), _FEWEST_TURNS), []
    for number, (train, valid) in enumerate(folds):
        is_new = ~np.isin(groups[valid], groups[train])
        valid = valid[is_new | (groups[valid] % turns == number)]
        result.append(Fold(train[~np.isin(groups[train], groups[valid])], valid))
    return result


def _clusters(table: pd.DataFrame, radius: float) -> np.ndarray:
    if table.shape[1] > lookalikes.MOST_COLUMNS:
        raise UserError(f"With a radius, cv.alike takes up to {lookalikes.MOST_COLUMNS} columns.")
    points, size = lookalikes.as_points(table, len(table)), len(table)
    codes = _components(*lookalikes.close_pairs(points, radius), size)
    # Where neighbours chain across much of the table, regions of it serve as groups.
    for chain in np.flatnonzero(np.bincount(codes) > max(size / 3, 1)):
        rows, random = np.flatnonzero(codes == chain), np.random.default_rng(0)
        for part in lookalikes.compact_parts(points, rows, max(size // 15, 1), random):
            codes[part] = size + part[0]
    return codes


def _united(ties: list[np.ndarray]) -> np.ndarray:
    """Numbered in the order of their first rows."""
    rows = np.arange(len(ties[0]))
    ties = [pd.factorize(np.where(codes < 0, -1 - rows, codes))[0] for codes in ties]
    if len(ties) == 1:
        return ties[0]
    firsts = [np.unique(codes, return_index=True)[1][codes] for codes in ties]
    return _united([_components(np.tile(rows, len(ties)), np.concatenate(firsts), len(rows))])


def _components(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph  # slow to load, and most folds do without it

    graph = coo_array((np.ones(len(first), bool), (first, second)), (size, size))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.intp)
