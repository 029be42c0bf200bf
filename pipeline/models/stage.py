"""The models stage: cross-validate each model, and predict the test rows.

A command calls `choose_models`, computes the features, calls `suitable_models` and then
`check_model` on each that is left, and only then trains any.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from boosting.training.loop import Callback, Progress
from pipeline.cache.fingerprints import own_code
from pipeline.cache.stage_cache import Cache
from pipeline.errors import UserError, blaming
from pipeline.evaluation.predictions import Predictions
from pipeline.executors.factory import LOCAL, Executor
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import Trained, find_learner, mean
from pipeline.models.learners import estimator
from pipeline.models.learners.boosting import learner as boosted
from pipeline.models.learners.boosting.parameters import layered
from pipeline.models.per_split import assemble
from pipeline.models.specs import ModelSpec, choose_models, preset_blend
from pipeline.models.stored import Fitted, load_fitted

__all__ = [
    "Fitted",
    "Member",
    "ModelSpec",
    "check_model",
    "choose_models",
    "load_fitted",
    "preset_blend",
    "suitable_models",
    "train_model",
    "validate_model",
]


@dataclass(frozen=True, eq=False)
class Member:
    """A trained model. Its rounds and curves are those of its first seed."""

    predictions: Predictions
    seconds: float = 0.0  # that training took
    rounds: int | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)  # by metric: the folds' mean
    importance: dict[str, float] = field(default_factory=dict)  # by column; they add up to 1
    fitted: Fitted | None = None


def suitable_models(recipes: Mapping[str, ModelSpec], data: Dataset) -> dict[str, ModelSpec]:
    """Less those of a preset that this table is too large for, or whose weights they refuse."""
    rows = max(len(split.train) for split in data.plan.splits)

    def suits(recipe: ModelSpec) -> bool:
        columns = sum(len(data.features.groups[group]) for group in recipe.groups)
        return (
            rows <= (recipe.most_rows or rows)
            and 0 < columns <= (recipe.most_columns or columns)
            and (recipe.estimator is None or estimator.serves(recipe, data))
        )

    kept = {}
    for name, recipe in recipes.items():
        with blaming(f"Model {name}"):
            if not recipe.is_optional or suits(recipe):
                kept[name] = recipe
    return kept


def check_model(name: str, recipe: ModelSpec, data: Dataset) -> None:
    """Refuse a model that does not suit the data, before any other has been trained."""
    with blaming(f"Model {name}"):
        data = data.using(recipe.groups)
        _ = data.features.train
        if data.train_margin is not None and recipe.learner != "boosting":
            raise UserError(f"learner={recipe.learner} cannot start from competition.base_margin")
        find_learner(recipe.learner).check(recipe, data)


def train_model(
    name: str,
    recipe: ModelSpec,
    data: Dataset,
    cache: Cache,
    on_round: Callback | None = None,
    executor: Executor = LOCAL,
) -> Member:
    """`on_round` follows a boosted model on the splits that choose its rounds."""
    with blaming(f"Model {name}"):
        seeds = _train_seeds(
            recipe, data.using(recipe.groups), cache, on_round, executor, whole=True
        )
    test = data.restore_test(mean([seed.test for seed in seeds if seed.test is not None]))
    return Member(
        Predictions(_valid(seeds, data), test),
        sum(seed.seconds for seed in seeds),
        seeds[0].rounds,
        seeds[0].curves,
        _importance(seeds),
        Fitted(recipe.learner, recipe.groups, [seed.files for seed in seeds]),
    )


def validate_model(
    recipe: ModelSpec,
    data: Dataset,
    cache: Cache,
    on_round: Callback | None = None,
    executor: Executor = LOCAL,
) -> list[np.ndarray]:
    """Only the `Predictions.valid` of `train_model`. Calls on one `data` share their binning."""
    with blaming("The model"):
        seeds = _train_seeds(
            recipe, data.using(recipe.groups), cache, on_round, executor, whole=False
        )
    return _valid(seeds, data)


def _train_seeds(
    recipe: ModelSpec,
    data: Dataset,
    cache: Cache,
    on_round: Callback | None,
    executor: Executor,
    whole: bool,
) -> list[Trained]:
    """Each seed has its own entry in the cache, so that an interrupted run resumes."""
    key = (identity(recipe), data.digest, own_code("boosting", "pipeline/models"))

    def cached(train: Callable[[int], Trained], offset: int) -> Trained:
        try:
            stage = "model" if whole else "validation"
            return cache.get(stage, (key, offset), partial(train, offset))
        except _CutShortError as short:
            return short.trained

    def boost(offset: int, part: Executor) -> Trained:
        watched = None if offset and part.is_remote else on_round  # Seeds run at once there.
        return cached(partial(_boost, recipe, data, watched, whole, part), offset)

    recipe = recipe.on_threads(executor.threads)
    if recipe.learner == "boosting":
        return executor.map(boost, range(recipe.seeds))
    with ExitStack() as stack:  # The crew is dismissed first.
        # Enough seeds are under way to keep every thread busy.
        under_way = max(recipe.threads, executor.slots) // len(data.plan.validated) + 2
        pool = ThreadPoolExecutor(under_way)
        stack.callback(pool.shutdown, wait=not executor.is_remote)
        crew = stack.enter_context(assemble(recipe, data, whole, executor))
        return list(pool.map(partial(cached, crew.train), range(recipe.seeds)))


class _CutShortError(Exception):
    """Carries past the cache a result that a callback ended early."""

    def __init__(self, trained: Trained) -> None:
        self.trained = trained


def _boost(
    recipe: ModelSpec,
    data: Dataset,
    on_round: Callback | None,
    whole: bool,
    executor: Executor,
    offset: int,
) -> Trained:
    answers = []

    def watch(progress: Progress) -> bool:
        answers.append(bool(on_round and on_round(progress)))
        return answers[-1]

    trained = boosted.train(recipe, data, offset, watch if on_round else None, whole, executor)
    if any(answers):
        raise _CutShortError(trained)
    return trained


def identity(recipe: ModelSpec) -> Any:
    """All that determines a seed's work, besides the data."""
    params = sorted(layered(recipe.params, {"n_jobs": None}).items())
    library = estimator.code(recipe) if recipe.estimator else None
    return (
        recipe.learner,
        params,
        recipe.estimator,
        library,
        recipe.inputs,
        recipe.bounded,
        recipe.seed,
    )


def _valid(seeds: list[Trained], data: Dataset) -> list[np.ndarray]:
    by_split = zip(*(seed.valid for seed in seeds), strict=True)
    return [data.restore_valid(mean(list(each)), split) for split, each in enumerate(by_split)]


def _importance(seeds: list[Trained]) -> dict[str, float]:
    totals = Counter[str]()
    for seed in seeds:
        for each in seed.importance:
            totals.update(each)
    total = sum(totals.values())
    return {name: value / total for name, value in totals.items()} if total > 0 else {}
