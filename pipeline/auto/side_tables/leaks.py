"""Side tables that hold the answers."""

import numpy as np
import pandas as pd

from pipeline.auto.main_table import MainTable
from pipeline.data.column_names import name_key
from pipeline.data.key_matching import matched_rows
from pipeline.data.values import at_random, naive

_PROBES = 2000
_FEWEST_MISSES = 20  # that chance must give, before their absence means anything


def copied_target(train: pd.DataFrame, targets: list[str], table: pd.DataFrame) -> str | None:
    """The column that holds train's targets beside another of its columns, under any names.

    Pairs of the two must all be in the table, and no longer be once the targets are shuffled.
    """
    train = at_random(train, _PROBES)
    theirs = {name: _hashes(column) for name, column in table.items()}
    distinct = {name: pd.Index(pd.unique(values)) for name, values in theirs.items()}

    def holders(values: np.ndarray) -> list[str]:
        return [
            name for name in distinct if (distinct[name].get_indexer(values) >= 0).mean() > 0.98
        ]

    others = train.drop(columns=targets)
    finest = others.nunique().sort_values(ascending=False, kind="stable").index[:6]
    anchors = [_hashes(others[name]) for name in finest]
    anchors += [_hashes(others[n].dt.floor("D")) for n in finest if others[n].dtype.kind == "M"]
    anchored = [(anchor, name) for anchor in anchors for name in holders(anchor)[:2]]
    for target in targets if anchored else []:
        labels = _hashes(train[target])
        shuffled = np.random.default_rng(0).permutation(labels)
        for name in holders(labels):
            for anchor, other in anchored:
                pairs = pd.Index(pd.unique(theirs[name] * np.uint64(31) + theirs[other]))
                real, chance = (
                    (pairs.get_indexer(each * np.uint64(31) + anchor) < 0).sum()
                    for each in (labels, shuffled)
                )
                if chance >= _FEWEST_MISSES and real <= 0.02 * chance:
                    return name
    return None


def recoded_target(main: MainTable, table: pd.DataFrame, by: dict[str, str]) -> str | None:
    """The column of a looked-up row that is the target in other words or units."""
    found = matched_rows(main.train, table, by)  # of all rows, as `table` may be a sample
    probes = np.random.default_rng(0).permutation(np.flatnonzero(found >= 0))[:_PROBES]
    train, table = main.train.iloc[probes], table.iloc[found[probes]]
    if len(train) < 5 * _FEWEST_MISSES:
        return None
    for target in main.targets:
        labels = train[target].reset_index(drop=True)
        chance = len(labels) - labels.value_counts().max()
        for name in table.columns.difference(list(by.values()), sort=False):
            column = table[name].reset_index(drop=True)
            if chance >= _FEWEST_MISSES and 1 < column.nunique(dropna=False) <= len(labels) / 20:
                cells = labels.groupby(pd.factorize(column)[0]).value_counts()
                if len(labels) - cells.groupby(level=0).max().sum() <= 0.02 * chance:
                    return str(name)
            elif {column.dtype.kind, labels.dtype.kind} <= set("iuf") and column.notna().all():
                is_varied = column.nunique() > 1 and labels.nunique() > 1
                if is_varied and abs(column.rank().corr(labels.rank())) > 0.999:
                    return str(name)
    return None


def named_as_answer(main: MainTable, table: pd.DataFrame, sample: pd.DataFrame | None) -> bool:
    """A solution or an old submission has the target's column, or all of the sample's."""
    names = set(map(name_key, table.columns))
    is_submission = sample is not None and set(map(name_key, sample.columns)) <= names
    return is_submission or any(name_key(target) in names for target in main.targets)


def _hashes(column: pd.Series) -> np.ndarray:
    """Alike for a number and its spelling, as ids are text."""
    if column.dtype.kind == "M":
        column = naive(column).dt.as_unit("s").astype("int64", errors="ignore")
    elif column.dtype.kind not in "biuf":
        is_spelled = column.iloc[:100].astype("str").str.isdecimal().all()
        if not is_spelled:
            return np.asarray(pd.util.hash_pandas_object(column.astype("str"), index=False))
        column = pd.to_numeric(column, errors="coerce")
    return np.asarray(pd.util.hash_array(column.to_numpy(np.float64, na_value=np.nan)))
