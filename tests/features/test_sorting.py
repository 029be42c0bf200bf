"""Rows are sorted by key and time as NumPy's stable sort would."""

import numpy as np
import pytest

from features._ranges.ranges import _sort_each_key


@pytest.mark.parametrize("distinct", [3, 1000])
def test_each_key_is_sorted_stably_with_missing_times_last(distinct):
    random = np.random.default_rng(0)
    sizes = [0, 1, 2, 15, 16, 17, 33, 500, 48, 1025, 64]
    starts = np.cumsum([0, *sizes], dtype=np.int32)
    times = random.integers(distinct, size=starts[-1]).astype(float)
    times[::11] = np.nan
    rows = np.arange(len(times), dtype=np.int32)
    ordered = _sort_each_key(rows, starts, times)
    expected = np.lexsort([times, np.repeat(np.arange(len(sizes)), sizes)])
    np.testing.assert_array_equal(rows, expected)
    np.testing.assert_array_equal(ordered, np.nan_to_num(times, nan=np.inf)[expected])
