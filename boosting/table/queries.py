"""Rows grouped into queries, their order by score, and what that order is worth."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, aligned
from boosting.jit.compiler import helper, inline, kernel
from boosting.jit.intrinsics import Pointer, pointer
from boosting.jit.sorting import LARGEST_KEY, SORT_LANES, sort_keys
from boosting.jit.vectors import reinterpret


class Queries(NamedTuple):
    rows: Array  # Row numbers, query after query; within a query, in input order.
    starts: Array  # Where each query starts in `rows`, and where the last one ends.

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def means(self, values: Array) -> Array:
        """For each query, the mean of its rows' values."""
        return np.asarray(np.add.reduceat(values[self.rows], self.starts[:-1]) / self.sizes)


def group_rows(qid: Array) -> Queries:
    rows = np.argsort(qid, kind="stable").astype(np.int64, copy=False)
    ordered = qid[rows]
    changes = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    return Queries(rows, np.concatenate([[0], changes, [len(rows)]]).astype(np.int64))


def exponential_gains(relevance: Array) -> Array:
    return np.asarray(np.exp2(relevance) - 1)


def log_discounts(count: int) -> Array:
    """DCG's worth of the first `count` ranks."""
    return np.asarray(1 / np.log2(np.arange(count) + 2))


@inline
def place_mask(count: int) -> int:
    """The lowest bits of a key, which hold a row's place in a query of `count` rows."""
    mask = 1
    while mask < count - 1:
        mask = 2 * mask + 1
    return mask


@helper
def rank_rows(scores: Pointer, rows: Pointer, count: int, keys: Pointer) -> int:
    """Rank `rows` by falling score, ties in input order, and return a mask.

    Then `keys[rank] & mask` is a place in `rows`. The place displaces the score's last bits;
    the bits above the mask are equal for tied scores.
    """
    mask = place_mask(count)
    for place in range(count):
        bits = reinterpret(0.0 - scores[rows[place]], np.int64)  # Unlike -x, this has one zero.
        keys[place] = (bits ^ (bits >> 63 & LARGEST_KEY)) & ~mask | place
    sort_keys(keys, count)
    return mask


def ranked_totals(
    queries: Queries, scores: Array, gains: Array, discounts: Array, by_precision: bool = False
) -> Array:
    """For each query, the sum of gain x discount over as many ranks as there are discounts.

    With `by_precision`, gains are 0 or 1, and each is multiplied by the hits down to its rank.
    Tied rows count as the mean over all their orders.
    """
    totals = np.empty(len(queries.starts) - 1)
    keys = aligned(int(queries.sizes.max()) + SORT_LANES, np.int64)
    scores, gains = (np.require(each, np.float64, ["C", "A", "W"]) for each in (scores, gains))
    _fill_totals(queries, scores, gains, discounts, by_precision, keys, totals)
    return totals


@inline
def _total(
    keys: Pointer,
    mask: int,
    rows: Pointer,
    count: int,
    gains: Pointer,
    discounts: Array,
    by_precision: bool,
) -> float:
    depth = min(count, len(discounts))
    total, above, first = 0.0, 0.0, 0
    while first < depth:
        end, gain = first + 1, gains[rows[keys[first] & mask]]
        while end < count and keys[end] | mask == keys[first] | mask:
            gain += gains[rows[keys[end] & mask]]
            end += 1
        tied = end - first
        for rank in range(first, min(end, depth)):
            worth = pointer(discounts, 0)[rank] * gain / tied
            if by_precision:  # Given a hit here, each other tied rank holds an equal share of one.
                worth *= above + 1 + (rank - first) * (gain - 1) / max(tied - 1, 1)
            total += worth
        above, first = above + gain, end
    return total


@kernel
def _fill_totals(
    queries: Queries,
    scores: Array,
    gains: Array,
    discounts: Array,
    by_precision: bool,
    scratch: Array,
    totals: Array,
) -> None:
    keys, starts = pointer(scratch, 0), queries.starts
    for query in range(len(totals)):
        rows, count = pointer(queries.rows, starts[query]), starts[query + 1] - starts[query]
        mask = rank_rows(pointer(scores, 0), rows, count, keys)
        totals[query] = _total(keys, mask, rows, count, pointer(gains, 0), discounts, by_precision)
