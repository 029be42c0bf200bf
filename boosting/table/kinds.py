"""The kinds of column, and the numbers that stand for their values."""

from typing import Any

import numpy as np

from boosting.arrays import Array

NUMBER, TIME, CATEGORY = "number", "time", "category"
MAX_LEVELS = 65_535


def float_type(dtype: np.dtype[Any]) -> type:
    """float32 where it holds every value of `dtype` exactly, else float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def seconds(times: Array) -> Array:
    """Dates or durations of any resolution on one scale; NaT becomes NaN."""
    durations = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return np.asarray(durations / np.timedelta64(1, "s"))
