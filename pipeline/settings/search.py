"""Searches over feature groups, over new features and over parameters."""

import math
from dataclasses import dataclass, field

from pipeline.errors import UserError, check_choice
from pipeline.settings.unchecked import Unchecked


@dataclass
class Ablation:
    method: str = "drop"
    groups: list[str] = field(default_factory=list)  # to test; by default, all that are not kept
    keep: list[str] = field(default_factory=list)  # in every model

    def __post_init__(self) -> None:
        check_choice("ablate.method", self.method, ["drop", "add", "greedy"])
        for name in self.keep:
            if name in self.groups:
                raise UserError(f"{name!r} is in both ablate.groups and ablate.keep.")


@dataclass
class Discovery:
    work: float = 60.0  # of all its searches, in seconds of a fast core
    columns: list[str] | None = None  # that candidates are made from; by default, the model's
    families: list[str] | None = None
    coordinates: Unchecked[list[list[str]] | None] = None  # by default, found by their names
    drop: bool = True  # whether to leave out columns that hurt

    def __post_init__(self) -> None:
        if not 0 < self.work < math.inf:
            raise UserError(f"discover.work must be more than 0, not {self.work}.")


@dataclass
class Tuning:
    method: str = "tpe"
    trials: int | None = None  # beside the current config: 30, or all of one's own grid
    minutes: float | None = None
    prune: bool = True
    space: Unchecked[dict[str, object] | None] = None  # by parameter: a list, a range or a value
    max_rounds: int | None = None  # 5,000 in the default space, and otherwise the model's own
    points: int = 3  # that a grid takes from each range

    def __post_init__(self) -> None:
        check_choice("tune.method", self.method, ["grid", "random", "tpe"])
        for key, above in {"trials": 0, "minutes": 0, "max_rounds": 0, "points": 1}.items():
            if (value := getattr(self, key)) is not None and not value > above:
                raise UserError(f"tune.{key} must be more than {above}, not {value}.")
        if not isinstance(self.space, dict | None):
            raise UserError("tune.space must map parameters to values, as in {max_depth: [4, 6]}.")
