"""How the models' predictions become one."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import UserError, check_choice

METHODS = ["auto", "mean", "geometric", "rank", "weights", "hill_climb", "stack"]


@dataclass
class Blend:
    method: str = "auto"
    space: str = "auto"  # in which weights apply
    levels: list[Any] = field(default_factory=list)  # of a stack: each a stacker, or a list of them
    fallback: bool = True  # to the best member, where the blend does not beat it
    calibrate: str = "auto"
    clip: Any = "auto"  # or none, target, or [lowest, highest]
    threshold: Any = "auto"  # or none, fit, or a number
    runs: Any = None  # stored runs whose models join the blend: folders, or all
    train: bool = True  # False blends the stored runs alone.

    def __post_init__(self) -> None:
        check_choice("blend.method", self.method, METHODS)
        check_choice("blend.space", self.space, ["auto", "plain", "log"])
        check_choice("blend.calibrate", self.calibrate, ["auto", "none", "platt", "isotonic"])
        if self.levels and self.method != "stack":
            raise UserError(f"blend.levels is for blend=stack, not {self.method}.")
        if not self.train and not self.runs:
            raise UserError("blend.train=false needs blend.runs, the stored runs to blend.")
        if not _is_range(self.clip) and self.clip not in ("auto", "none", "target"):
            raise UserError(
                f"blend.clip must be auto, none, target or [lowest, highest], not {self.clip}."
            )
        is_probability = isinstance(self.threshold, float) and 0 < self.threshold < 1
        if not is_probability and self.threshold not in ("auto", "none", "fit"):
            raise UserError(
                f"blend.threshold must be auto, none, fit or between 0 and 1, not {self.threshold}."
            )


def _is_range(limits: Any) -> bool:
    are_numbers = isinstance(limits, list) and all(isinstance(x, int | float) for x in limits)
    return are_numbers and len(limits) == 2 and limits[0] < limits[1]
