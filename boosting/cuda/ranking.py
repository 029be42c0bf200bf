"""LambdaMART's derivatives: a block for each query, which adds in the order of the CPU's lanes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boosting.arrays import Array, Record, offsets
from boosting.cuda import simt
from boosting.cuda.blocks import bits_of, in_order, sort
from boosting.cuda.formulas import exp, pair_derivatives, place_mask, query_factor
from boosting.cuda.memory import Arrays, Blank
from boosting.cuda.records import record
from boosting.cuda.simt import THREADS, barrier, device, kernel, thread, threads
from boosting.objectives.lambdamart import (
    GAP_FLOOR,
    LANES,
    LOWEST_EXPONENT,
    REBASE_BELOW,
    plan_pairs,
)
from boosting.problem import Problem

_QUERY = record("fold start stop top", "scale")
_MEMBER = record("row", "gain")
_RANKED = np.dtype(
    [("score", np.float64)]
    + [(name, np.float32) for name in ("gain", "exponent", "power")]
    + [(name, np.float32) for name in ("lower_g", "lower_h", "upper_g", "upper_h")],
    align=True,
)
_GRADIENTS, _HESSIANS, _PULLS = range(0, 3 * LANES, LANES)  # Sums by lane, in shared memory.


def ranking_arrays(problems: Sequence[Problem]) -> Arrays:
    plans = [plan_pairs(each.loss, each.labels, each.training) for each in problems]
    counts = [len(plan.queries.sizes) for plan in plans]
    starts = offsets(np.concatenate([plan.queries.sizes for plan in plans]))
    queries, members = np.empty(sum(counts), _QUERY), np.empty(starts[-1], _MEMBER)
    queries["fold"], queries["top"] = np.repeat(np.arange(len(plans)), counts), plans[0].top
    queries["start"], queries["stop"] = starts[:-1], starts[1:]
    queries["scale"] = np.repeat([plan.scale for plan in plans], counts)
    members["row"] = np.concatenate([plan.queries.rows for plan in plans])
    members["gain"] = np.concatenate([plan.gains for plan in plans])
    return {
        "queries": queries,
        "members": members,
        "discounts": max((plan.discounts for plan in plans), key=len),
        "rank_keys": Blank(members.shape),
        "by_rank": Blank(members.shape, _RANKED),
    }


@device
def rank_key(score: float, place: int, mask: int) -> int:
    return in_order(bits_of(0.0 - score)) & ~mask | place


@device
def _quarter(sums: Array, at: int) -> Any:
    return (sums[at] + sums[at + 8]) + (sums[at + 4] + sums[at + 12])


@device
def _sum_lanes(sums: Array, at: int) -> Any:
    even = _quarter(sums, at) + _quarter(sums, at + 2)
    return even + (_quarter(sums, at + 1) + _quarter(sums, at + 3))


@device
def _rebase(ranked: Array, upper: int) -> None:
    base = ranked[upper].score
    for rank in range(upper + thread(), len(ranked), threads()):
        exponent = min(ranked[rank].score - base, 0.0)
        ranked[rank].exponent, ranked[rank].power = exponent, exp(max(exponent, LOWEST_EXPONENT))


@device
def _pair_with_lower(
    ranked: Array, discounts: Array, upper: int, gap_floor: Any, sums: Array
) -> None:
    above = ranked[upper]
    for lane in range(thread(), LANES, threads()):
        gradient = hessian = pulls = np.float32(0)
        for rank in range(upper + 1 + ((lane - upper - 1) & (LANES - 1)), len(ranked), LANES):
            below = ranked[rank]
            advantage = above.gain - below.gain
            if len(discounts) > 1:  # rank:ndcg
                change = abs(advantage) * (discounts[upper] - discounts[rank])
            else:
                change = min(abs(advantage), np.float32(1))
            weight = change / (above.exponent - below.exponent + gap_floor)
            pull, curvature = pair_derivatives(advantage, weight, above.power, below.power)
            below.lower_g, below.lower_h = below.lower_g - pull, below.lower_h + curvature
            gradient, hessian, pulls = gradient + pull, hessian + curvature, pulls + abs(pull)
        sums[_GRADIENTS + lane], sums[_HESSIANS + lane] = gradient, hessian
        sums[_PULLS + lane] += pulls


@device
def _pair_all(query: Record, ranked: Array, discounts: Array, sums: Array) -> Any:
    """Fill in a query's derivatives, and return the factor that normalises them."""
    for lane in range(thread(), LANES, threads()):
        sums[_PULLS + lane] = 0
    barrier()
    gap_floor = np.float32(1.0 if ranked[0].score == ranked[len(ranked) - 1].score else GAP_FLOOR)
    for upper in range(min(query.top, len(ranked) - 1)):
        is_far = upper == 0 or ranked[upper].exponent < REBASE_BELOW
        barrier()
        if is_far:
            _rebase(ranked, upper)
        barrier()
        _pair_with_lower(ranked, discounts, upper, gap_floor, sums)
        barrier()
        if thread() == 0:
            ranked[upper].upper_g = _sum_lanes(sums, _GRADIENTS)
            ranked[upper].upper_h = _sum_lanes(sums, _HESSIANS)
    factor = query_factor(np.float64(_sum_lanes(sums, _PULLS)))
    barrier()
    return factor


@kernel(min(THREADS, 32), 3 * LANES * 4)
def pair_rows(
    queries: Array,
    members: Array,
    discounts: Array,
    trial: Array,
    rank_keys: Array,
    by_rank: Array,
    prepared: Array,
) -> None:
    sums = simt.shared_float32()
    for number in simt.block_range(len(queries)):
        query = queries[number]
        fold, start, stop = query.fold, query.start, query.stop
        own, keys, ranked = members[start:stop], rank_keys[start:stop], by_rank[start:stop]
        mask = place_mask(len(own))
        for place in range(thread(), len(own), threads()):
            keys[place] = rank_key(trial[fold, own[place].row], place, mask)
        sort(keys, len(own))
        for rank in range(thread(), len(own), threads()):
            member, entry = own[keys[rank] & mask], ranked[rank]
            entry.score, entry.gain = trial[fold, member.row], member.gain
            entry.lower_g = entry.lower_h = entry.upper_g = entry.upper_h = 0.0
        scale = query.scale * _pair_all(query, ranked, discounts, sums)
        for rank in range(thread(), len(own), threads()):
            row, entry = own[keys[rank] & mask].row, ranked[rank]
            prepared[fold, 0, row] = scale * np.float64(entry.lower_g + entry.upper_g)
            prepared[fold, 1, row] = 2 * scale * np.float64(entry.lower_h + entry.upper_h)
