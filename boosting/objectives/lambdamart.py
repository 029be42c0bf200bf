"""LambdaMART's derivatives, for rank:pairwise and rank:ndcg, with XGBoost's default options.

Each of a query's top rows is paired with every row ranked below it. A pair's logistic loss is
weighted by what a swap would change, over the gap between its scores; a query's derivatives are
then scaled by log2(1 + S) / S, where S is the sum of the pulls on its rows.
"""

import math
from typing import NamedTuple

import numpy as np

from boosting.arrays import WORD, Array, aligned, offsets, word_count
from boosting.jit.compiler import inline, kernel
from boosting.jit.intrinsics import Pointer, pointer
from boosting.jit.team import Team, is_dismissed, tasks
from boosting.jit.vectors import (
    Vector,
    convert,
    lane,
    lane_numbers,
    load,
    splat,
    store,
    swap_lanes,
    where,
)
from boosting.objectives.derivatives import exp
from boosting.objectives.objective import Objective
from boosting.objectives.ranking import Pairwise
from boosting.table.labels import Labels
from boosting.table.queries import (
    Queries,
    exponential_gains,
    group_rows,
    log_discounts,
    rank_rows,
    ranked_totals,
)

LANES = 16
_TASK_ROWS = 512
GAP_FLOOR = 0.01
_MIN_CURVATURE = 1e-16
# Powers are float32, so they are taken from a nearby score and kept clear of underflow.
REBASE_BELOW, LOWEST_EXPONENT = -16.0, -56.0


class _Pairing(NamedTuple):
    queries: Queries  # The training rows of the queries that have two different labels.
    batches: Array  # The first query of each task, and the end of the last.
    gains: Array  # float32, beside `queries.rows`: the share of the ideal DCG, or the label's rank.
    discounts: Array  # float32, by rank, padded. Empty for rank:pairwise.
    top: int
    scale: float


class _Ranked(NamedTuple):
    """One query by rank, padded to whole vectors. All but `scores` are float32."""

    scores: Pointer
    gains: Pointer
    exponents: Pointer  # The score less that of a row near the upper one of the current pairs.
    powers: Pointer
    lower_gradients: Pointer  # From the pairs in which the row is ranked lower.
    lower_hessians: Pointer
    upper_gradients: Pointer
    upper_hessians: Pointer


class _Scratch(NamedTuple):
    keys: Array  # (worker, rank)
    scores: Array  # (worker, rank)
    floats: Array  # (worker, float32 field of _Ranked, rank)
    derivatives: Array  # (gradient or hessian, 1, padded row). Rows without pairs keep their zeros.


class PairwiseDerivatives:
    """Call with (team, margins) for (gradient, hessian). The next call overwrites both."""

    def __init__(self, loss: Objective, labels: Labels, training: Array) -> None:
        self._pairing = plan_pairs(loss, labels, training)
        self._padded_rows = word_count(len(training)) * WORD
        self._scratch = self._allocate(1)

    def __call__(self, team: Team, margins: Array) -> tuple[Array, Array]:
        if len(self._scratch.keys) < team.size:
            self._scratch = self._allocate(team.size)
        _derive(team, self._pairing, self._scratch, margins)
        return self._scratch.derivatives[0], self._scratch.derivatives[1]

    def _allocate(self, workers: int) -> _Scratch:
        ranks = _padded_ranks(self._pairing.queries)
        return _Scratch(
            aligned((workers, ranks), np.int64, zeroed=True),
            aligned((workers, ranks), np.float64, zeroed=True),
            aligned((workers, len(_Ranked._fields) - 1, ranks), np.float32, zeroed=True),
            aligned((2, 1, self._padded_rows), np.float64, zeroed=True),
        )


def _padded_ranks(queries: Queries) -> int:
    return (int(queries.sizes.max(initial=0)) // LANES + 1) * LANES


def plan_pairs(loss: Objective, labels: Labels, training: Array) -> _Pairing:
    known = labels.take(training)
    assert isinstance(loss, Pairwise) and known.qid is not None
    top, is_ndcg = loss.lambdarank_num_pair_per_sample, loss.weighs_by_ndcg
    queries = group_rows(known.qid)
    sizes, starts = queries.sizes, queries.starts[:-1]
    discounts = log_discounts(_padded_ranks(queries) if is_ndcg else 0)
    if is_ndcg:
        gains = exponential_gains(known.y) if loss.ndcg_exp_gain else known.y
        ideal = ranked_totals(queries, gains, gains, discounts[:top])
        gains = gains[queries.rows] / np.repeat(np.where(ideal > 0, ideal, 1), sizes)
    else:
        gains = np.searchsorted(np.unique(known.y), known.y[queries.rows])
    has_pairs = np.minimum.reduceat(gains, starts) < np.maximum.reduceat(gains, starts)
    kept, starts = np.repeat(has_pairs, sizes), offsets(sizes[has_pairs])
    firsts = np.unique(starts[:-1] // _TASK_ROWS, return_index=True)[1]
    return _Pairing(
        Queries(np.flatnonzero(training)[queries.rows[kept]], starts),
        np.append(firsts, len(starts) - 1),
        gains[kept].astype(np.float32),
        discounts.astype(np.float32),
        top,
        # The caller multiplies by the weights, which XGBoost scales to a mean of 1 over queries.
        1.0 if known.weight is None else float(1 / queries.means(known.weight).mean()),
    )


@inline
def _sum_lanes(values: Vector) -> float:
    values += swap_lanes(values, 8)
    values += swap_lanes(values, 4)
    values += swap_lanes(values, 2)
    return lane(values + swap_lanes(values, 1), 0)  # type: ignore[no-any-return]


@inline
def _rebase(ranked: _Ranked, upper: int, count: int) -> None:
    """One exponential a row serves all pairs, as sigmoid(a - b) = e^a / (e^a + e^b)."""
    base = ranked.scores[upper]
    for at in range(upper & -LANES, count, LANES):
        exponents = min(load(ranked.scores, at, LANES) - base, 0.0)
        store(ranked.exponents, at, convert(exponents, np.float32))
        store(ranked.powers, at, convert(exp(max(exponents, LOWEST_EXPONENT)), np.float32))


@inline
def pair_derivatives(
    advantage: Vector, weight: Vector, upper: Vector, lower: Vector
) -> tuple[Vector, Vector]:
    """The upper row's (gradient, hessian), from both rows' powers. All in float32."""
    share = np.float32(1) / (lower + upper)
    stays, swaps = upper * share, lower * share
    pull = where(advantage > 0.0, -swaps, stays) * weight
    return pull, max(stays * swaps, np.float32(_MIN_CURVATURE)) * weight


@inline
def query_factor(pulls: float) -> float:
    total = 2.0 * pulls
    return math.log1p(total) / (total * math.log(2.0)) if total > 0 else 1.0


@inline
def _pair_with_lower(
    ranked: _Ranked, discounts: Array, upper: int, count: int, gap_floor: float
) -> Vector:
    """Add the derivatives of one row's pairs with all below it. Returns their pulls, by lane."""
    gain, exponent, power = ranked.gains[upper], ranked.exponents[upper], ranked.powers[upper]
    gradient = hessian = pulls = splat(np.float32(0), LANES)
    for at in range((upper + 1) & -LANES, count, LANES):
        advantage = gain - load(ranked.gains, at, LANES)
        if len(discounts):
            change = abs(advantage) * (pointer(discounts, 0)[upper] - load(discounts, at, LANES))
        else:
            change = min(abs(advantage), 1.0)
        ranks = lane_numbers(np.int32, LANES) + at
        gap = exponent - load(ranked.exponents, at, LANES)
        weight = where((ranks > upper) & (ranks < count), change / (gap + gap_floor), 0.0)
        pull, curvature = pair_derivatives(advantage, weight, power, load(ranked.powers, at, LANES))
        store(ranked.lower_gradients, at, load(ranked.lower_gradients, at, LANES) - pull)
        store(ranked.lower_hessians, at, load(ranked.lower_hessians, at, LANES) + curvature)
        gradient, hessian, pulls = gradient + pull, hessian + curvature, pulls + abs(pull)
    ranked.upper_gradients[upper] = _sum_lanes(gradient)
    ranked.upper_hessians[upper] = _sum_lanes(hessian)
    return pulls


@inline
def _pair_all(team: Team, pairing: _Pairing, ranked: _Ranked, count: int) -> float:
    """Fill in a query's derivatives, and return the factor that normalises them."""
    pulls = zeros = splat(np.float32(0), LANES)
    for at in range(0, count, LANES):
        store(ranked.lower_gradients, at, zeros)
        store(ranked.lower_hessians, at, zeros)
        store(ranked.upper_gradients, at, zeros)
        store(ranked.upper_hessians, at, zeros)
    # While all scores are equal, pairs are not divided by their gap.
    gap_floor = 1.0 if ranked.scores[0] == ranked.scores[count - 1] else GAP_FLOOR
    for upper in range(min(pairing.top, count - 1)):
        if is_dismissed(team):
            break
        if upper == 0 or ranked.exponents[upper] < REBASE_BELOW:
            _rebase(ranked, upper, count)
        pulls += _pair_with_lower(ranked, pairing.discounts, upper, count, gap_floor)
    return query_factor(_sum_lanes(pulls))


@inline
def _ranked_of(scratch: _Scratch, worker: int) -> _Ranked:
    _, fields, ranks = scratch.floats.shape
    floats = pointer(scratch.floats, worker * fields * ranks)
    return _Ranked(
        pointer(scratch.scores, worker * ranks),
        floats,
        pointer(floats, ranks),
        pointer(floats, 2 * ranks),
        pointer(floats, 3 * ranks),
        pointer(floats, 4 * ranks),
        pointer(floats, 5 * ranks),
        pointer(floats, 6 * ranks),
    )


@tasks
def _query_tasks(
    task: int, worker: int, team: Team, pairing: _Pairing, scratch: _Scratch, margins: Pointer
) -> None:
    gradient, hessian = pointer(scratch.derivatives[0], 0), pointer(scratch.derivatives[1], 0)
    ranked = _ranked_of(scratch, worker)
    keys = pointer(scratch.keys, worker * scratch.keys.shape[1])
    for query in range(pairing.batches[task], pairing.batches[task + 1]):
        start = pairing.queries.starts[query]
        count = pairing.queries.starts[query + 1] - start
        rows, gains = pointer(pairing.queries.rows, start), pointer(pairing.gains, start)
        mask = rank_rows(margins, rows, count, keys)
        for rank in range(count):
            place = keys[rank] & mask
            keys[rank] = rows[place]
            ranked.scores[rank], ranked.gains[rank] = margins[rows[place]], gains[place]
        scale = pairing.scale * _pair_all(team, pairing, ranked, count)
        for rank in range(count):
            row = keys[rank]
            gradient[row] = scale * (ranked.lower_gradients[rank] + ranked.upper_gradients[rank])
            hessian[row] = 2 * scale * (ranked.lower_hessians[rank] + ranked.upper_hessians[rank])


@kernel
def _derive(team: Team, pairing: _Pairing, scratch: _Scratch, margins: Array) -> None:
    _query_tasks(team, len(pairing.batches) - 1, (team, pairing, scratch, pointer(margins, 0)))
