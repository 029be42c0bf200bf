"""A round's gradients: for each output and row, float32 (gradient, hessian) in one int64.

Weights are multiplied in. A row that is held out or not sampled gets zeros.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.growers.sampling import is_sampled, tree_key
from boosting.jit.compiler import inline, kernel
from boosting.jit.intrinsics import pointer, pointer_as
from boosting.jit.team import Team, tasks
from boosting.jit.vectors import (
    Vector,
    convert,
    from_bits,
    from_halves,
    lane_numbers,
    load,
    reinterpret,
    store,
    where,
)
from boosting.objectives.derivatives import exp, softmax_derivatives
from boosting.objectives.registry import GIVEN, SOFTMAX, derivatives

NOT_FINITE = "Gradients overflowed: the labels or weights are too large, or training has diverged"

_LANES = 16  # Two or more registers, so that one is at work while the other waits for a result.
_TASK_ROWS = 4096


class Targets(NamedTuple):
    """Arrays are padded to whole words."""

    loss: int  # From `registry.code_of`.
    setting: float
    kink_width: float
    labels: Array
    weights: Array  # Empty if all are 1.
    training: Array  # uint8, a bit for each row.
    subsample: float
    seed: int


def as_floats(pairs: Array) -> Array:
    """A float32 view shaped (output, row, 2): gradient, then hessian."""
    return pairs.view(np.float32).reshape(*pairs.shape, 2)


@inline
def halves(words: Vector) -> tuple[Vector, Vector]:
    """The low and the high int32s of int64s."""
    return convert(words, np.int32), convert(words >> 32, np.int32)


@inline
def unpack(pairs: Vector) -> tuple[Vector, Vector]:
    gradient, hessian = halves(pairs)
    return (
        convert(reinterpret(gradient, np.float32), np.float64),
        convert(reinterpret(hessian, np.float32), np.float64),
    )


@inline
def _pack(targets: Targets, key: int, row: int, gradient: Vector, hessian: Vector) -> Vector:
    if len(targets.weights):
        weight = load(targets.weights, row, _LANES)
        gradient, hessian = gradient * weight, hessian * weight
    kept = from_bits(
        pointer_as(pointer(targets.training, 0), np.int64)[row >> 6] >> (row & 63), _LANES
    )
    if targets.subsample < 1:
        kept = kept & is_sampled(key, lane_numbers(np.int64, _LANES) + row, targets.subsample)
    low, high = convert(gradient, np.float32), convert(hessian, np.float32)
    return from_halves(where(kept, low, 0.0), where(kept, high, 0.0))


class TreeBatch(NamedTuple):
    """Which trees the gradients are for."""

    first_tree: int  # The round's first.
    first_output: int  # The output of the first row of `pairs`.
    normalisers: Array  # Softmax: (2, row), made for the batch at output 0 and reused by the rest.


@inline
def _softmax_block(
    targets: Targets, margins: Array, batch: TreeBatch, start: int, stop: int, pairs: Array
) -> None:
    outputs, size = margins.shape
    tops, shares = pointer(batch.normalisers, 0), pointer(batch.normalisers, size)
    for row in range(start, stop if batch.first_output == 0 else 0, _LANES):
        top = load(margins, row, _LANES)
        for output in range(1, outputs):
            top = max(top, load(margins, output * size + row, _LANES))
        total = top * 0.0
        for output in range(outputs):
            total += exp(load(margins, output * size + row, _LANES) - top)
        store(tops, row, top)
        store(shares, row, 1.0 / total)
    for place in range(min(len(pairs), outputs - batch.first_output)):
        output = batch.first_output + place
        key = tree_key(targets.seed, batch.first_tree + output)
        for row in range(start, stop, _LANES):
            margin = load(margins, output * size + row, _LANES)
            p = exp(margin - load(tops, row, _LANES)) * load(shares, row, _LANES)
            gradient, hessian = softmax_derivatives(p, load(targets.labels, row, _LANES) == output)
            store(pairs, place * size + row, _pack(targets, key, row, gradient, hessian))


@tasks
def _gradient_tasks(
    task: int,
    worker: int,
    targets: Targets,
    margins: Array,
    hessians: Array,
    batch: TreeBatch,
    pairs: Array,
) -> None:
    outputs, size = margins.shape
    start, stop = task * _TASK_ROWS, min(size, (task + 1) * _TASK_ROWS)
    if targets.loss == SOFTMAX:
        _softmax_block(targets, margins, batch, start, stop, pairs)
        return
    for output in range(outputs):
        key = tree_key(targets.seed, batch.first_tree + output)
        for row in range(start, stop, _LANES):
            at = output * size + row
            margin = load(margins, at, _LANES)
            if targets.loss == GIVEN:
                gradient, hessian = margin, load(hessians, at, _LANES)
            else:
                labels = load(targets.labels, row, _LANES)
                gradient, hessian = derivatives(
                    targets.loss, margin, labels, targets.setting, targets.kink_width
                )
            store(pairs, at, _pack(targets, key, row, gradient, hessian))


@inline
def fill_gradients(
    team: Team, targets: Targets, margins: Array, hessians: Array, batch: TreeBatch, pairs: Array
) -> None:
    """For the loss GIVEN, `margins` and `hessians` hold the derivatives themselves."""
    count = -(-margins.shape[1] // _TASK_ROWS)
    _gradient_tasks(team, count, (targets, margins, hessians, batch, pairs))


fill_gradients_kernel = kernel(fill_gradients)
