"""Models and sets of models. docs/members.md explains them."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import UserError, check_choice

INPUTS = ["scaled", "softened", "codes", "native", "frame"]


@dataclass
class ModelSettings:
    """What is null is taken from the model that `like` names, or else has its default."""

    like: str | None = None  # a file of conf/model/
    learner: str | None = None  # a module of pipeline/models/learners/
    estimator: Any = None  # a class's name, or one for `classifier` and one for `regressor`
    params: dict[str, Any] = field(default_factory=dict)
    inputs: str | None = None
    bounded: bool | None = None
    groups: list[str] | None = None
    without: list[str] | None = None
    seeds: int | None = None
    most_rows: int | None = None  # A preset leaves the model out on a larger table.
    most_columns: int | None = None

    def __post_init__(self) -> None:
        if self.inputs is not None:
            check_choice("A model's inputs", self.inputs, INPUTS)
        if self.seeds is not None and (type(self.seeds) is not int or self.seeds < 1):
            raise UserError(f"A model's seeds must be a count of 1 or more, not {self.seeds!r}.")


@dataclass
class Preset:
    name: str = "standard"
    models: dict[str, Any] = field(default_factory=dict)
    change: dict[str, Any] = field(default_factory=dict)  # laid over `models`
    without: list[str] = field(default_factory=list)
    blend: dict[str, Any] = field(default_factory=dict)
    gbt: dict[str, Any] = field(default_factory=dict)  # for a competition's `gbt` to refer to
