"""Models, and sets of models."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import check_choice


@dataclass
class Model:
    learner: str = "boosting"
    params: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("A model's learner", self.learner, ["boosting", "decision_tree"])


@dataclass
class Preset:
    name: str = "standard"
