from pathlib import Path

import numpy as np

from pipeline.cache.stage_cache import Cache
from pipeline.models.stage import train_model

NO_CACHE = Cache(Path(), 0)


def train(spec, data, cache=NO_CACHE, on_round=None):
    return train_model("m", spec, data, cache, on_round)


def everything(member):
    return np.concatenate([*member.predictions.valid, member.predictions.test])
