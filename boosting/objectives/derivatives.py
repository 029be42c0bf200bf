"""First and second derivatives of each loss by the margin, for scalars and vectors alike."""

import math

import numpy as np

from boosting.jit.compiler import inline
from boosting.jit.vectors import Vector, reinterpret, square_root, where

SQUARED, ABSOLUTE, QUANTILE, HUBER, POISSON, TWEEDIE, LOGISTIC, SOFTMAX, GIVEN = range(9)

Pair = tuple[Vector, Vector]  # A gradient and a hessian.

MIN_HESSIAN = 1e-16
_LOG_2 = math.log(2)
_ROUNDER = 1.5 * 2**52  # Adding this leaves a number's nearest integer in its low bits.
_SERIES = tuple(1 / math.factorial(power) for power in range(9))


@inline
def exp(x: Vector) -> Vector:
    """Within 3e-10 of e^x. Unlike the C library's, it vectorises and is the same everywhere."""
    x = max(min(x, 700.0), -700.0)
    shifted = x * (1 / _LOG_2) + _ROUNDER
    r = x - (shifted - _ROUNDER) * _LOG_2
    c, square = _SERIES, r * r
    low = (r * c[1] + c[0]) + (r * c[3] + c[2]) * square
    high = (r * c[5] + c[4]) + (r * c[7] + c[6] + square * c[8]) * square
    power_of_two = reinterpret((reinterpret(shifted, np.int64) + 1023) << 52, np.float64)
    return (low + high * (square * square)) * power_of_two


@inline
def on_grid(share: Vector) -> Vector:
    """To the nearest 2^-22, so that a small whole weight multiplies it exactly, as repeating the
    row would. A small share is left alone: it may be a rare event's whole rate."""
    return where(abs(share) < 2.0**-7, share, (share + _ROUNDER * 2.0**-22) - _ROUNDER * 2.0**-22)


@inline
def derivatives(
    loss: int, setting: float, kink_width: float, margin: Vector, y: Vector
) -> tuple[Vector, Vector]:
    """(gradient, hessian) of a loss on one margin. `setting` is the loss's own parameter.
    A loss with a kink has it rounded off for errors under `kink_width`."""
    error = margin - y
    one = y * 0.0 + 1.0
    if loss == SQUARED:
        return error, one
    if loss == LOGISTIC:
        p = 1.0 / (exp(-margin) + 1.0)
        return on_grid(p - y), max(on_grid(p * (1.0 - p)), MIN_HESSIAN)
    if loss in (ABSOLUTE, QUANTILE):
        # Bare signs could not tell rows that are tied, or all but fitted, from the others on
        # their side. No split would part them, and the same tree would grow for ever.
        side = max(min(error / kink_width, 1.0), -1.0)
        if loss == ABSOLUTE:
            return side, one
        return side * where(error > 0.0, one - setting, one * setting), one
    if loss == HUBER:
        # The true hessian all but vanishes at large errors, where Newton's steps stall or diverge.
        # This is that of the parabola which touches the loss and lies above it.
        ratio = error / setting
        hessian = 1.0 / square_root(ratio * ratio + 1.0)
        return error * hessian, hessian
    if loss == POISSON:  # max_delta_step inflates the hessian, to damp the first steps.
        return exp(margin) - y, exp(margin + setting)
    observed, expected = y * exp(margin * (1.0 - setting)), exp(margin * (2.0 - setting))
    return expected - observed, expected * (2.0 - setting) - observed * (1.0 - setting)


@inline
def softmax_derivatives(p: Vector, is_label: Vector) -> tuple[Vector, Vector]:
    return on_grid(where(is_label, p - 1.0, p)), max(on_grid(2.0 * p * (1.0 - p)), MIN_HESSIAN)
