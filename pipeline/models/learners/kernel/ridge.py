"""Kernel ridge regression in float32, with a mixture of the Laplace and the Gaussian kernel."""

from typing import NamedTuple

import numpy as np

from pipeline.models.learners.kernel.cholesky import factorised, inverse, solved

_PREDICTED_ROWS = 256
_FURTHEST = 30.0  # Beyond it, products of likenesses would become slow subnormals.


class KernelRows(NamedTuple):
    points: np.ndarray  # (row, dimension)
    labels: np.ndarray  # (row, output), centred
    weight: np.ndarray  # with a mean of 1

    def take(self, rows: np.ndarray | slice) -> "KernelRows":
        return KernelRows(*(each[rows] for each in self))


class Likeness(NamedTuple):
    """Of each pair of two sets of points."""

    distance: np.ndarray
    laplace: np.ndarray
    gaussian: np.ndarray

    @classmethod
    def of(cls, a: np.ndarray, b: np.ndarray) -> "Likeness":
        squares = (-2 * a) @ b.T
        squares += np.square(a).sum(axis=1)[:, None]
        squares += np.square(b).sum(axis=1)
        distance = np.sqrt(squares.clip(0, _FURTHEST**2, out=squares))
        return cls(distance, np.exp(-distance), np.exp(-np.minimum(squares, _FURTHEST)))

    def mixed(self, roughness: float) -> np.ndarray:
        """`roughness` is the Laplace kernel's share."""
        return np.asarray(roughness * self.laplace + (1 - roughness) * self.gaussian)


def fit(
    examples: KernelRows, roughness: float, ridge: float, checked: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's coefficients; and for the last `checked` rows, what a fit without each predicts.
    That takes only a corner of the factor."""
    points, labels, weight = examples
    gram = np.empty((len(points), len(points)), np.float32)
    for rows in _batches(len(points)):  # The factorisation reads one triangle.
        gram[rows, rows.start :] = Likeness.of(points[rows], points[rows.start :]).mixed(roughness)
    factor = factorised(gram, ridge / weight)
    coefficients, last = solved(factor, labels), slice(-checked, None)
    errors = coefficients[last] / inverse(factor[last, last]).diagonal()[:, None]
    return coefficients, labels[last] - errors


def predict(
    points: np.ndarray, centres: np.ndarray, coefficients: np.ndarray, roughness: float
) -> np.ndarray:
    outputs = np.empty((len(points), coefficients.shape[1]), np.float32)
    for rows in _batches(len(points)):
        outputs[rows] = Likeness.of(points[rows], centres).mixed(roughness) @ coefficients
    return outputs


def _batches(count: int) -> list[slice]:
    return [slice(start, start + _PREDICTED_ROWS) for start in range(0, count, _PREDICTED_ROWS)]
