"""Metrics of the order within each query, as a share of what the ideal order would score."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.data.queries import (
    Queries,
    exponential_gains,
    group_rows,
    log_discounts,
    ranked_totals,
)
from boosting.metrics.truth import Truth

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
        truth.require(truth.lowest >= 0, "0 or more")
        gains, discounts = truth.y, log_discounts(ranks)
    if kind == EXPONENTIAL:
        truth.require(truth.highest <= _MOST_EXPONENT, f"{_MOST_EXPONENT} at most (or ndcg_linear)")
        gains = exponential_gains(gains)
    ideal = ranked_totals(queries, gains, gains, discounts, kind == PRECISION)
    return _Scale(gains, discounts, ideal)


def share_of_ideal(
    truth: Truth, prediction: Array, kind: str, depth: float, if_no_hit: float
) -> float:
    queries, _ = truth.remember(queries_of)
    gains, discounts, _ = truth.remember(scale_of, kind, depth)
    totals = ranked_totals(queries, prediction, gains, discounts, kind == PRECISION)
    return mean_share(truth, totals, kind, depth, if_no_hit)


def mean_share(truth: Truth, totals: Array, kind: str, depth: float, if_no_hit: float) -> float:
    weight, ideal = truth.remember(queries_of)[1], truth.remember(scale_of, kind, depth).ideal
    return float(np.average(np.where(ideal > 0, totals / ideal, if_no_hit), weights=weight))
