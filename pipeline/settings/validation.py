"""How the training rows are split."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import UserError, check_choice
from pipeline.settings.unchecked import Unchecked

SHUFFLED = ["plain", "stratified", "group", "stratified_group"]
ORDERED = ["forward", "origin"]
MEASURED = "auto"  # stands for another scheme, until the tables have been read
USUAL_FOLDS = 5


@dataclass
class Validation:
    scheme: str
    n_folds: int | None = None  # The usual number, once the scheme is known.
    repeats: int = 1
    inner_folds: int = 5  # across which a step that learns from labels is cross-fitted
    refit: bool | None = None
    group: str | None = None
    alike: list[str] = field(default_factory=list)  # Rows that agree in these stay together,
    radius: float = 0  # or that differ by no more than this share of their ranks.
    block: int | None = None  # So many consecutive rows stay together.
    loose: float = 0  # The share of the groups whose rows are dealt out singly.
    joins: dict[str, Any] = field(default_factory=dict)  # side tables, each with its key
    column: str | None = None
    time: str | None = None  # for the folds alone, in place of the competition's
    within: str | None = None  # Time is counted in rows, back from the last row of each of these.
    period: Unchecked[str | float | None] = None  # Durations are text, or numbers where times are.
    gap: Unchecked[str | float | None] = None
    rolling: bool = False
    horizon: Unchecked[str | float | None] = None
    origin: Unchecked[str | float | None] = None
    n_origins: int = 4
    stride: Unchecked[str | float | None] = None
    snap: bool = True  # whether origins and horizons allow for uneven steps, such as months

    def __post_init__(self) -> None:
        check_choice("cv.scheme", self.scheme, [MEASURED, *SHUFFLED, *ORDERED, "period", "column"])
        fewest = {"n_folds": 1 if self.scheme in (MEASURED, *ORDERED) else 2, "repeats": 1}
        for key, least in (fewest | {"n_origins": 1, "inner_folds": 2, "block": 1}).items():
            if (value := getattr(self, key)) is not None and value < least:
                raise UserError(f"cv.{key} must be at least {least}, not {value}.")
        for key in ("radius", "loose"):
            if not 0 <= getattr(self, key) < 1:
                raise UserError(f"cv.{key} must be from 0 to below 1, not {getattr(self, key)}.")
        if self.radius and not self.alike:
            raise UserError("cv.radius needs cv.alike, the columns in which rows look alike.")
        if self.rolling and (self.time or self.within):
            raise UserError("cv.rolling follows competition.time, not cv.time or cv.within.")
        if self.scheme == MEASURED:
            return
        self.n_folds, self.refit = self.count, bool(self.refit)
        only_for = {
            "repeats": (self.repeats > 1, SHUFFLED),
            "column": (self.column is not None, ["column"]),
            "time": (self.time is not None, ["forward", "period"]),
            "within": (self.within is not None, ["forward"]),
            "gap": (self.gap is not None, ORDERED),
            "rolling": (self.rolling, ["forward"]),
            "horizon": (self.horizon is not None, ["origin"]),
            "origin": (self.origin is not None, ["origin"]),
        }
        for key, (is_set, schemes) in only_for.items():
            if is_set and self.scheme not in schemes:
                raise UserError(f"cv.{key} is for cv={' or '.join(schemes)}, not {self.scheme}.")

    @property
    def count(self) -> int:
        """Of the folds."""
        return self.n_folds or USUAL_FOLDS
