"""The interface of a learner, which carries its own traits so that nothing tests its name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from pipeline.cache.fingerprints import digest, own_code
from pipeline.cache.stage_cache import Cache
from pipeline.executors.local import LOCAL, Executor, OnRound
from pipeline.featurize.dataset import Dataset
from pipeline.models.params import layered
from pipeline.models.results import FittedModel, SeedResult, predict
from pipeline.settings import Settings
from pipeline.settings.models import ModelParams


@dataclass(frozen=True)
class ModelSpec:
    """One model of a run, with every layer of the config applied."""

    learner: "Learner"
    params: ModelParams
    groups: list[str]
    seeds: int = 1
    estimator: str | None = None
    inputs: str = "frame"
    bounded: bool = False
    seed: int = 0  # The first. A boosted model has it, and its threads, among its parameters.
    # What follows changes no prediction.
    threads: int = 1
    is_optional: bool = False  # A preset can do without it.
    is_shipped: bool = False  # as to its class and parameters
    most_rows: int | None = None
    most_columns: int | None = None
    is_raced: bool = False  # It is trained only if a preset's work suffices, and if it helps.
    cost: float = 1.0  # Its work, as a multiple of what its learner expects.

    def on(self, executor: Executor) -> "ModelSpec":
        return self if executor.threads is None else self.learner.on_threads(self, executor.threads)

    def cache_key(self) -> object:
        """All that determines a seed's work, besides the data and Foldwise's own code."""
        params, learner = sorted(layered(self.params, {"n_jobs": None}).items()), self.learner
        options = self.estimator, self.inputs, self.bounded, self.seed
        return learner.name, learner.outside_code(self), params, options


@dataclass(eq=False)
class TrainingJob:
    """One model to cross-validate, with each of its seeds."""

    spec: ModelSpec
    data: Dataset  # with the model's feature groups alone
    cache: Cache
    predicts_test: bool  # or else it is only validated
    on_round: OnRound | None
    executor: Executor
    key: str = ""  # In the cache. It is made at once, since a user's file may be edited meanwhile.

    def __post_init__(self) -> None:
        self.key = self.key or digest(self.spec.cache_key(), self.data.digest, own_code())

    def for_worker(self) -> Self:
        """Without what stays on the driver."""
        return replace(self, on_round=None, executor=LOCAL)

    def cached(self, train: Callable[[int], SeedResult], offset: int) -> SeedResult:
        """`train(offset)`. Each seed has its own entry, so that an interrupted run resumes."""
        stage = "model" if self.predicts_test else "validation"
        return self.cache.get(stage, (self.key, offset), partial(train, offset))

    def result(self, split: int, model: FittedModel, valid: list[np.ndarray]) -> SeedResult:
        """Of one split, whose model is kept if it predicts test."""
        if not self.predicts_test or split not in (data := self.data).predicting_splits:
            return SeedResult(valid)
        test = predict(model, data.features.test.of(split), data.target, data.test_margin)
        return SeedResult(valid, test, {split: model.encode()}, [model.importance()])


@dataclass(frozen=True)
class Learner(ABC):
    """An algorithm. Most fit one split at a time, and so derive from `PerSplitLearner`.

    It refuses what it cannot do by raising a `UserError` or a `ValueError`.
    """

    name: str  # of its module

    # The `inputs` that it can preprocess columns into, its default first. With none, it reads the
    # feature frame itself, and a model may set neither `inputs` nor `bounded`.
    inputs: ClassVar[tuple[str, ...]] = ()
    is_bounded: ClassVar[bool] = False  # the default of `bounded`
    takes_margin: ClassVar[bool] = False  # Whether it can start from a base margin.
    takes_estimator: ClassVar[bool] = False  # Whether it runs a class that the config names.

    @abstractmethod
    def train(self, job: TrainingJob) -> list[SeedResult]:
        """A result for each seed."""

    @abstractmethod
    def decode(self, content: bytes) -> FittedModel:
        """The inverse of `FittedModel.encode`."""

    @abstractmethod
    def check(self, spec: ModelSpec, data: Dataset) -> None:
        """Refuse wrong parameters and unsuitable data, before any model is trained."""

    def resolve_params(self, settings: Settings, name: str, own: ModelParams) -> ModelParams:
        """The parameters of the model of this name, from its own and the run's."""
        return layered(own)

    def check_shared(self, settings: Settings, specs: list[ModelSpec]) -> None:
        """Refuse a setting that its models share, if none of those in the run can use it."""
        return

    def suits(self, spec: ModelSpec, data: Dataset) -> bool:
        """Whether a preset should keep the model for this data."""
        return True

    def work(self, spec: ModelSpec, data: Dataset, rows: int) -> float:
        """About how many seconds one fit on so many rows takes on a fast core. It is a formula
        and never a measurement, so that a preset trains the same models on every machine."""
        return rows * data.features.width / 1e6

    def draft(self, spec: ModelSpec, data: Dataset) -> ModelSpec:
        """A rougher model for about a third of the work, which shows whether this one can help."""
        return spec

    def can_be_monotone(self, spec: ModelSpec) -> bool:
        return False

    def outside_code(self, spec: ModelSpec) -> object:
        """For the cache's keys: what identifies the libraries and files that it runs or reads."""
        return None

    def on_threads(self, spec: ModelSpec, threads: int) -> ModelSpec:
        """For a worker, which has other cores than the driver."""
        return replace(spec, threads=threads)

    def default_space(self, spec: ModelSpec) -> Mapping[str, object]:
        """What `command=tune` searches if the user gives no `tune.space`, written like that key."""
        return {}

    def round_limit(self, spec: ModelSpec, rounds: int) -> ModelParams:
        """The parameters that make it stop early, within so many rounds. Empty if it cannot."""
        return {}

    def maximizes(self, spec: ModelSpec, data: Dataset) -> bool:
        """The direction of the last score that it reports to `TrainingJob.on_round`."""
        return False
