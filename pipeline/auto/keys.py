"""The keys that auto reads and decides, as typed attributes: `config.cv.scheme.decide(...)`."""

from collections.abc import Mapping
from inspect import get_annotations
from typing import Any, Generic, TypeVar, cast

from pipeline.auto.decisions import Decisions, find
from pipeline.errors import UserError, listing
from pipeline.folds.measured.partial_cv import PartialCV
from pipeline.settings.features import Step

T = TypeVar("T")


class Setting(Generic[T]):
    """One key of the config. A subclass's annotations are the keys under it."""

    def __init__(self, decisions: Decisions, key: str) -> None:
        self._decisions, self.key = decisions, key
        for name, kind in get_annotations(type(self)).items():
            setattr(self, name, kind(decisions, f"{key}.{name}"))

    def __getitem__(self, name: str) -> "Setting[object]":
        """For a name that is only known from the data, such as a feature group's."""
        return Setting(self._decisions, f"{self.key}.{name}")

    @property
    def given(self) -> T | None:
        """What the user set."""
        return cast(T | None, find(self._decisions.given, self.key))

    @property
    def is_given(self) -> bool:
        """Even as null."""
        return find(self._decisions.given, self.key, ...) is not ...

    @property
    def decided(self) -> T | None:
        """What auto chose, whatever the user set."""
        return cast(T | None, find(self._decisions.decided, self.key))

    @property
    def value(self) -> T | None:
        """What holds so far."""
        return cast(T | None, self._decisions.value(self.key))

    def decide(self, value: T, why: str) -> T:
        """Returns what holds, which is the user's value where there is one."""
        self._decisions.decide(self.key, value, why)
        return cast(T, self.value)

    def undecided(self, candidates: list[str], what: str) -> UserError:
        return UserError(f"Cannot tell which of {listing(candidates)} is {what}. Set {self.key}.")


Section = Setting[Mapping[str, Any]]


class FileKeys(Section):
    train: Setting[str | list[str]]
    test: Setting[str | None]
    sample: Setting[str | None]
    labels: Setting[str]

    @property
    def is_sample_test(self) -> bool:
        """Whether the sample submission stands in for a test file."""
        return self.test.value == self.sample.value


class CompetitionKeys(Section):
    name: Setting[str]
    files: FileKeys
    read: Section
    id: Setting[str]
    id_parts: Setting[list[str]]
    id_separator: Setting[str]
    id_start: Setting[int]
    target: Setting[str]
    targets: Setting[list[str]]
    task: Setting[str]
    metric: Setting[str]
    submit: Setting[str]
    classes: Setting[list[object] | str]
    positive: Setting[object]
    query: Setting[str]
    transform: Setting[str]
    baseline: Setting[str]
    scale: Setting[str]
    time: Setting[str]
    cutoff: Setting[str | None]
    known: Setting[str]
    columns: Setting[dict[str, str]]
    categorical: Setting[list[str]]
    drop: Setting[list[str]]


class ValidationKeys(Setting[PartialCV]):
    scheme: Setting[str]
    n_folds: Setting[int]
    repeats: Setting[int]
    refit: Setting[bool]
    group: Setting[str]
    column: Setting[str]
    time: Setting[str]
    origin: Setting[str]
    horizon: Setting[str | float]
    n_origins: Setting[int]
    stride: Setting[str | float]


class TableKeys(Setting[Any]):
    file: Setting[str | list[str]]
    read: Section
    categorical: Setting[list[str]]
    columns: Setting[dict[str, str]]
    known: Setting[str]
    static: Setting[bool]


class EngineKeys(Section):
    objective: Setting[str]
    eval_metric: Setting[str]
    num_round: Setting[int]


class ConfigBuilder(Decisions):
    def __init__(self, given: Mapping[str, object]) -> None:
        super().__init__(given)
        self.data_dir = Setting[str](self, "data_dir")
        self.memory_gb = Setting[float](self, "memory_gb")
        self.competition = CompetitionKeys(self, "competition")
        self.cv = ValidationKeys(self, "cv")
        self.tables, self.features = Section(self, "tables"), Section(self, "features")
        self.optional = Setting[list[str]](self, "optional")
        self.presets = Section(self, "presets")
        self.gbt = EngineKeys(self, "gbt")

    def table(self, name: str) -> TableKeys:
        return TableKeys(self, self.tables[name].key)

    def add_features(self, group: str, steps: Step | list[Step], why: str) -> bool:
        """False, if there are no steps or the user has left the feature group out."""
        return bool(steps and self.features[group].decide(steps, why))

    @property
    def steps(self) -> list[Step]:
        """Those that auto has chosen."""
        groups = (self.features.decided or {}).values()
        return [step for each in groups for step in (each if isinstance(each, list) else [each])]
