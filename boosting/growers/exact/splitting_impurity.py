"""The best split of a decision tree's node on one column.

A row adds its weight to `h`, and its `g` to one channel. In classification `g` is the weight again
and each class has a channel. In regression `g` is weight x target, and there is one channel.
A node's score is minus its weight x impurity, up to terms that no split can change.
"""

import math
from typing import NamedTuple

import numpy as np

from boosting.arrays import Record
from boosting.growers.exact.heap import Heap, pop, push
from boosting.growers.exact.running_sums import Tally, note_threshold, rows_up_to
from boosting.growers.exact.sorted_columns import ROW
from boosting.growers.exact.workspace import ENTROPY, ERRORS, SplitRules
from boosting.growers.gain import NO_SPLIT
from boosting.growers.splitting import improves
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, pointer, pointer_as

# Most splits leave the count of errors as it is. Gini decides among them, or the tree would
# peel off one value at a time.
_TIE_BREAK = 2.0**-36


class Impurity(NamedTuple):
    """One node, and scratch for searching it."""

    rules: SplitRules
    statistics: Pointer
    channels: Pointer  # By row.
    width: int  # How many channels there are.
    totals: Pointer  # By channel, like the next three.
    left: Pointer
    right: Pointer
    unlisted: Pointer
    scratch: Pointer


@inline
def node_score(criterion: int, sums: Pointer, count: int, weight: float) -> float:
    total = largest = 0.0
    for channel in range(count):
        amount = float(sums[channel])
        if criterion != ENTROPY:
            total, largest = total + amount * amount, max(largest, amount)
        elif 0 < amount < weight:
            total += amount * math.log2(amount / weight)
    if criterion == ENTROPY:
        return total
    return largest + _TIE_BREAK * total / weight if criterion == ERRORS else total / weight


@helper
def search_impurity(
    node: Impurity, tally: Tally, feature: int, most: int, best: Record, best_places: Pointer
) -> None:
    """Offer `best` a threshold or, if `most` is not 0, up to that many levels."""
    present, order = tally.places - 1, node.scratch
    if tally.common < tally.places:
        for channel in range(node.width):
            node.unlisted[channel] = node.totals[channel]
        _add_entries(node, tally.entries, 0, tally.listed, -1, node.unlisted)
    if not most:
        for place in range(present):
            order[place] = place + 1
        _offer_prefixes(node, tally, feature, order, 0, present, best, best_places)
        return
    # With one or two channels the best set is an end of this order. With more it is a good guess.
    taken, end = min(most, present), pointer(order, present - 1)
    for channel in range(node.width if node.width > 2 else 1):
        _order_levels(node, tally, channel, order)
        _offer_prefixes(node, tally, feature, order, 1, taken, best, best_places)
        _offer_prefixes(node, tally, feature, end, -1, taken, best, best_places)


@inline
def _order_levels(node: Impurity, tally: Tally, channel: int, order: Pointer) -> None:
    """The places of the levels, by their mean in one channel."""
    keys = pointer_as(pointer(order, tally.places), np.float64)
    heap, h = Heap(keys, pointer(order, 2 * tally.places)), tally.sums.h
    for place in range(1, tally.places):
        node.left[channel] = 0
        _move_left(node, tally, place)
        push(heap, place - 1, node.left[channel] / max(1, h[place] - h[place - 1]), place)
    for done in range(tally.places - 1):
        order[done] = pop(heap, tally.places - 1 - done)


@helper
def _offer_prefixes(
    node: Impurity,
    tally: Tally,
    feature: int,
    order: Pointer,
    step: int,
    count: int,
    best: Record,
    best_places: Pointer,
) -> None:
    """Try each prefix of `count` places on the left. A `step` of 0 is 1, for a numeric column."""
    h, criterion, least = tally.sums.h, node.rules.criterion, node.rules.min_leaf_rows
    all_h, all_rows = h[tally.places - 1], rows_up_to(tally, tally.places - 1)
    missing_rows = rows_up_to(tally, 0)
    for missing_left in range(2 if missing_rows else 1):
        for channel in range(node.width):
            node.left[channel] = 0
        if missing_left:
            _move_left(node, tally, 0)
        left_h, rows = h[0] * missing_left, missing_rows * missing_left
        top, length, top_rows = NO_SPLIT, 0, 0
        for done in range(count):
            place = order[done * step if step else done]
            _move_left(node, tally, place)
            left_h += h[place] - h[place - 1]
            rows += rows_up_to(tally, place) - rows_up_to(tally, place - 1)
            if least <= rows <= all_rows - least and 0 < left_h < all_h:
                for channel in range(node.width):
                    node.right[channel] = node.totals[channel] - node.left[channel]
                score = node_score(criterion, node.left, node.width, float(left_h))
                score += node_score(criterion, node.right, node.width, float(all_h - left_h))
                if score > top:
                    top, length, top_rows = score, done + 1, rows
        if length and improves(best, top, feature):
            best.score, best.feature, best.level_count = top, feature, length
            # If no missing value is seen here, a later one follows the majority.
            best.missing_left = missing_left == 1 if missing_rows else 2 * top_rows > all_rows
            if not step:
                note_threshold(best, tally, length, best.missing_left)
            for done in range(best.level_count):
                best_places[done] = order[done * step] - 1


@inline
def _move_left(node: Impurity, tally: Tally, place: int) -> None:
    if place == tally.common:
        for channel in range(node.width):
            node.left[channel] += node.unlisted[channel]
        return
    skipped = rows_up_to(tally, tally.places - 1) - tally.listed if place > tally.common else 0
    start, stop = rows_up_to(tally, place - 1) - skipped, rows_up_to(tally, place) - skipped
    _add_entries(node, tally.entries, start, stop, 1, node.left)


@inline
def _add_entries(
    node: Impurity, entries: Pointer, start: int, stop: int, sign: int, sums: Pointer
) -> None:
    for at in range(start, stop):
        row = entries[at] & ROW
        sums[node.channels[row]] += sign * node.statistics[2 * row]
