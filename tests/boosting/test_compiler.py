"""What the lean compiler writes for itself agrees with Python."""

import gc
import itertools

import numba
import numpy as np
import pytest

from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import count_bits


@kernel
def list_range(start, stop, step, found):
    count = 0
    for value in range(start, stop, step):
        found[count] = value
        count += 1
    return count


@kernel
def extremes(first, second, third):
    return min(first, second, third), max(first, second, third), max(first, 0)


@kernel
def whole(value):
    return int(value)


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_ranges(kind):
    found = np.empty(20, np.int64)
    for bounds in itertools.product([-7, 0, 1, 6], [-7, 0, 1, 6], [-3, -1, 1, 2, 50]):
        count = list_range(*map(kind, bounds), found)
        assert found[:count].tolist() == list(range(*bounds))


@pytest.mark.parametrize(
    "choices",
    [
        [[-1.5, np.nan, np.inf, 2.0]] * 3,
        [[np.uint8(200), np.uint8(1)], [-3, 300], [np.int32(-5), np.int32(7)]],
    ],
)
def test_min_and_max(choices):
    for values in itertools.product(*choices):
        np.testing.assert_equal(extremes(*values), extremes.py_func(*map(float, values)))


@pytest.mark.parametrize("value", [-2.7, 2.7, True, np.uint8(200), np.int32(-4)])
def test_int(value):
    assert whole(value) == int(value)


def test_compiling_leaves_the_collector_and_other_users_of_numba_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    before = gc.get_threshold()
    with pytest.raises(numba.TypingError):
        kernel(lambda value: value.missing)(1)
    assert kernel(lambda value: count_bits(value))(7) == 3
    assert gc.get_threshold() == before
    with pytest.raises(ValueError, match="must not be zero"):
        numba.njit(lambda step: sum(range(0, 5, step)))(0)


def test_python_cannot_call_an_instruction():
    with pytest.raises(NotImplementedError, match="count_bits"):
        count_bits(7)
