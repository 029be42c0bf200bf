"""The blend stage: one prediction from those of several models."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.predictions import Predictions
from pipeline.scores import Scorer
from pipeline.settings import Settings


@dataclass(frozen=True, eq=False)
class Blended:
    predictions: Predictions  # The final ones. No fold's were fitted on that fold's labels.
    method: str  # What was used in the end, for people: "mean", or "gbt alone", say.
    weights: dict[str, float]  # By member, where the method has any.
    threshold: float | None = None  # Above it, a binary prediction is submitted as the positive.


def blend_members(
    members: Mapping[str, Predictions], scorer: Scorer, settings: Settings
) -> Blended:
    valid = [
        np.mean(each, axis=0) for each in zip(*(m.valid for m in members.values()), strict=True)
    ]
    test = np.mean([member.test for member in members.values()], axis=0)
    return Blended(Predictions(valid, test), "mean", dict.fromkeys(members, 1 / len(members)))
