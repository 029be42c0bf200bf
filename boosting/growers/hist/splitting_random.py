"""Random thresholds: each numeric feature offers one that is drawn, and the best of those wins."""

import numpy as np

from boosting.arrays import Record
from boosting.data.binned_rows import LANES
from boosting.growers.gain import NO_SPLIT
from boosting.growers.hist.splitting_numeric import (
    add_line,
    better,
    has_missing,
    offer_lanes,
    score_sums,
    start_sums,
)
from boosting.growers.params import Variation
from boosting.growers.sampling import threshold_key
from boosting.growers.splitting import GroupHistogram
from boosting.jit.compiler import optional
from boosting.jit.hashing import derive
from boosting.jit.intrinsics import Pointer
from boosting.jit.vectors import convert, load, splat, where


@optional
def draws_thresholds(variation: Variation) -> bool:
    return variation.random_thresholds


@optional
def draw_numeric(
    variation: Variation,
    search: GroupHistogram,
    place: tuple[int, int],
    features: Pointer,
    directions: Pointer,
    allowed: int,
    best: Record,
) -> int:
    """As `search_numeric`. Each feature draws a share of the node's hessians, and offers the
    threshold that comes nearest to sending so much left. `place` is (tree's key, path)."""
    draws = derive(threshold_key(place[0], place[1]), load(features, 0, LANES)) & (2**32 - 1)
    wanted, winner = convert(draws, np.float64) * (search.h / 2.0**32), -1
    least = search.penalty.min_hessian
    for missing_left in range(2):
        allowed &= has_missing(search) if missing_left else -1
        if not allowed:
            break
        sums = chosen = start_sums(search, missing_left)
        nearest = splat(NO_SPLIT, LANES), splat(0, LANES)
        for line in range(search.lines):
            sums = add_line(search, sums, line)
            h = convert(sums[1] if search.plane else sums[0] & 0xFFFFFFFF, np.float64)
            nearness = where(min(h, search.h - h) >= least, -abs(h - wanted), NO_SPLIT)
            nearest = better(nearest, nearness, line, missing_left)
            wins = nearest[1] == line
            chosen = where(wins, sums[0], chosen[0]), where(wins, sums[1], chosen[1])
        scores = score_sums(search, chosen, load(directions, 0, LANES))
        winner = offer_lanes(best, features, allowed, (scores, nearest[1]), missing_left, winner)
    return winner
