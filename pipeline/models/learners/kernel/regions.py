"""A large table's space, halved again and again until each region is small enough for a kernel.

The borders form a heap. Each row of it is a plane's normal, followed by its offset.
"""

import math

import numpy as np

_POWER_STEPS = 8


def draw_borders(points: np.ndarray, most_rows: int) -> np.ndarray:
    """Each crosses its region's longest axis at the median."""
    borders = np.empty((0, points.shape[1] + 1), np.float32)
    for _ in range(math.ceil(math.log2(len(points) / most_rows))):
        regions, level = regions_of(points, borders), []
        for region in range(len(borders) + 1):
            own = points[regions == region] if region in regions else points[:1]
            normal = _longest_axis(own[:most_rows])
            level.append(np.append(normal, np.median(own @ normal)))
        borders = np.concatenate([borders, level])
    return borders


def regions_of(points: np.ndarray, borders: np.ndarray) -> np.ndarray:
    nodes = np.zeros(len(points), np.int64)
    for _ in range(len(borders).bit_length()):
        is_beyond = np.einsum("ij,ij->i", points, borders[nodes, :-1]) > borders[nodes, -1]
        nodes = 2 * nodes + 1 + is_beyond
    return nodes - len(borders)


def _longest_axis(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    axis = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_STEPS):
        axis = centred @ axis @ centred
        axis /= np.abs(axis).max() or 1
    return np.asarray(axis)
