"""Metrics of the order within each query, as a share of what the ideal order would score."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from boosting.arrays import Array
from boosting.metrics.domain import NOT_NEGATIVE, Domain
from boosting.metrics.metric import BuiltIn
from boosting.metrics.truth import Truth
from boosting.table.queries import (
    Queries,
    exponential_gains,
    group_rows,
    log_discounts,
    ranked_totals,
)

EXPONENTIAL, LINEAR, PRECISION = "exponential", "linear", "precision"
_MOST_EXPONENT = 1000  # Sums of powers of two overflow soon after.


class _Scale(NamedTuple):
    """What each row and rank is worth, and the most that each query can score."""

    gains: Array
    discounts: Array
    ideal: Array


def queries_of(truth: Truth) -> tuple[Queries, Array | None]:
    queries = group_rows(np.zeros(len(truth.y), np.int8) if truth.qid is None else truth.qid)
    return queries, None if truth.weight is None else queries.means(truth.weight)


def scale_of(truth: Truth, kind: str, depth: float) -> _Scale:
    queries, _ = truth.remember(queries_of)
    ranks = int(min(depth, queries.sizes.max()))
    if kind == PRECISION:
        gains, discounts = (truth.y > 0).astype(np.float64), 1 / np.arange(1, ranks + 1)
    else:
        truth.require_within(NOT_NEGATIVE)
        gains, discounts = truth.y, log_discounts(ranks)
    if kind == EXPONENTIAL:
        truth.require(truth.highest <= _MOST_EXPONENT, f"{_MOST_EXPONENT} at most (or ndcg_linear)")
        gains = exponential_gains(gains)
    ideal = ranked_totals(queries, gains, gains, discounts, kind == PRECISION)
    return _Scale(gains, discounts, ideal)


@dataclass(frozen=True)
class ShareOfIdeal:
    """The mean over queries. One with no relevant row scores `if_no_hit`."""

    kind: str

    def __call__(self, truth: Truth, prediction: Array, depth: float, if_no_hit: float) -> float:
        queries, _ = truth.remember(queries_of)
        gains, discounts, _ = truth.remember(scale_of, self.kind, depth)
        totals = ranked_totals(queries, prediction, gains, discounts, self.kind == PRECISION)
        return self.result(totals, truth, depth, if_no_hit)

    def result(self, totals: Array, truth: Truth, depth: float, if_no_hit: float) -> float:
        _, weight = truth.remember(queries_of)
        ideal = truth.remember(scale_of, self.kind, depth).ideal
        return float(np.average(np.where(ideal > 0, totals / ideal, if_no_hit), weights=weight))


share_of_ideal = ShareOfIdeal  # Pickles of 0.2.0 may name it.


class _OfQueries(BuiltIn):
    def named(self, name: str) -> Self | None:
        """After a final minus, a query with no relevant row scores 0."""
        found = super().named(name.removesuffix("-"))
        if found and name.endswith("-"):
            return replace(found, name=name, settings=(found.settings[0], 0.0))
        return found


_metric = partial(
    _OfQueries,
    maximize=True,
    task="ranking",
    judges="order",
    argument=Domain("a whole number above 0", 1, is_whole=True),
    settings=(math.inf, 1.0),  # The depth, and the score of a query with no relevant row.
)
METRICS = (
    _metric("ndcg", ShareOfIdeal(EXPONENTIAL), with_linear_gain="ndcg_linear"),
    _metric("ndcg_linear", ShareOfIdeal(LINEAR), with_linear_gain="ndcg_linear"),
    _metric("map", ShareOfIdeal(PRECISION)),
)
