"""Models and sets of models. docs/members.md explains them."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

from pipeline.errors import UserError, check_choice
from pipeline.settings.unchecked import Unchecked

INPUTS = ["scaled", "softened", "codes", "native", "frame"]
AMOUNTS = ("work", "search")  # of a preset

ModelParams = dict[str, Any]  # They are the learner's to check.
ModelKeys = dict[str, Any]  # Some of `ModelSettings`. Layers of them are merged, and then read.


class EstimatorClass(TypedDict, total=False):
    name: str
    params: ModelParams


@dataclass
class ModelSettings:
    """What is null is taken from the model that `like` names, or else has its default."""

    like: str | None = None  # a file of conf/model/
    learner: str | None = None  # a module of pipeline/models/learners/
    # A class's name, or a class for `classifier` and one for `regressor`.
    estimator: Unchecked[str | dict[str, str | EstimatorClass] | None] = None
    params: ModelParams = field(default_factory=dict)
    inputs: str | None = None
    bounded: bool | None = None
    groups: list[str] | None = None
    without: list[str] | None = None
    seeds: int | None = None
    most_rows: int | None = None  # A preset leaves the model out on a larger table.
    most_columns: int | None = None
    cost: float | None = None  # Its work, as a multiple of what its learner expects.

    def __post_init__(self) -> None:
        if self.inputs is not None:
            check_choice("A model's inputs", self.inputs, INPUTS)
        if self.seeds is not None and (type(self.seeds) is not int or self.seeds < 1):
            raise UserError(f"A model's seeds must be a count of 1 or more, not {self.seeds!r}.")
        if self.cost is not None and not (type(self.cost) in (int, float) and self.cost > 0):
            raise UserError(f"A model's cost must be a number above 0, not {self.cost!r}.")

    def given(self) -> ModelKeys:
        return {key: value for key, value in vars(self).items() if value is not None}


@dataclass
class Preset:
    name: str = "standard"
    models: dict[str, Unchecked[ModelKeys | None]] = field(default_factory=dict)
    change: dict[str, Unchecked[ModelKeys | None]] = field(default_factory=dict)  # over `models`
    without: list[str] = field(default_factory=list)
    work: float | None = None  # beside `gbt`, in seconds of a fast core. Null trains every model.
    search: float = 0.0  # The work of a `discover` step that states none.
    blend: dict[str, Any] = field(default_factory=dict)  # some keys of `Blend`
    gbt: ModelParams = field(default_factory=dict)  # for a competition's `gbt` to refer to

    def __post_init__(self) -> None:
        for name in AMOUNTS:
            value = getattr(self, name)
            is_amount = type(value) in (int, float) and value >= 0
            if not is_amount and (name, value) != ("work", None):
                raise UserError(f"A preset's {name} must be a number from 0, not {value!r}.")


class PresetChange(TypedDict, total=False):
    """The keys of a `Preset` that a competition replaces."""

    models: dict[str, ModelKeys | None]
    change: dict[str, ModelKeys | None]
    without: list[str]
    work: float | None
    search: float
    blend: dict[str, Any]
    gbt: ModelParams
