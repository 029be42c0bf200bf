"""Stacks: each level learns from the out-of-fold predictions of the one below."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pipeline.blend.averages import geometric, mean, rank
from pipeline.blend.cross_fit import BlendData, BlendOutput, Method
from pipeline.blend.linear_stacker import columns_of, linear
from pipeline.blend.weights import hill_climb, weighted, weights
from pipeline.cache.stage_cache import Cache
from pipeline.data.target import with_mean_one
from pipeline.errors import UserError, blaming, check_choice
from pipeline.featurize.blocks import Block, FeatureSet, FoldColumns
from pipeline.featurize.dataset import Dataset, TargetTransform
from pipeline.folds.plan import FoldPlan
from pipeline.models.learner import ModelSpec
from pipeline.models.specs import choose_models, read_model
from pipeline.models.stage import check_model, train_model
from pipeline.settings import Settings
from pipeline.settings.blend import Stacker
from pipeline.settings.features import RAW_GROUP
from pipeline.settings.models import ModelKeys, Preset

METHODS: dict[str, Method] = {
    "mean": mean,
    "geometric": geometric,
    "rank": rank,
    "weights": weights,
    "hill_climb": hill_climb,
    "linear": linear,
}
_NAME = "stacker"
_KEYS = ["like", "learner", "estimator", "params", "inputs", "bounded", "seeds"]
# The run's own `gbt` is tuned for raw features, and may name them.
_TREES = {
    "eta": 0.05,
    "max_depth": 3,
    "min_child_weight": 10,
    "subsample": 0.8,
    "colsample_bylevel": 0.5,
    "max_bin": 64,
    "num_round": 1000,
    "early_stopping_rounds": 20,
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
    keys: ModelKeys = {"like": given} if isinstance(given, str) else given
    for key in keys:
        check_choice("A key of a stacker", str(key), _KEYS)
    competition = replace(settings.competition, transform=None, baseline=None)
    bare = replace(settings, features={}, without=[], optional=[], preset=Preset(), presets={})
    alone = replace(bare, competition=competition, model={_NAME: read_model(keys)}, gbt=_TREES)
    return partial(_train_model, choose_models(alone)[_NAME])


def has_learner(settings: Settings) -> bool:
    stackers = (stacker for level in read_levels(settings) for stacker in level)
    return any(isinstance(each, partial) and each.func is _train_model for each in stackers)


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


def _train_model(spec: ModelSpec, data: BlendData) -> BlendOutput:
    """Cross-validated among the training rows, so that early stopping sees no other labels."""
    criterion, space = data.criterion, data.criterion.stacking_space
    target = replace(data.target, weight=with_mean_one(data.target.weight))
    start = weighted(data, space)._replace(weights=None)
    if not _can_learn(data):
        return start.then(space.leave)
    count = len(data.inner_fold)
    columns = columns_of(space.enter(np.concatenate([data.train, data.test], axis=1)))
    frame = pd.DataFrame(columns.T).add_prefix("member_")
    if not criterion.has_classes:
        target = replace(target, values=space.enter(target.values))
    features = FeatureSet({RAW_GROUP: Block(FoldColumns(frame, []))}, count)
    dataset = Dataset(features, target, FoldPlan(data.folds, np.arange(count)), TargetTransform())
    if spec.learner.takes_margin:  # Trees are poor at a weighted sum, so they start from one.
        train, test = (np.column_stack([each]) for each in (start.train, start.test))
        dataset = replace(dataset, train_margin=train, test_margin=test)
    check_model(_NAME, spec, dataset)
    predicted = train_model(_NAME, spec, dataset, Cache.of(criterion.settings)).predictions
    out_of_fold = dataset.plan.out_of_fold(predicted.valid, count)
    output = BlendOutput(out_of_fold, predicted.test.astype(np.float64))
    return output if criterion.has_classes else output.then(space.leave)


def _can_learn(data: BlendData) -> bool:
    """Whether there are folds, and each has every class to train on."""
    if not data.can_fit or len(folds := data.folds) < 2:
        return False
    labels, classes = data.target.values, data.target.classes
    return classes is None or all(len(set(labels[fold.train])) == len(classes) for fold in folds)
