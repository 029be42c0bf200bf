"""Any learner of the models stage as a stacker."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.blend.cross_fit import BlendData, BlendOutput
from pipeline.blend.linear_stacker import columns_of
from pipeline.blend.weights import weighted
from pipeline.cache.stage_cache import Cache
from pipeline.data.target import with_mean_one
from pipeline.errors import check_choice
from pipeline.featurize.blocks import Block, FeatureSet, FoldColumns
from pipeline.featurize.dataset import Dataset, Scale
from pipeline.folds.plan import FoldPlan
from pipeline.models.learner import ModelSpec
from pipeline.models.specs import choose_models, read_model
from pipeline.models.stage import check_model, train_model
from pipeline.settings import Settings
from pipeline.settings.features import RAW_GROUP
from pipeline.settings.models import ModelKeys, Preset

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


def stacker_spec(given: str | ModelKeys, settings: Settings) -> ModelSpec:
    keys: ModelKeys = {"like": given} if isinstance(given, str) else given
    for key in keys:
        check_choice("A key of a stacker", str(key), _KEYS)
    competition = replace(settings.competition, transform=None, baseline=None)
    bare = replace(settings, features={}, without=[], preset=Preset(), presets={})
    alone = replace(bare, competition=competition, model={_NAME: read_model(keys)}, gbt=_TREES)
    return choose_models(alone)[_NAME]


def train_stacker(spec: ModelSpec, data: BlendData) -> BlendOutput:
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
    dataset = Dataset(features, target, FoldPlan(data.folds, np.arange(count)), Scale())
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
