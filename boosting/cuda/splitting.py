"""The best split of a node on numeric features, and on one categorical feature, by a whole block.

Of equal scores the lowest rank wins. Ranks follow the order in which the CPU tries its splits.
"""

from typing import NamedTuple

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.blocks import LARGEST, beats, best, bits_of, in_order, scan, sort
from boosting.cuda.formulas import improves, leaf_value, read_cells, split_score
from boosting.cuda.simt import SIMULATED, THREADS, device
from boosting.growers.gain import NO_SPLIT, Penalty
from boosting.jit.intrinsics import widen

LANES = 2 if SIMULATED else 16  # The threads that share a numeric feature.
_BIN = 0xFFFF
_MISSING_LEFT, _FROM_TOP, _FEATURE = 16, 17, 18  # Shifts of the parts of a rank.


class NodeHistogram(NamedTuple):
    """One node."""

    cells: Array
    plane: int  # The distance to the second plane, or 0.
    g: int
    h: int
    penalty: Penalty


class Choice(NamedTuple):
    score: float
    rank: int
    g: int  # The left sums.
    h: int


@device
def _better(
    search: NodeHistogram, choice: Choice, g: int, h: int, direction: float, rank: int
) -> Choice:
    if min(h, search.h - h) <= 0:
        return choice
    right_g, right_h = float(search.g - g), float(search.h - h)
    score = split_score(float(g), float(h), right_g, right_h, search.penalty, direction)
    if score > NO_SPLIT and beats(score, rank, choice.score, choice.rank):
        return Choice(score, rank, g, h)
    return choice


@device
def _scan_feature(
    search: NodeHistogram,
    shared: Array,
    choice: Choice,
    number: int,
    feature: Record,
    direction: float,
) -> Choice:
    """Each of `LANES` threads takes a run of bins. A `number` of -1 leaves them idle."""
    bins, lane = feature.bins if number >= 0 and feature.levels < 0 else 0, simt.thread() % LANES
    span = (bins + LANES - 1) // LANES
    start, stop = lane * span, min((lane + 1) * span, bins)
    g = h = 0
    for at in range(feature.cell + start, feature.cell + stop):
        cell_g, cell_h = read_cells(search.cells, at, search.plane)
        g, h = g + cell_g, h + cell_h
    shared[simt.thread()], shared[THREADS + simt.thread()] = g, h
    simt.barrier()
    g, h, common_g, common_h = 0, 0, search.g, search.h  # What the bins lack is the common one's.
    for other in range(LANES):
        at = simt.thread() & -LANES | other
        common_g, common_h = common_g - shared[at], common_h - shared[THREADS + at]
        if other < lane:
            g, h = g + shared[at], h + shared[THREADS + at]
    simt.barrier()
    if start >= stop:
        return choice
    if feature.common < start:
        g, h = g + common_g, h + common_h
    missing_g, missing_h = read_cells(search.cells, feature.cell, search.plane)
    if not feature.common:
        missing_g, missing_h = missing_g + common_g, missing_h + common_h
    for last in range(start, stop):
        cell_g, cell_h = read_cells(search.cells, feature.cell + last, search.plane)
        if last == feature.common:
            cell_g, cell_h = cell_g + common_g, cell_h + common_h
        g, h, rank = g + cell_g, h + cell_h, number << _FEATURE
        if cell_g | cell_h:
            choice = _better(search, choice, g - missing_g, h - missing_h, direction, rank | last)
        if missing_g | missing_h:  # Across empty bins, the threshold stays next to the right side.
            choice = _better(
                search, choice, g, h, direction, rank | 1 << _MISSING_LEFT | _BIN - last
            )
    return choice


@device
def search_numeric(
    search: NodeHistogram,
    shared: Array,
    numbers: Array,
    features: Array,
    directions: Array,
    offer: Record,
) -> None:
    """Fill in `offer` from the numeric ones of features `numbers`."""
    choice = Choice(NO_SPLIT, LARGEST, 0, 0)
    for first in range(0, len(numbers), THREADS // LANES):
        place = first + simt.thread() // LANES
        number = numbers[place] if place < len(numbers) else -1
        safe = max(number, 0)
        choice = _scan_feature(search, shared, choice, number, features[safe], directions[safe])
    rank = best(shared, choice.score, choice.rank)[1]
    if choice.rank == rank and (rank != LARGEST or simt.thread() == 0):
        missing_left = rank >> _MISSING_LEFT & 1
        _write(offer, choice, missing_left, 0)
        offer.last_bin = _BIN - (rank & _BIN) if missing_left else rank & _BIN


@device
def _write(offer: Record, choice: Choice, missing_left: int, level_count: int) -> None:
    offer.score, offer.feature = choice.score, choice.rank >> _FEATURE
    offer.g, offer.h = choice.g, choice.h
    offer.missing_left, offer.level_count = missing_left, level_count


@device
def _collect(
    search: NodeHistogram, shared: Array, feature: Record, most: int, keys: Array
) -> tuple[int, int]:
    """Write the levels' sort keys, in order of bins, by the rules of `splitting`.
    Returns their number and their hessian sum."""
    span, least = (feature.levels + THREADS - 1) // THREADS, search.penalty.min_hessian
    start, stop = 1 + simt.thread() * span, min(1 + (simt.thread() + 1) * span, feature.bins)
    count = total = ranked_h = 0
    for writes in range(2):
        for at in range(start, stop):
            g, h = read_cells(search.cells, feature.cell + at, search.plane)
            if h >= least or (h > 0 and (at <= most or at > feature.levels - most)):
                if writes:
                    value = leaf_value(float(g), float(h), search.penalty) if h >= least else 0.0
                    keys[count] = in_order(bits_of(value + 0.0)) & ~_BIN | at
                    ranked_h += h
                count += 1
        if not writes:
            count, total = scan(shared, count)
    return total, scan(shared, ranked_h)[1]


@device
def _try_prefixes(
    search: NodeHistogram,
    shared: Array,
    choice: Choice,
    cell: int,
    keys: Array,
    rank: int,
    taken: int,
) -> Choice:
    """The first 1 to `taken` keys, or the last if the rank says so, with missing either way."""
    base_g = base_h = 0
    for batch in range(0, taken, THREADS):
        place, g, h = batch + simt.thread(), 0, 0
        if place < taken:
            key = keys[len(keys) - 1 - place if rank >> _FROM_TOP & 1 else place]
            g, h = read_cells(search.cells, cell + (key & _BIN), search.plane)
        before, total = scan(shared, g)
        g, base_g = base_g + before + g, base_g + total
        before, total = scan(shared, h)
        h, base_h = base_h + before + h, base_h + total
        if place < taken:
            choice = _better(search, choice, g, h, 0.0, rank | place)
            missing_g, missing_h = read_cells(search.cells, cell, search.plane)
            if missing_g | missing_h:
                with_missing = rank | 1 << _MISSING_LEFT | place
                choice = _better(search, choice, g + missing_g, h + missing_h, 0.0, with_missing)
    return choice


@device
def _try_singles(
    search: NodeHistogram, choice: Choice, cell: int, keys: Array, rank: int
) -> Choice:
    missing_g, missing_h = read_cells(search.cells, cell, search.plane)
    for place in simt.thread_range(0, len(keys)):
        g, h = read_cells(search.cells, cell + (keys[place] & _BIN), search.plane)
        choice = _better(search, choice, g, h, 0.0, rank | 2 * place)
        if missing_g | missing_h:
            choice = _better(
                search, choice, g + missing_g, h + missing_h, 0.0, rank | 2 * place + 1
            )
    return choice


@device
def search_categorical(
    search: NodeHistogram,
    shared: Array,
    number: int,
    feature: Record,
    one_against_rest: bool,
    keys: Array,
    offer: Record,
    levels: Array,
) -> None:
    """Overwrite `offer` and its `levels` if this feature improves on it."""
    most, choice = len(levels), Choice(NO_SPLIT, LARGEST, 0, 0)
    count, ranked_h = _collect(search, shared, feature, most, keys)
    if not count or (count == 1 and ranked_h == search.h):
        return
    ranked, rank = keys[:count], number << _FEATURE
    if one_against_rest:
        choice = _try_singles(search, choice, feature.cell, ranked, rank)
    else:
        sort(ranked, count)
        missing_h = read_cells(search.cells, feature.cell, search.plane)[1]
        # With every level in the ranking, the splits from one end are those from the other.
        for end in range(1 if count <= most and ranked_h + missing_h == search.h else 2):
            own, taken = rank | end << _FROM_TOP, min(count, most)
            choice = _try_prefixes(search, shared, choice, feature.cell, ranked, own, taken)
    score, rank = best(shared, choice.score, choice.rank)
    wins = score > NO_SPLIT and improves(offer, score, number)
    simt.barrier()  # All have read the offer before one writes it.
    if not wins:
        return
    if one_against_rest:
        first, length, missing_left = rank >> 1 & _BIN, widen(1), rank & 1
    else:
        length, missing_left = (rank & _BIN) + 1, rank >> _MISSING_LEFT & 1
        first = count - length if rank >> _FROM_TOP & 1 else 0
    if choice.rank == rank:
        _write(offer, choice, missing_left, length)
    listed = ranked[first : first + length]
    for place in simt.thread_range(0, length):
        listed[place] &= _BIN
    sort(listed, length)
    for place in simt.thread_range(0, length):
        levels[place] = listed[place] - 1
    simt.barrier()
