"""Whether two shares differ by more than chance."""

from typing import Any

import numpy as np

SIGMAS = 4.2  # Hundreds of keys and thresholds are tried, and few may pass by luck.


def excess(first: Any, n_first: int, second: Any, n_second: int) -> Any:
    """How many standard errors `first` is above `second`. A G-test, which holds for few rows."""
    both = (first * n_first + second * n_second) / (n_first + n_second)
    deviance = 2 * (n_first * _divergence(first, both) + n_second * _divergence(second, both))
    return np.sign(first - second) * np.sqrt(np.maximum(deviance, 0))


def _divergence(share: Any, expected: Any) -> Any:
    share, expected = (np.clip(each, 1e-12, 1 - 1e-12) for each in (share, expected))
    return share * np.log(share / expected) + (1 - share) * np.log((1 - share) / (1 - expected))
