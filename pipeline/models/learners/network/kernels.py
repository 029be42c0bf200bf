"""A network's passes over elements, each fused into one loop. BLAS multiplies the matrices."""

import numba
import numpy as np

_kernel = numba.njit(cache=True, nogil=True, error_model="numpy")

FIRST_DECAY, SECOND_DECAY = 0.9, 0.99  # of Adam's moments
LEAST_LOGIT = np.float32(-30)  # below the largest
_ZERO, _QUARTER, _HALF, _ONE, _TWO, _THREE, _SIX = map(np.float32, (0, 0.25, 0.5, 1, 2, 3, 6))
_TINY, _EPSILON = np.float32(1e-15), np.float32(1e-8)


@_kernel
def _is_kept(key: int, place: int, threshold: np.uint32) -> bool:
    """A hash of the place, which unlike a generator can be computed for many places at once."""
    mixed = np.uint32(np.uint32(key + place) * np.uint32(0x9E3779B1))
    mixed = np.uint32(np.uint32(mixed ^ np.uint32(mixed >> np.uint32(15))) * np.uint32(0x85EBCA77))
    mixed = np.uint32(np.uint32(mixed ^ np.uint32(mixed >> np.uint32(13))) * np.uint32(0xC2B2AE3D))
    return bool(mixed >= threshold)


@_kernel
def drop(values: np.ndarray, share: float, key: int) -> None:
    flat = values.reshape(-1)
    gain, threshold = np.float32(1 / (1 - share)), np.uint32(share * 2**32)
    for place in range(len(flat)):
        flat[place] *= gain if _is_kept(key, place, threshold) else _ZERO


@_kernel
def activate(
    values: np.ndarray, bias: np.ndarray, is_smooth: bool, share: float, key: int
) -> np.ndarray:
    """Add the bias, apply the activation, and drop a share of the units. Returns the slopes.

    GELU's gate is a cubic that rises from -2 to 2, and ReLU's is a step.
    """
    gain, threshold = np.float32(1 / (1 - share)), np.uint32(share * 2**32)
    slopes = np.empty_like(values)
    for row in range(len(values)):
        units, slope, first = values[row], slopes[row], key + row * len(bias)
        for unit in range(len(bias)):
            value = units[unit] + bias[unit]
            ramp = min(max(value * _QUARTER + _HALF, _ZERO), _ONE)
            ramp = ramp if is_smooth else (_ONE if value > 0 else _ZERO)
            gate = ramp * ramp * (_THREE - _TWO * ramp)
            kept = gain if _is_kept(first, unit, threshold) else _ZERO
            units[unit] = value * gate * kept
            slope[unit] = (gate + _SIX * ramp * (_ONE - ramp) * (ramp - _HALF)) * kept
    return slopes


@_kernel
def pass_back(errors: np.ndarray, slopes: np.ndarray, bias_gradient: np.ndarray) -> None:
    bias_gradient[:] = 0
    for row in range(len(errors)):
        error, slope = errors[row], slopes[row]
        for unit in range(len(bias_gradient)):
            error[unit] *= slope[unit]
            bias_gradient[unit] += error[unit]


@_kernel
def to_errors(
    outputs: np.ndarray,
    bias: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    bias_gradient: np.ndarray,
) -> None:
    """The gradient of the mean loss: squared error for one output, and log loss for several."""
    bias_gradient[:] = 0
    for place in range(len(rows)):
        output, row, largest = outputs[place], rows[place], np.float32(-np.inf)
        for unit in range(len(bias)):
            output[unit] += bias[unit]
            largest = max(largest, output[unit])
        if len(bias) == 1:
            output[0] -= labels[row]
        else:
            total = _ZERO
            for unit in range(len(bias)):
                output[unit] = np.exp(max(output[unit] - largest, LEAST_LOGIT))
                total += output[unit]
            for unit in range(len(bias)):
                output[unit] /= total
            output[int(labels[row])] -= _ONE
        part = weights[row] / np.float32(len(rows))
        for unit in range(len(bias)):
            output[unit] *= part
            bias_gradient[unit] += output[unit]


@_kernel
def gather(
    plain: np.ndarray, places: np.ndarray, rows: np.ndarray, table: np.ndarray, found: np.ndarray
) -> None:
    """For each row, its vectors and then its plain inputs. A place can lie between two vectors."""
    width, flat = np.uint64(table.shape[1]), table.reshape(-1)
    for number in range(len(rows)):
        inputs, own, at = found[number], places[rows[number]], np.uint64(0)
        for place in own:
            below = np.uint32(place)
            share, first = place - np.float32(below), below * width
            for unit in range(width):
                low = flat[first + unit]
                inputs[at + unit] = low + share * (flat[first + width + unit] - low)
            at += width
        source, rest = plain[rows[number]], inputs[at:]
        for column in range(len(source)):
            rest[column] = source[column]


@_kernel
def scatter(places: np.ndarray, rows: np.ndarray, errors: np.ndarray, gradient: np.ndarray) -> None:
    """The gradient of `gather`'s table."""
    width, flat = np.uint64(gradient.shape[1]), gradient.reshape(-1)
    flat[:] = 0
    for number in range(len(rows)):
        error, own, at = errors[number], places[rows[number]], np.uint64(0)
        for place in own:
            below = np.uint32(place)
            share, first = place - np.float32(below), below * width
            for unit in range(width):
                upper = share * error[at + unit]
                flat[first + unit] += error[at + unit] - upper
                flat[first + width + unit] += upper
            at += width


@_kernel
def accumulate(steps: np.ndarray, gains: np.ndarray, edges: np.ndarray, table: np.ndarray) -> None:
    """Scale each row of `steps`. Between two edges, then make running sums with a mean of 0."""
    for row in range(len(steps)):
        for unit in range(steps.shape[1]):
            table[row, unit] = steps[row, unit] * gains[row]
    for curve in range(len(edges) - 1):
        for unit in range(steps.shape[1]):
            values, running, total = table[edges[curve] : edges[curve + 1], unit], _ZERO, _ZERO
            for knot in range(len(values)):
                running += values[knot]
                values[knot] = running
                total += running
            for knot in range(len(values)):
                values[knot] -= total / np.float32(len(values))


@_kernel
def accumulate_back(gradient: np.ndarray, gains: np.ndarray, edges: np.ndarray) -> None:
    """From the gradient of `accumulate`'s table to that of its steps."""
    for curve in range(len(edges) - 1):
        for unit in range(gradient.shape[1]):
            values, running, total = gradient[edges[curve] : edges[curve + 1], unit], _ZERO, _ZERO
            for knot in range(len(values)):
                total += values[knot]
            for knot in range(len(values) - 1, 0, -1):
                running += values[knot] - total / np.float32(len(values))
                values[knot] = running
            values[0] = 0
    for row in range(len(gradient)):
        for unit in range(gradient.shape[1]):
            gradient[row, unit] *= gains[row]


@_kernel
def to_directions(gradients: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    """Update Adam's moments, and overwrite each gradient with their ratio."""
    to_first, to_second = np.float32(1 - FIRST_DECAY), np.float32(1 - SECOND_DECAY)
    for place in range(len(gradients)):
        gradient = gradients[place] + _TINY  # or a dead unit's moments would become slow subnormals
        first[place] += to_first * (gradient - first[place])
        second[place] += to_second * (gradient * gradient - second[place])
        gradients[place] = first[place] / (np.sqrt(second[place]) + _EPSILON)


@_kernel
def move(
    values: np.ndarray,
    directions: np.ndarray,
    average: np.ndarray,
    rate: float,
    kept: float,
    newest: float,
) -> None:
    """Shrink the values and take a step. The result has the share `newest` in the average."""
    step, shrink, share = np.float32(rate), np.float32(kept), np.float32(newest)
    for place in range(len(values)):
        values[place] = values[place] * shrink - step * directions[place]
        average[place] += share * (values[place] - average[place])
