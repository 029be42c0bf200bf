"""Scores after each round. A task leaves one sum, or its rows' margins, for the host to finish."""

import math
from typing import Any

from boosting.arrays import Array, Record
from boosting.cuda.blocks import bits_of, count_up_to, float_sum, in_order, scan, sort
from boosting.cuda.formulas import place_mask
from boosting.cuda.porting import SCALAR_NUMPY, is_elementwise, port
from boosting.cuda.ranking import rank_key
from boosting.cuda.records import ROUND_IN_TURN, Sizes, record
from boosting.cuda.simt import block_range, device, kernel, shared_int64, thread, thread_range
from boosting.jit.switch import switch
from boosting.metrics.metric import RowMean
from boosting.metrics.names import METRICS
from boosting.objectives.objective import Link

MEAN, MEAN_OF_DECISIONS, GAIN, PRECISION, MARGINS, SORT = range(6)
_IDENTITY, _LOGIT = Link.IDENTITY.value, Link.LOGIT.value
_MEANS = [metric.function for metric in METRICS if isinstance(metric.function, RowMean)]
FORMULAS = list(filter(is_elementwise, dict.fromkeys(f for mean in _MEANS for f in mean.formulas)))
_loss = port(switch(FORMULAS), SCALAR_NUMPY)

WATCHED = record("row", "y weight")
# Rows `start` to `stop` of `watched`. For the area under a curve, `first` to `last` are all the
# negative rows. `tree` has the fold's first margin, and `out` is the task's place in `scores`.
TASK = record("kind formula link tree start stop first last out", "setting")


@device
def _predict(task: Record, margins: Array, row: int) -> Any:
    """`Link.transform`, for a model of one output."""
    margin = margins[task.tree, row]
    if task.link == _IDENTITY:
        return margin
    if task.link == _LOGIT:
        return 1 / (1 + math.exp(min(-margin, 709.0)))
    return math.exp(margin) if margin < 709.78 else math.inf


@device
def _own_class(kind: int, margins: Array, label: int) -> float:
    """What a `ClassMean` gives its `class_loss`, from one row's margins."""
    likeliest, total = 0, 0.0
    for output in range(1, len(margins)):
        if margins[output] > margins[likeliest]:
            likeliest = output
    if kind == MEAN_OF_DECISIONS:
        return 1.0 if likeliest == label else 0.0
    for output in range(len(margins)):
        total += math.exp(margins[output] - margins[likeliest])
    return math.exp(margins[label] - margins[likeliest]) / total


@device
def _query_total(task: Record, own: Array, keys: Array, margins: Array) -> float:
    """This thread's part of `queries.ranked_totals`: the runs of ties that start at its ranks."""
    mask, total = place_mask(len(own)), 0.0
    for place in thread_range(0, len(own)):
        keys[place] = rank_key(_predict(task, margins, own[place].row), place, mask)
    sort(keys, len(own))
    depth = int(min(len(own), task.setting))
    counted, above = 0, 0.0
    for first in thread_range(0, depth):
        if first and keys[first - 1] | mask == keys[first] | mask:
            continue
        end, gain = first, 0.0
        while end < len(own) and keys[end] | mask == keys[first] | mask:
            end, gain = end + 1, gain + own[keys[end] & mask].y
        while task.kind == PRECISION and counted < first:
            counted, above = counted + 1, above + own[keys[counted] & mask].y
        for rank in range(first, min(end, depth)):
            if task.kind == PRECISION:
                hits = above + 1 + (rank - first) * (gain - 1) / max(end - first - 1, 1)
                total += gain / (end - first) * hits / (rank + 1)
            else:
                total += gain / (end - first) / math.log2(rank + 2.0)
    return total


@kernel()
def score_rows(
    sizes: Sizes,
    counters: Array,
    tasks: Array,
    watched: Array,
    margins: Array,
    score_keys: Array,
    scores: Array,
) -> None:
    shared, results = shared_int64(), scores[counters[ROUND_IN_TURN]]
    for number in block_range(len(tasks)):
        task, total = tasks[number], 0.0
        own, keys = watched[task.start : task.stop], score_keys[0, task.start : task.stop]
        if task.kind == MARGINS:
            for place in thread_range(0, len(own)):
                for output in range(sizes.outputs):
                    margin = margins[task.tree + output, own[place].row]
                    results[task.out + place * sizes.outputs + output] = margin
            continue
        if task.kind == SORT:
            for place in thread_range(0, len(own)):
                keys[place] = in_order(bits_of(_predict(task, margins, own[place].row) + 0.0))
            sort(keys, len(own))
            continue
        if task.kind == GAIN or task.kind == PRECISION:
            total = _query_total(task, own, keys, margins)
        else:
            for place in thread_range(0, len(own)):
                row, y = own[place].row, own[place].y
                if sizes.outputs > 1:
                    by_class = margins[task.tree : task.tree + sizes.outputs, row]
                    p = _own_class(task.kind, by_class, int(y))
                else:
                    p = _predict(task, margins, row)
                total += _loss(task.formula, y, p, task.setting) * own[place].weight
        total = float_sum(shared, total)
        if thread() == 0:
            results[task.out] = total


@kernel()
def merge_runs(run: int, source: int, tasks: Array, score_keys: Array) -> None:
    """Merge the sorted runs of negatives in pairs: a key finds its place by searching the other."""
    keys, merged = score_keys[source], score_keys[1 - source]
    for number in block_range(len(tasks)):
        task = tasks[number]
        if task.kind != SORT:
            continue
        low = task.first + (task.start - task.first) // (2 * run) * (2 * run)
        middle, high = min(low + run, task.last), min(low + 2 * run, task.last)
        for at in thread_range(task.start, task.stop):
            if at < middle:
                merged[at + count_up_to(keys, middle, high, keys[at] - 1)] = keys[at]
            else:
                merged[low + at - middle + count_up_to(keys, low, middle, keys[at])] = keys[at]


@kernel()
def count_beaten(
    source: int,
    counters: Array,
    positives: Array,
    watched: Array,
    margins: Array,
    score_keys: Array,
    scores: Array,
) -> None:
    """Twice the negatives that the positives beat, where a tie counts half."""
    shared, keys = shared_int64(), score_keys[source]
    for number in block_range(len(positives)):
        task, beaten = positives[number], 0
        for at in thread_range(task.start, task.stop):
            key = in_order(bits_of(_predict(task, margins, watched[at].row) + 0.0))
            beaten += count_up_to(keys, task.first, task.last, key - 1)
            beaten += count_up_to(keys, task.first, task.last, key)
        beaten = scan(shared, beaten)[1]
        if thread() == 0:
            scores[counters[ROUND_IN_TURN], task.out] = beaten
