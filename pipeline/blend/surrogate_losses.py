"""Losses with gradients, which are far quicker to minimise than a metric alone."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.blend.criterion import LEAST_PROBABILITY, PLAIN, Space
from pipeline.blend.cross_fit import BlendData

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]  # The value, and the gradient.


def log_loss(data: BlendData, space: Space) -> Loss:
    """Of the training rows' predictions in that space."""
    labels, shares, rows = data.target.values, data.shares, np.arange(len(data.shares))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        predicted = space.leave(values)
        right = abs(1 - labels - predicted) if values.ndim == 1 else predicted[rows, labels]
        right = right + (LEAST_PROBABILITY if space is PLAIN else np.finfo(float).tiny)
        if values.ndim == 1:
            gradient = (1 - 2 * labels) / right if space is PLAIN else predicted - labels
        elif space is PLAIN:
            gradient = np.zeros_like(values)
            gradient[rows, labels] = -1 / right
        else:
            gradient = predicted
            gradient[rows, labels] -= 1
        return -float(shares @ np.log(right)), (gradient.T * shares).T

    return loss


def squared_loss(data: BlendData, space: Space, start: np.ndarray) -> Loss:
    """Relative to that of `start`, so that the target's unit does not matter."""
    actual = space.enter(data.target.values)
    shares = data.shares / (data.shares @ np.square(start - actual) or 1.0)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = shares * (values - actual)
        return float(gradient @ (values - actual)) / 2, gradient

    return loss


def minimise(
    loss: Loss, start: np.ndarray, method: str, tolerance: float = 1e-6, **limits: object
) -> np.ndarray:
    from scipy.optimize import minimize

    with threadpool_limits(1, "blas"):  # SciPy has only now loaded its own.
        options = {"maxiter": 100, "ftol": tolerance}
        found = minimize(loss, start, jac=True, method=method, options=options, **limits)
    return np.asarray(found.x)
