"""The blend stage: one prediction from those of several models."""

from collections.abc import Collection

import numpy as np

from pipeline.predictions import Predictions
from pipeline.settings import Blend

_METHODS = {"mean": np.mean}


def blend_predictions(members: Collection[Predictions], blend: Blend) -> Predictions:
    """Nothing is fitted, so the blend's out-of-fold score is as honest as its members'."""
    combine = _METHODS[blend.method]
    return Predictions(
        oof=combine([member.oof for member in members], axis=0),
        test=combine([member.test for member in members], axis=0),
    )
