"""Blends that need no labels."""

import numpy as np

from pipeline.blend.criterion import PLAIN, Space
from pipeline.blend.cross_fit import BlendData, BlendOutput


def mean(data: BlendData) -> BlendOutput:
    return average(data, PLAIN)


def geometric(data: BlendData) -> BlendOutput:
    return average(data, data.criterion.log_space)


def average(data: BlendData, space: Space) -> BlendOutput:
    output = BlendOutput(data.train, data.test, data.equal_weights)
    return output.then(lambda values: space.leave(space.enter(values).mean(axis=0)))


def rank(data: BlendData) -> BlendOutput:
    """Ranks are among the training rows, so that no test row's result depends on another."""
    reference = data.train if data.train.shape[1] else data.test
    if not reference.size:
        return mean(data)

    def blend(values: np.ndarray) -> np.ndarray:
        if values.ndim == 2:
            return _mean_rank(values, reference, data.criterion.metric.judges != "order")
        classes = range(values.shape[2])
        shares = np.array([_mean_rank(values[..., n], reference[..., n], True) for n in classes])
        shares = np.maximum(shares, np.finfo(float).tiny)
        return np.asarray(shares / shares.sum(axis=0)).T

    return BlendOutput(data.train, data.test, data.equal_weights).then(blend)


def _mean_rank(values: np.ndarray, reference: np.ndarray, rescale: bool) -> np.ndarray:
    """From 0 to 1, or with `rescale` the models' mean prediction at that rank."""
    count, ranks = reference.shape[1], np.zeros(values.shape[1])
    for model, seen in zip(values, reference, strict=True):
        distinct, ties = np.unique(seen, return_counts=True)
        ranks += np.interp(model, distinct, (ties.cumsum() - ties / 2) / count) / len(values)
    if not rescale:
        return ranks
    return np.interp(ranks, (np.arange(count) + 0.5) / count, np.sort(reference).mean(axis=0))
