"""The models stage: cross-validate each model, and predict the test rows."""

from dataclasses import dataclass, field
from typing import Any

import boosting
from boosting.loop import Callback
from pipeline.cache import Cache
from pipeline.dataset import Dataset
from pipeline.models.parameters import model_params
from pipeline.predictions import Predictions
from pipeline.settings import Settings


@dataclass(frozen=True)
class Recipe:
    """One model of a run, with every layer of the config applied."""

    learner: str
    params: dict[str, Any]
    groups: list[str]


@dataclass(frozen=True, eq=False)
class Member:
    """A trained model."""

    predictions: Predictions
    seconds: float = 0.0  # that training took
    rounds: int | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)  # by metric: the folds' mean
    importance: dict[str, float] = field(default_factory=dict)  # by column; they add up to 1


def choose_models(settings: Settings) -> dict[str, Recipe]:
    """Those under `model`, or else the preset's."""
    return {
        name: Recipe(model.learner, model_params(settings, name), settings.groups)
        for name, model in settings.model.items()
    }


def check_model(name: str, recipe: Recipe, data: Dataset) -> None:
    """Refuse a model that does not suit the data, before any other has been trained."""
    _ = data.using(recipe.groups).features.train


def train_model(
    name: str, recipe: Recipe, data: Dataset, cache: Cache, on_round: Callback | None = None
) -> Member:
    data = data.using(recipe.groups)
    train, test, plan = data.features.train, data.features.test, data.plan
    count = len(plan.validated)
    result = boosting.cv(
        recipe.params,
        train.shared,
        data.target.values,
        plan.validated,
        weight=data.target.weight,
        qid=data.target.query,
        base_margin=data.train_margin,
        fold_columns=train.own[:count] or None,
        callbacks=[on_round] if on_round else [],
    )
    valid = [data.restore_valid(each, n) for n, each in enumerate(result.fold_predictions)]
    predicted = valid[0][:0]
    if len(test.shared):
        predicted = result.predict(test.shared, test.own[:count] or None, data.test_margin)
    return Member(
        Predictions(valid, data.restore_test(predicted)), rounds=result.best_iteration + 1
    )
