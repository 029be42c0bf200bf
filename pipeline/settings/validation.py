"""How the training rows are split."""

from dataclasses import dataclass
from typing import Any

from pipeline.errors import UserError, check_choice

SHUFFLED = ["plain", "stratified", "group", "stratified_group"]
ORDERED = ["forward", "origin"]


@dataclass
class Validation:
    scheme: str
    n_folds: int = 5
    repeats: int = 1
    inner_folds: int = 5  # across which a step that learns from labels is cross-fitted
    refit: bool = False
    group: str | None = None
    column: str | None = None
    period: Any = None  # Durations are text, or numbers where times are.
    gap: Any = None
    rolling: bool = False
    horizon: Any = None
    origin: Any = None
    n_origins: int = 4
    stride: Any = None

    def __post_init__(self) -> None:
        check_choice("cv.scheme", self.scheme, [*SHUFFLED, *ORDERED, "period", "column"])
        fewest = {"n_folds": 1 if self.scheme in ORDERED else 2, "repeats": 1, "n_origins": 1}
        for key, least in (fewest | {"inner_folds": 2}).items():
            if getattr(self, key) < least:
                raise UserError(f"cv.{key} must be at least {least}, not {getattr(self, key)}.")
        only_for = {
            "repeats": (self.repeats > 1, SHUFFLED),
            "column": (self.column is not None, ["column"]),
            "gap": (self.gap is not None, ORDERED),
            "rolling": (self.rolling, ["forward"]),
            "horizon": (self.horizon is not None, ["origin"]),
            "origin": (self.origin is not None, ["origin"]),
        }
        for key, (is_set, schemes) in only_for.items():
            if is_set and self.scheme not in schemes:
                raise UserError(f"cv.{key} is for cv={' or '.join(schemes)}, not {self.scheme}.")
