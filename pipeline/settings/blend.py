"""How the models' predictions become one."""

from dataclasses import dataclass, field
from typing import Literal

from pipeline.errors import UserError, check_choice
from pipeline.settings.models import ModelKeys
from pipeline.settings.unchecked import Unchecked

METHODS = ["auto", "mean", "geometric", "rank", "weights", "hill_climb", "stack"]

Stacker = str | ModelKeys  # the name of a method or of a shipped model, or else a model


@dataclass
class Blend:
    method: str = "auto"
    space: str = "auto"  # in which weights apply
    levels: list[Unchecked[Stacker | list[Stacker]]] = field(default_factory=list)  # of a stack
    fallback: bool = True  # to the best model, where the blend does not beat it
    calibrate: str = "auto"
    clip: Unchecked[Literal["auto", "none", "target"] | list[float]] = "auto"  # [lowest, highest]
    threshold: Unchecked[Literal["auto", "none", "fit"] | float] = "auto"
    runs: Unchecked[str | list[str] | None] = None  # whose models join the blend: folders, or all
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


def _is_range(limits: object) -> bool:
    match limits:
        case [int() | float() as lowest, int() | float() as highest]:
            return lowest < highest
    return False
