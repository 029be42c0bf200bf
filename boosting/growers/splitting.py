"""What the searches for a split share. Each worker keeps an offer: the best that it saw."""

from typing import NamedTuple

from boosting.arrays import Array, Record
from boosting.growers.gain import Penalty
from boosting.jit.compiler import inline
from boosting.jit.intrinsics import Pointer, pointer


class GroupHistogram(NamedTuple):
    """One group of one node's histogram."""

    cells: Pointer
    plane: int  # The distance to the second plane, or 0.
    lines: int
    g: int  # The node's sums.
    h: int
    penalty: Penalty


@inline
def improves(best: Record, score: float, feature: int) -> bool:
    """Of equal scores the lowest feature wins, so the order of searching does not matter."""
    return score > best.score or (score == best.score and feature < best.feature)


@inline
def best_offer(offers: Array, first: int, count: int) -> int:
    """The place of the best among `count` offers from `first`."""
    winner = first
    for place in range(first + 1, first + count):
        if improves(offers[winner], offers[place].score, offers[place].feature):
            winner = place
    return winner


@inline
def offered_levels(levels: Array, worker: int, child: int) -> Pointer:
    """An offer's left categories, in an array shaped (worker, child, level)."""
    return pointer(levels, (2 * worker + child) * levels.shape[2])
