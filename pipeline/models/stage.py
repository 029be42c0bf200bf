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
from pipeline.models.learner import SeedResult, find_learner, mean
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


def suitable_models(specs: Mapping[str, ModelSpec], data: Dataset) -> dict[str, ModelSpec]:
    """Less those of a preset that this table is too large for, or whose weights they refuse."""
    rows = max(len(split.train) for split in data.plan.splits)

    def suits(spec: ModelSpec) -> bool:
        columns = sum(len(data.features.groups[group]) for group in spec.groups)
        return (
            rows <= (spec.most_rows or rows)
            and 0 < columns <= (spec.most_columns or columns)
            and (spec.estimator is None or estimator.serves(spec, data))
        )

    kept = {}
    for name, spec in specs.items():
        with blaming(f"Model {name}"):
            if not spec.is_optional or suits(spec):
                kept[name] = spec
    return kept


def check_model(name: str, spec: ModelSpec, data: Dataset) -> None:
    """Refuse a model that does not suit the data, before any other has been trained."""
    with blaming(f"Model {name}"):
        data = data.using(spec.groups)
        _ = data.features.train
        if data.train_margin is not None and spec.learner != "boosting":
            raise UserError(f"learner={spec.learner} cannot start from competition.base_margin")
        find_learner(spec.learner).check(spec, data)


def train_model(
    name: str,
    spec: ModelSpec,
    data: Dataset,
    cache: Cache,
    on_round: Callback | None = None,
    executor: Executor = LOCAL,
) -> Member:
    """`on_round` follows a boosted model on the splits that choose its rounds."""
    with blaming(f"Model {name}"):
        seeds = _train_seeds(
            spec, data.using(spec.groups), cache, on_round, executor, predicts_test=True
        )
    test = data.restore_test(mean([seed.test for seed in seeds if seed.test is not None]))
    return Member(
        Predictions(_valid(seeds, data), test),
        sum(seed.seconds for seed in seeds),
        seeds[0].rounds,
        seeds[0].curves,
        _importance(seeds),
        Fitted(spec.learner, spec.groups, [seed.files for seed in seeds]),
    )


def validate_model(
    spec: ModelSpec,
    data: Dataset,
    cache: Cache,
    on_round: Callback | None = None,
    executor: Executor = LOCAL,
) -> list[np.ndarray]:
    """Only the `Predictions.valid` of `train_model`. Calls on one `data` share their binning."""
    with blaming("The model"):
        seeds = _train_seeds(
            spec, data.using(spec.groups), cache, on_round, executor, predicts_test=False
        )
    return _valid(seeds, data)


def _train_seeds(
    spec: ModelSpec,
    data: Dataset,
    cache: Cache,
    on_round: Callback | None,
    executor: Executor,
    predicts_test: bool,
) -> list[SeedResult]:
    """Each seed has its own entry in the cache, so that an interrupted run resumes."""
    key = (identity(spec), data.digest, own_code("boosting", "pipeline/models"))

    def cached(train: Callable[[int], SeedResult], offset: int) -> SeedResult:
        try:
            stage = "model" if predicts_test else "validation"
            return cache.get(stage, (key, offset), partial(train, offset))
        except _CutShortError as short:
            return short.trained

    def boost(offset: int, part: Executor) -> SeedResult:
        watched = None if offset and part.is_remote else on_round  # Seeds run at once there.
        return cached(partial(_boost, spec, data, watched, predicts_test, part), offset)

    spec = spec.on_threads(executor.threads)
    if spec.learner == "boosting":
        return executor.map(boost, range(spec.seeds))
    with ExitStack() as stack:  # The crew is dismissed first.
        # Enough seeds are under way to keep every thread busy.
        under_way = max(spec.threads, executor.slots) // len(data.plan.validated) + 2
        pool = ThreadPoolExecutor(under_way)
        stack.callback(pool.shutdown, wait=not executor.is_remote)
        crew = stack.enter_context(assemble(spec, data, predicts_test, executor))
        return list(pool.map(partial(cached, crew.train), range(spec.seeds)))


class _CutShortError(Exception):
    """Carries past the cache a result that a callback ended early."""

    def __init__(self, trained: SeedResult) -> None:
        self.trained = trained


def _boost(
    spec: ModelSpec,
    data: Dataset,
    on_round: Callback | None,
    predicts_test: bool,
    executor: Executor,
    offset: int,
) -> SeedResult:
    answers = []

    def watch(progress: Progress) -> bool:
        answers.append(bool(on_round and on_round(progress)))
        return answers[-1]

    trained = boosted.train(
        spec, data, offset, watch if on_round else None, predicts_test, executor
    )
    if any(answers):
        raise _CutShortError(trained)
    return trained


def identity(spec: ModelSpec) -> Any:
    """All that determines a seed's work, besides the data."""
    params = sorted(layered(spec.params, {"n_jobs": None}).items())
    library = estimator.code(spec) if spec.estimator else None
    return (
        spec.learner,
        params,
        spec.estimator,
        library,
        spec.inputs,
        spec.bounded,
        spec.seed,
    )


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
