"""What the losses' derivatives are built from, for scalars and vectors alike."""

import math

import numpy as np

from boosting.jit.compiler import inline
from boosting.jit.vectors import Vector, reinterpret, where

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
def softmax_derivatives(p: Vector, is_label: Vector) -> Pair:
    return on_grid(where(is_label, p - 1.0, p)), max(on_grid(2.0 * p * (1.0 - p)), MIN_HESSIAN)
