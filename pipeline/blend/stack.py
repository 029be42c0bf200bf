"""Stacks: each level learns from the out-of-fold predictions of the one below."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from pipeline.blend.averages import geometric, mean, rank
from pipeline.blend.cross_fit import BlendData, BlendOutput, Method
from pipeline.blend.linear_stacker import linear
from pipeline.blend.stackers import stacker_spec, train_stacker
from pipeline.blend.weights import hill_climb, weights
from pipeline.errors import UserError, blaming
from pipeline.settings import Settings
from pipeline.settings.blend import Stacker

METHODS: dict[str, Method] = {
    "mean": mean,
    "geometric": geometric,
    "rank": rank,
    "weights": weights,
    "hill_climb": hill_climb,
    "linear": linear,
}


def read_levels(settings: Settings) -> list[list[Method]]:
    """Each level's stackers. All but a lone last one predict the training rows out of fold."""
    levels = [each if isinstance(each, list) else [each] for each in settings.blend.levels]
    if not all(levels):
        raise UserError("a level needs at least one stacker.", key="blend.levels")
    if not levels or len(levels[-1]) > 1:
        levels.append(["weights" if levels else "linear"])
    with blaming("blend.levels"):
        return [
            [_stacker(given, settings, level is levels[-1]) for given in level] for level in levels
        ]


def _stacker(given: Stacker, settings: Settings, is_last: bool) -> Method:
    if isinstance(given, str) and given in METHODS:
        return METHODS[given] if is_last else partial(_cross_fitted, METHODS[given])
    if not isinstance(given, str | Mapping):
        raise UserError(f"write a stacker as a name or as {{like: NAME}}, not {given!r}.")
    return partial(train_stacker, stacker_spec(given, settings))


def has_learner(settings: Settings) -> bool:
    stackers = (stacker for level in read_levels(settings) for stacker in level)
    return any(isinstance(each, partial) and each.func is train_stacker for each in stackers)


def stack(data: BlendData) -> BlendOutput:
    *lower, (top,) = read_levels(data.criterion.settings)
    for level in lower:
        train, test, *_ = zip(*(stacker(data) for stacker in level), strict=True)
        data = replace(data, train=np.array(train), test=np.array(test))
    return top(data)._replace(weights=None) if lower else top(data)


def _cross_fitted(method: Method, data: BlendData) -> BlendOutput:
    train = np.empty_like(data.train[0])
    for fold in data.folds:
        train[fold.valid] = method(data.within(fold)).test
    return method(data)._replace(train=train)
