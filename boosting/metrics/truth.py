"""What predictions are scored against: checked once, with all that follows from it remembered."""

from __future__ import annotations  # Keeps the signatures short in `help`.

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from boosting.arrays import BLOCK_ROWS, Array, block_sums
from boosting.metrics.domain import Domain

Result = TypeVar("Result")

MEAN_ROWS = 4 * BLOCK_ROWS  # The temporaries of this many rows stay in the cache.


class Truth:
    """Labels, weights and queries, without the rows of zero weight.

    Args:
        y: Each row's label.
        weight: Each row's weight.
        qid: Each row's query, for the ranking metrics.
    """

    def __init__(
        self, y: ArrayLike, weight: ArrayLike | None = None, qid: ArrayLike | None = None
    ) -> None:
        self.y = _numbers(y, "y")
        if self.y.ndim != 1 or not self.y.size:
            raise ValueError(f"y must hold one label for each row, but has shape {self.y.shape}")
        self.weight = None if weight is None else _numbers(weight, "weight")
        self.qid = None if qid is None else np.asarray(qid)
        for name, given in ("weight", self.weight), ("qid", self.qid):
            if given is not None and given.shape != self.y.shape:
                raise ValueError(f"{name} has shape {given.shape}, but y has {len(self.y)} rows")
        self._given_rows = len(self.y)
        self._kept: Array | slice = slice(None)
        self._remembered: dict[Hashable, Any] = {}
        if self.weight is not None:
            lightest = self.weight.min()
            if not (lightest >= 0 and 0 < self.weight.sum() < np.inf):
                raise ValueError("weight must be finite, not negative, and not all zero")
            if lightest == 0:
                self._kept = kept = np.flatnonzero(self.weight)
                self.y, self.weight = self.y[kept], self.weight[kept]
                self.qid = None if self.qid is None else self.qid[kept]
        self.total_weight = float(
            len(self.y) if self.weight is None else block_sums(self.weight).sum()
        )
        self.lowest, self.highest = float(self.y.min()), float(self.y.max())
        if not -np.inf < self.lowest <= self.highest < np.inf:
            raise ValueError("y holds a NaN or an infinite label")

    def read(self, prediction: ArrayLike) -> Array:
        """Predictions for the rows that count, as float64 shaped (row,) or (row, class).

        :meta private:
        """
        values = _numbers(prediction, "The prediction")
        if values.ndim > 2 or values.shape[:1] != (self._given_rows,) or not values.size:
            raise ValueError(
                f"The prediction has shape {values.shape}, but y has {self._given_rows} rows"
            )
        return values[self._kept]

    def remember(self, derive: Callable[..., Result], *settings: Hashable) -> Result:
        """`derive(self, *settings)`, computed on first use.

        :meta private:
        """
        key = derive, settings
        if key not in self._remembered:
            self._remembered[key] = derive(self, *settings)
        return cast(Result, self._remembered[key])

    def mean(self, loss: Callable[..., Array], *columns: Array) -> float:
        """The weighted mean of `loss(*columns)`, which is given a block of rows at a time.

        :meta private:
        """
        return sum(self.totals(loss, *columns), 0.0) / self.total_weight

    def totals(self, loss: Callable[..., Array], *columns: Array) -> Iterator[float]:
        """The weighted sum of the loss over each of those blocks.

        :meta private:
        """
        for start in range(0, len(self.y), MEAN_ROWS):
            block = slice(start, start + MEAN_ROWS)
            values = loss(*(column[block] for column in columns))
            if self.weight is not None:
                yield np.float64((values * self.weight[block]).sum())
            else:
                yield np.float64(np.count_nonzero(values) if values.dtype == bool else values.sum())

    @cached_property
    def is_whole(self) -> bool:
        return bool((self.y == np.rint(self.y)).all())

    def require(self, holds: bool, wanted: str) -> None:
        """:meta private:"""
        if not holds:
            raise ValueError(
                f"the labels must be {wanted}; these run from {self.lowest:g} to {self.highest:g}"
            )

    def require_within(self, domain: Domain) -> None:
        """:meta private:"""
        self.require(domain.holds(self.lowest) and domain.holds(self.highest), domain.wanted)

    def classes(self, count: int) -> Array:
        """The labels as indices, checked against the number of classes.

        :meta private:
        """
        in_range = self.lowest >= 0 and self.highest < count
        self.require(in_range and self.is_whole, f"whole numbers from 0 to {count - 1}")
        return self._indices

    @cached_property
    def _indices(self) -> Array:
        return self.y.astype(np.intp)


def _numbers(values: ArrayLike, name: str) -> Array:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers
