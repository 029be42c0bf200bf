"""The models stage: cross-validate each model with the engine, and predict the test rows."""

from collections.abc import Callable
from typing import Any

import boosting
from pipeline.errors import UserError
from pipeline.featurize import Features
from pipeline.folds import Fold
from pipeline.predictions import Predictions
from pipeline.settings import Settings
from pipeline.target import Target

_OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
}


def engine_params(settings: Settings, name: str) -> dict[str, Any]:
    """The checked parameters of one model: its own, over `gbt`, over the run's."""
    params = {"objective": _OBJECTIVES[settings.competition.task], "seed": settings.seed}
    if settings.n_jobs > 0:
        params["nthread"] = settings.n_jobs
    params |= settings.gbt | settings.model[name].params
    # Null takes a parameter back to the engine's default: gbt.early_stopping_rounds=null.
    params = {key: value for key, value in params.items() if value is not None}
    try:
        boosting.Params.parse(params)
    except ValueError as error:
        raise UserError(f"Model {name}: {error}") from error
    return params


def train_model(
    params: dict[str, Any],
    features: Features,
    target: Target,
    folds: list[Fold],
    on_round: Callable[[boosting.Progress], None],
) -> Predictions:
    try:
        result = boosting.cv(params, features.train, target.values, folds, callbacks=[on_round])
        return Predictions(result.oof, result.predict(features.test))
    except ValueError as error:  # how the engine refuses data that do not suit the parameters
        raise UserError(f"Cannot train: {error}") from error
