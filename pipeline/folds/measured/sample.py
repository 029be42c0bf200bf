"""The rows of train and test on which folds are measured, and what chance can do in so few."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.readers.auxiliary import auxiliary_names
from pipeline.data.sql import evaluated, quoted
from pipeline.data.tables import Tables, stacked
from pipeline.data.values import empty_columns, evenly
from pipeline.folds.joins import Joins, offered_columns, with_joined

_TRAIN_ROWS, _TEST_ROWS, _FEWEST_TEST_ROWS = 24_000, 8_000, 100
_EXTRA_CUTS, _TRIED_COLUMNS = 4, 40
SIGMAS = 4.2  # Hundreds of keys and thresholds are tried, and few may pass by luck.


@dataclass(frozen=True, eq=False)
class Sample:
    whole_train: pd.DataFrame
    whole_outcomes: np.ndarray  # the target; classes are numbered from 0
    has_classes: bool
    rows: np.ndarray  # of train, in their order
    table: pd.DataFrame  # Those rows and then test's, in the columns that both have.
    features: list[str]  # The columns that describe a row to the models.
    joins: Joins  # by which columns of side tables came into it
    train_only: list[str]  # The columns that test lacks or leaves blank, but for the targets.

    @classmethod
    def of(
        cls,
        tables: Tables,
        joins: Joins,
        outcomes: np.ndarray,
        has_classes: bool,
        targets: Collection[str],
        unused: Collection[str],  # by the models. They may still be keys or times.
    ) -> "Sample":
        offered = offered_columns(tables.side, joins)
        copied = {f"{name}.{target}" for name in joins for target in targets}
        train, test = (
            with_joined(table, tables.side, joins, (offered.keys() - copied).__contains__)
            for table in (tables.train, tables.test if len(tables.test) else tables.train[:0])
        )
        ours, theirs = train.dtypes.to_dict(), test.dtypes.to_dict()
        skipped = {*targets, *auxiliary_names(ours)}
        names = [n for n in ours if n in theirs and n not in skipped]
        names = [n for n in names if _kind(ours[n]) == _kind(theirs[n]) != "other"]
        features = [name for name in names if name not in unused and offered.get(name, True)]
        rows, test_rows = _draw(train, test, features)
        parts = _rows_of(train, rows), _rows_of(test, test_rows)
        if len(test):  # A column that test has in name only is no feature.
            empty = set(empty_columns(parts[1]))
            names = [name for name in names if name not in empty]
        table = stacked(*parts, names) if len(test) else parts[0][names].reset_index(drop=True)
        features = [name for name in features if name in table]
        train_only = [name for name in ours if name not in table and name not in skipped]
        train_only = [name for name in train_only if _kind(ours[name]) != "other"]
        return cls(train, outcomes, has_classes, rows, table, features, joins, train_only)

    @property
    def n_train(self) -> int:
        return len(self.rows)

    @property
    def share(self) -> float:
        """Of all train."""
        return len(self.rows) / len(self.whole_train)

    @cached_property
    def test(self) -> np.ndarray:
        """Its places in `table`."""
        return np.arange(len(self.rows), len(self.table))

    @cached_property
    def train(self) -> pd.DataFrame:
        """With all columns, and with the rows' numbers as its index."""
        return _rows_of(self.whole_train, self.rows)

    @cached_property
    def outcomes(self) -> np.ndarray:
        return self.whole_outcomes[self.rows]

    def column(self, expression: str) -> pd.Series:
        return evaluated("cv", self.table, expression)

    def in_sql(self, expression: str) -> str:
        """For use inside another expression, as a column's bare name may not be."""
        return quoted(expression) if expression in self.train else f"({expression})"

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Of those rows of train that were drawn."""
        is_among = np.zeros(len(self.whole_train), bool)
        is_among[rows] = True
        return np.flatnonzero(is_among[self.rows])

    def counts_rows(self, column: pd.Series) -> bool:
        """Whether train's values only name its rows, or follow their order."""
        column = column.iloc[: self.n_train].dropna()
        if column.dtype.kind not in "iufM":
            return bool(column.is_unique)
        is_sorted = column.is_monotonic_increasing or column.is_monotonic_decreasing
        return bool(is_sorted and column.is_unique)


def excess(first: Any, n_first: int, second: Any, n_second: int) -> Any:
    """How many standard errors `first` is above `second`. A G-test, which holds for few rows."""
    both = (first * n_first + second * n_second) / (n_first + n_second)
    deviance = 2 * (n_first * _divergence(first, both) + n_second * _divergence(second, both))
    return np.sign(first - second) * np.sqrt(np.maximum(deviance, 0))


def _divergence(share: Any, expected: Any) -> Any:
    share, expected = (np.clip(each, 1e-12, 1 - 1e-12) for each in (share, expected))
    return share * np.log(share / expected) + (1 - share) * np.log((1 - share) / (1 - expected))


def _rows_of(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    return table if len(rows) == len(table) else table.take(rows)


def _kind(dtype: np.dtype) -> str:
    if dtype.kind == "M":
        return f"times in {getattr(dtype, 'tz', None)}"
    if dtype.kind in "biuf":
        return "numbers"
    return "text" if isinstance(dtype, pd.StringDtype | pd.CategoricalDtype) else "other"


def _draw(train: pd.DataFrame, test: pd.DataFrame, features: list[str]) -> list[np.ndarray]:
    """Half at random, and half as whole cells of the feature space.

    A random hundredth of a table holds almost no row together with its look-alikes. A cell does.
    """
    random, size = np.random.default_rng(0), len(train)
    drawn = [np.ones(len(table), bool) for table in (train, test)]
    if size > _TRAIN_ROWS:
        share = _TRAIN_ROWS / 2 / size
        cells = _cells(train, test, features, int(-np.log2(share)) + _EXTRA_CUTS, random)
        sizes = np.bincount(cells[0], minlength=max(each.max(initial=0) for each in cells) + 1)
        order = random.permutation(np.flatnonzero(sizes <= share * size / 4))
        kept = order[np.cumsum(sizes[order]) <= share * size]
        # Test is thinned as train is, or the cells would weigh more in the one than in the other.
        drawn = [np.isin(each, kept) | (random.random(len(each)) < share) for each in cells]
        if drawn[1].sum() < min(len(test), _FEWEST_TEST_ROWS):
            drawn = [random.random(size) < 2 * share, np.ones(len(test), bool)]
    rows, test_rows = map(np.flatnonzero, drawn)
    return [rows, np.sort(random.permutation(test_rows)[:_TEST_ROWS])]


def _cells(
    train: pd.DataFrame,
    test: pd.DataFrame,
    names: list[str],
    cuts: int,
    random: np.random.Generator,
) -> list[np.ndarray]:
    """Of train's rows and test's. Each cut is at the median of a column that is alike in both."""
    cells = [np.zeros(len(table), np.int32) for table in (train, test)]
    numbers = [name for name in names if train[name].dtype.kind in "biuf"]
    for place in random.permutation(len(numbers))[:_TRIED_COLUMNS]:
        columns = [table[numbers[place]] for table in (train, test)]
        middle = evenly(columns[0], 5000).astype(float).median()
        above = [(column > middle).to_numpy(bool, na_value=False) for column in columns]
        ours, theirs = above[0].mean(), above[1 if len(test) else 0].mean()
        if 0.2 < ours < 0.8 and abs(ours - theirs) < 0.1:
            cells = [2 * cell + side for cell, side in zip(cells, above, strict=True)]
            if not (cuts := cuts - 1):
                break
    return cells
