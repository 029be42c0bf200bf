"""The numbers that a label, an argument or a parameter may be."""

import math
from typing import Any, NamedTuple

import numpy as np


class Domain(NamedTuple):
    """An interval, and the words by which an error asks for it."""

    wanted: str
    low: float = -math.inf
    high: float = math.inf
    ends: str = "[)"  # A square bracket includes its end.
    is_whole: bool = False

    def holds(self, values: Any) -> Any:
        """For one number, or for each of an array's."""
        above = values >= self.low if self.ends[0] == "[" else values > self.low
        below = values <= self.high if self.ends[1] == "]" else values < self.high
        if not self.is_whole:
            return above & below
        whole = np.floor(values) == values if isinstance(values, np.ndarray) else values % 1 == 0
        return above & below & whole


FINITE = Domain("finite", ends="()")
NOT_NEGATIVE = Domain("0 or more", 0)
POSITIVE = Domain("above 0", 0, ends="()")
BINARY = Domain("from 0 to 1 for one column of scores", 0, 1, "[]")
