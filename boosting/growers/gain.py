"""Leaf values and split scores. Each function serves scalars and vectors alike."""

from typing import NamedTuple

from boosting.arrays import Record
from boosting.jit.compiler import inline
from boosting.jit.vectors import Vector, where

_ROUNDING = 2.0**-46  # The share of a score that may be no more than the error of its arithmetic.
NO_SPLIT = -1e300  # The score of a split that is not allowed.


class Penalty(NamedTuple):
    """What restrains the two children of one node."""

    l2: float
    l1: float
    min_hessian: float
    low: float  # Bounds on a leaf's value, from max_delta_step and monotone constraints.
    high: float
    bounded: bool  # False promises that neither applies, which saves two divisions.


@inline
def soft_threshold(gradient: Vector, penalty: Penalty) -> Vector:
    if penalty.l1 > 0:
        return gradient - max(min(gradient, penalty.l1), -penalty.l1)
    return gradient


@inline
def leaf_value(gradient: Vector, hessian: Vector, penalty: Penalty) -> Vector:
    value = -soft_threshold(gradient, penalty) / (hessian + penalty.l2)
    return max(min(value, penalty.high), penalty.low)


@inline
def leaf_score(gradient: Vector, hessian: Vector, penalty: Penalty) -> Vector:
    """Twice the fall in the objective that the best value for this leaf brings."""
    value = leaf_value(gradient, hessian, penalty)
    linear = gradient * value + penalty.l1 * abs(value)
    return -(2.0 * linear + (hessian + penalty.l2) * value * value)


@inline
def free_score(left_g: Vector, left_mass: Vector, right_g: Vector, right_mass: Vector) -> Vector:
    """Both children's scores if no bound applies. A mass is a hessian sum plus the L2 penalty."""
    return (left_g * left_g * right_mass + right_g * right_g * left_mass) / (left_mass * right_mass)


@inline
def split_score(
    left_g: Vector,
    left_h: Vector,
    right_g: Vector,
    right_h: Vector,
    penalty: Penalty,
    direction: Vector,
) -> Vector:
    """The sum of both children's scores. `direction` is 1 for a rising constraint, -1 or 0."""
    allowed = min(left_h, right_h) >= penalty.min_hessian
    if penalty.bounded:
        rise = leaf_value(right_g, right_h, penalty) - leaf_value(left_g, left_h, penalty)
        allowed = allowed & (rise * direction >= 0.0)
        score = leaf_score(left_g, left_h, penalty) + leaf_score(right_g, right_h, penalty)
    else:
        left, right = soft_threshold(left_g, penalty), soft_threshold(right_g, penalty)
        score = free_score(left, left_h + penalty.l2, right, right_h + penalty.l2)
    return where(allowed, score, NO_SPLIT)


@inline
def gain_of(score: float, unsplit: float, scale: Record) -> float:
    """A split's gain, from scores in integer units. No least gain in absolute terms would suit
    every unit of the target, so only what rounding could explain counts as none."""
    rise = score - unsplit
    if abs(rise) <= _ROUNDING * abs(unsplit):
        return 0.0
    return rise * scale.hessian / scale.gradient / scale.gradient  # type: ignore[no-any-return]


@inline
def child_bounds(
    left_value: float, right_value: float, direction: float, penalty: Penalty
) -> tuple[float, float, float, float]:
    """(low, high) of the left child, then of the right: a constraint parts them at their mean."""
    middle = (left_value + right_value) / 2
    if direction > 0:
        return penalty.low, middle, middle, penalty.high
    if direction < 0:
        return middle, penalty.high, penalty.low, middle
    return penalty.low, penalty.high, penalty.low, penalty.high


@inline
def smoothed(value: float, parents: float, rows: float, path_smooth: float) -> float:
    """The value of a node of so many rows, once it leans towards its parent's."""
    return value + (parents - value) * (1 / (1 + rows / path_smooth))
