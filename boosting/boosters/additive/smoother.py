"""One feature's penalised Newton step, from its sums of gradients and hessians by bin.

Numeric bins are spread evenly over [0, 1], and a shape f pays `strength` times the integral of
f''^2 + TENSION f'^2. Its missing bin pays `ridge` times its squared distance from the mean of the
others. Levels, the missing one among them, pay `strength` times their squared distances from their
mean. No penalty sees a constant, so every feature's step also fits the intercept.
"""

from typing import NamedTuple

from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, pointer

TENSION = 10.0
SCRATCH_ROWS = 6
SPARE_BINS = 2  # The banded solver reads this far beyond a shape's last bin.

_TUNING_STEPS = 3
_LOOSEST = 1e-10  # The least strength, as a share of the hessian sum. The most is all of it.
_TINY = 1e-300


class FeatureBins(NamedTuple):
    """One feature's arrays. Bin 0 holds its missing values."""

    size: int
    is_numeric: bool
    sums: Pointer  # Gradient and hessian, in turn.
    shares: Pointer  # Of the weight of the rows that are not missing.
    values: Pointer
    steps: Pointer
    pulls: Pointer  # The penalty's gradient at the values ...
    step_pulls: Pointer  # ... and how the steps change it.


@helper
def smooth(
    bins: FeatureBins, strength: float, ridge: float, noise: float, scratch: Pointer
) -> tuple[float, float]:
    """Fill the steps and pulls. A positive `noise`, the loss's dispersion, tunes the strength.

    Returns the strength, and the effective degrees of freedom besides the constant.
    """
    mass, freedom, force = _TINY, 0.0, scratch
    for place in range(bins.is_numeric, bins.size):
        mass += bins.sums[2 * place + 1]
    low, high = (_LOOSEST * mass, mass) if bins.is_numeric else (ridge, max(ridge, 100 * mass))
    for left in range(_TUNING_STEPS if noise else 0, -1, -1):
        if bins.is_numeric:
            freedom, roughness = _curve_step(bins, strength, ridge, scratch)
        else:
            freedom, roughness = _level_step(bins, strength, force)
        if left:
            # A fixed-point step toward the strength of greatest marginal likelihood.
            strength = max(low, min(high, noise * (freedom + _TINY) / (roughness + _TINY)))
    for place in range(bins.size):
        bins.pulls[place] = -force[place] - bins.sums[2 * place]
        bins.step_pulls[place] = force[place] - bins.sums[2 * place + 1] * bins.steps[place]
    return strength, freedom


@helper
def _level_step(bins: FeatureBins, strength: float, force: Pointer) -> tuple[float, float]:
    """Fill `force` with the objective's negative gradient, and solve. (freedom, roughness)"""
    count, sums, values, steps = bins.size, bins.sums, bins.values, bins.steps
    mean = shift = squares = roughness = 0.0
    for place in range(count):
        mean += values[place] / count
    freedom = _TINY
    for place in range(count):
        force[place] = -sums[2 * place] - strength * (values[place] - mean)
        hessian = sums[2 * place + 1]
        trust = hessian / (hessian + strength)
        shift += force[place] / (hessian + strength)
        freedom, squares = freedom + trust, squares + trust * trust
    shift = shift / freedom if squares else 0.0
    for place in range(count):
        steps[place] = (force[place] + strength * shift) / (sums[2 * place + 1] + strength)
        distance = values[place] + steps[place] - mean - shift
        roughness += distance * distance
    return max(0.0, freedom - squares / freedom), roughness


class _Bands(NamedTuple):
    """A symmetric matrix by diagonals: entries (i, i), (i, i + 1) and (i, i + 2)."""

    main: Pointer
    near: Pointer
    far: Pointer


@helper
def _curve_step(
    bins: FeatureBins, strength: float, ridge: float, scratch: Pointer
) -> tuple[float, float]:
    """As `_level_step`; the force is the start of `scratch`."""
    count, _, sums, shares, values, steps, _, _ = bins
    size = count + SPARE_BINS
    force, direct, via_mean = scratch, pointer(scratch, size), pointer(scratch, 2 * size)
    bands = _Bands(
        pointer(scratch, 3 * size), pointer(scratch, 4 * size), pointer(scratch, 5 * size)
    )
    for place in range(SCRATCH_ROWS * size):
        scratch[place] = 0.0
    gaps = float(count - 2)
    stretch, bend = TENSION * gaps, gaps * gaps * gaps
    apart = values[0]
    for place in range(1, count):
        apart -= shares[place] * values[place]
    force[0] = -sums[0] - ridge * apart
    # Damping keeps the pivots positive through rounding, and does not move the optimum.
    damping = 1e-14 * strength * (bend + stretch) + 1e-9 * ridge
    for place in range(1, count):
        force[place] = ridge * apart * shares[place] - sums[2 * place]
        bands.main[place] = sums[2 * place + 1] + damping
    _add_roughness(count, values, strength * stretch, strength * bend, bands, force)
    _factorise(count, bands)

    # The missing bin is eliminated, which adds a term of rank one to the banded system.
    _solve(count, bands, force, direct)
    _solve(count, bands, shares, via_mean)
    mean = reach = 0.0
    for place in range(1, count):
        mean, reach = mean + shares[place] * direct[place], reach + shares[place] * via_mean[place]
    tie = ridge / (sums[1] + ridge)
    mean = (mean + tie * force[0] * reach) / (1 + tie * sums[1] * reach)
    steps[0] = (force[0] + ridge * mean) / (sums[1] + ridge)
    for place in range(1, count):
        steps[place] = direct[place] + tie * (force[0] - sums[1] * mean) * via_mean[place]

    roughness = before = 0.0
    for place in range(2, count):
        rise = values[place] - values[place - 1] + steps[place] - steps[place - 1]
        roughness += stretch * rise * rise + (place > 2) * bend * (rise - before) * (rise - before)
        before = rise
    return max(0.0, _trace(count, bands, sums) - 1), roughness


@inline
def _add_roughness(
    count: int, values: Pointer, stretch: float, bend: float, bands: _Bands, force: Pointer
) -> None:
    """Add the penalties on first and second differences to a matrix and its force."""
    main, near, far = bands
    for place in range(1, count - 1):
        rise = values[place + 1] - values[place]
        force[place] += stretch * rise
        force[place + 1] -= stretch * rise
        main[place] += stretch
        main[place + 1] += stretch
        near[place] -= stretch
        if place > 1:
            pull = bend * (rise - (values[place] - values[place - 1]))
            force[place - 1] -= pull
            force[place] += 2 * pull
            force[place + 1] -= pull
            main[place - 1] += bend
            main[place] += 4 * bend
            main[place + 1] += bend
            near[place - 1] -= 2 * bend
            near[place] -= 2 * bend
            far[place - 1] += bend


@inline
def _factorise(count: int, bands: _Bands) -> None:
    """Into L D L', in place: `main` becomes 1 / D, and the others become L."""
    main, near, far = bands
    for place in range(1, count):
        inverse, first, second = 1 / main[place], near[place], far[place]
        main[place + 1] -= first * first * inverse
        near[place + 1] -= first * second * inverse
        main[place + 2] -= second * second * inverse
        main[place], near[place], far[place] = inverse, first * inverse, second * inverse


@helper
def _solve(count: int, bands: _Bands, given: Pointer, result: Pointer) -> None:
    """`result` must hold zeros."""
    main, near, far = bands
    for place in range(1, count):
        value = result[place] + given[place]
        result[place + 1] -= near[place] * value
        result[place + 2] -= far[place] * value
        result[place] = value * main[place]
    for place in range(count - 1, 0, -1):
        result[place] -= near[place] * result[place + 1] + far[place] * result[place + 2]


@inline
def _trace(count: int, bands: _Bands, sums: Pointer) -> float:
    """Of the inverse times the hessians. The inverse's own bands follow from the last row up."""
    trace = below = across = corner = 0.0  # Entries (i+1, i+1), (i+1, i+2) and (i+2, i+2).
    for place in range(count - 1, 0, -1):
        first, second = bands.near[place], bands.far[place]
        near, far = -first * below - second * across, -first * across - second * corner
        below, across, corner = bands.main[place] - first * near - second * far, near, below
        trace += below * sums[2 * place + 1]
    return trace
