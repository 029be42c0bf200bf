"""The best split of a boosted tree's node on one column. Sums are in integer units."""

import numpy as np

from boosting.arrays import Record
from boosting.data.binned_rows import LANES
from boosting.growers.exact.running_sums import Tally, note_threshold
from boosting.growers.gain import NO_SPLIT, Penalty, split_score
from boosting.growers.splitting import GroupHistogram, improves, search_categorical
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, lowest_bit
from boosting.jit.vectors import (
    Vector,
    convert,
    lane,
    lane_numbers,
    load,
    splat,
    store,
    to_bits,
    where,
)


@inline
def search_thresholds(
    tally: Tally, feature: int, direction: float, penalty: Penalty, max_bin: int, best: Record
) -> None:
    """Offer `best` the best threshold. Ties fall as in `hist.splitting_numeric`."""
    g, h = tally.sums.g, tally.sums.h
    last = tally.places - 1
    has_missing = (g[0] | h[0]) != 0
    for missing_left in range(1 + has_missing):
        shift_g, shift_h = (0, 0) if missing_left else (g[0], h[0])
        stop = last + (has_missing and not missing_left)
        scores, places = splat(NO_SPLIT, LANES), splat(0, LANES)
        for first in range(1 - missing_left, stop, LANES):
            left_g, left_h = load(g, first, LANES) - shift_g, load(h, first, LANES) - shift_h
            score = split_score(
                convert(left_g, np.float64),
                convert(left_h, np.float64),
                convert(g[last] - left_g, np.float64),
                convert(h[last] - left_h, np.float64),
                penalty,
                direction,
            )
            own = lane_numbers(np.int64, LANES) + first
            better = (score >= scores if missing_left else score > scores) & (own < stop)
            if last > max_bin:
                better &= _is_percentile(h, first, last, max_bin) | (own == 0) | (own == last)
            scores, places = where(better, score, scores), where(better, own, places)
        top, place = NO_SPLIT, 0
        rivals = to_bits((scores >= best.score) & (scores > NO_SPLIT))
        while rivals:
            value, other = lane(scores, lowest_bit(rivals)), lane(places, lowest_bit(rivals))
            if value > top or (value == top and (other > place) == (missing_left == 1)):
                top, place = value, other
            rivals &= rivals - 1
        if top > NO_SPLIT and improves(best, top, feature):
            best.score, best.feature = top, feature
            note_threshold(best, tally, place, missing_left == 1)


@inline
def _is_percentile(h: Pointer, first: int, last: int, max_bin: int) -> Vector:
    """Whether each place from `first` ends a bin. A value's bin is where its middle falls."""
    previous = load(h, first - 1, LANES)  # For place 0 this is other scratch, and is ignored.
    upper = load(h, first, LANES) - 2 * h[0]
    width = 2.0 * max(1, h[last] - h[0]) / max_bin
    own = min(max(convert(previous + upper, np.float64) / width, 0.0), max_bin - 1)
    following = convert(upper + load(h, first + 1, LANES), np.float64) / width
    return convert(own, np.int64) != convert(min(max(following, 0.0), max_bin - 1), np.int64)


@helper
def search_levels(
    tally: Tally,
    feature: int,
    inner: tuple[int, int],
    one_against_rest: bool,
    most: int,
    penalty: Penalty,
    scratch: Pointer,
    best: Record,
    best_places: Pointer,
) -> None:
    """Turn the tally into a histogram of the levels that are present, and search that."""
    g, h = tally.sums.g, tally.sums.h
    total_g, total_h = g[tally.places - 1], h[tally.places - 1]
    for place in range(tally.places - 1, 0, -1):
        g[place] -= g[place - 1]
        h[place] -= h[place - 1]
    store(h, tally.places, splat(0, LANES))
    search = GroupHistogram(
        g, tally.sums.plane, -(-tally.places // LANES), total_g, total_h, penalty
    )
    search_categorical(search, feature, inner, one_against_rest, most, scratch, best, best_places)
