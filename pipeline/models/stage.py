"""The models stage: cross-validate each model, and predict the test rows.

A command calls `choose_models`, computes the features, calls `suitable_models` and then
`check_model` on each that is left, and only then trains any.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.cache.stage_cache import Cache
from pipeline.errors import UserError, blaming
from pipeline.evaluation.predictions import Predictions
from pipeline.executors.local import LOCAL, Executor, OnRound
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import ModelSpec, TrainingJob
from pipeline.models.results import SeedResult, mean
from pipeline.models.stored import StoredModel


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A trained model. Its rounds and curves are those of its first seed."""

    predictions: Predictions
    seconds: float  # that training took
    rounds: int | None
    curves: dict[str, list[float]]  # by metric: the folds' mean
    importance: dict[str, float]  # by column; they add up to 1
    fitted: StoredModel


def suitable_models(specs: Mapping[str, ModelSpec], data: Dataset) -> dict[str, ModelSpec]:
    """Less those of a preset that this table is too large for, or that their learners decline."""
    rows, kept = max(len(split.train) for split in data.plan.splits), {}
    for name, spec in specs.items():
        columns = sum(len(data.features.groups[group]) for group in spec.groups)
        fits = rows <= (spec.most_rows or rows) and 0 < columns <= (spec.most_columns or columns)
        with blaming(f"Model {name}"):
            if not spec.is_optional or (fits and spec.learner.suits(spec, data)):
                kept[name] = spec
    return kept


def check_model(name: str, spec: ModelSpec, data: Dataset) -> None:
    """Refuse a model that does not suit the data, before any other has been trained."""
    with blaming(f"Model {name}"):
        data, learner = data.using(spec.groups), spec.learner
        _ = data.features.train
        if data.train_margin is not None and not learner.takes_margin:
            raise UserError(f"learner={learner.name} cannot start from competition.base_margin")
        learner.check(spec, data)


def train_model(
    name: str,
    spec: ModelSpec,
    data: Dataset,
    cache: Cache,
    on_round: OnRound | None = None,
    executor: Executor = LOCAL,
) -> TrainedModel:
    """`on_round` follows a model that has rounds, on the splits that choose how many."""
    with blaming(f"Model {name}"):
        own = data.using(spec.groups)
        job = TrainingJob(spec.on(executor), own, cache, True, on_round, executor)
        seeds = spec.learner.train(job)
    test = data.restore_test(mean([seed.test for seed in seeds if seed.test is not None]))
    return TrainedModel(
        Predictions(_valid(seeds, data), test),
        sum(seed.seconds for seed in seeds),
        seeds[0].rounds,
        seeds[0].curves,
        _importance(seeds),
        StoredModel(spec.learner, spec.groups, [seed.files for seed in seeds]),
    )


def validate_model(
    spec: ModelSpec,
    data: Dataset,
    cache: Cache,
    on_round: OnRound | None = None,
    executor: Executor = LOCAL,
) -> list[np.ndarray]:
    """Only the `Predictions.valid` of `train_model`. Calls on one `data` share their binning."""
    with blaming("The model"):
        own = data.using(spec.groups)
        job = TrainingJob(spec.on(executor), own, cache, False, on_round, executor)
        return _valid(spec.learner.train(job), data)


def _valid(seeds: list[SeedResult], data: Dataset) -> list[np.ndarray]:
    by_split = zip(*(seed.valid for seed in seeds), strict=True)
    return [data.restore_valid(mean(list(each)), split) for split, each in enumerate(by_split)]


def _importance(seeds: list[SeedResult]) -> dict[str, float]:
    totals = Counter[str]()
    for seed in seeds:
        for each in seed.importance:
            totals.update(each)
    total = sum(totals.values())
    return {name: value / total for name, value in totals.items()} if total > 0 else {}
