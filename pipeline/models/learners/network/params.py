"""A network's parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.errors import check_choice

_LEAST_COUNTS = {"epochs": 1, "members": 1, "batch_size": 1, "bins": 2, "embedding": 0}


@dataclass(frozen=True)
class NetworkParams:
    layers: Sequence[int] = (80, 80, 80)
    activation: str = "gelu"
    embedding: int = 4
    bins: int = 48
    dropout: float = 0.1
    input_dropout: float = 0.0
    epochs: int | None = None  # None: as many as held-out rows gain from
    members: int | None = None  # None: as many as `effort` pays for, or one for stated epochs
    effort: float = 1.0
    batch_size: int | None = None  # None: it grows with the rows
    optimizer: str = "soap"
    learning_rate: float = 0.01
    weight_decay: float = 0.12

    def __post_init__(self) -> None:
        layers = self.layers
        if not isinstance(layers, list | tuple) or not all(_is_count(n, 1) for n in layers):
            raise ValueError(f"layers must list the hidden layers' widths, not {layers!r}")
        check_choice("activation", self.activation, ["gelu", "relu"])
        check_choice("optimizer", self.optimizer, ["soap", "adam"])
        for name, least in _LEAST_COUNTS.items():
            if (value := getattr(self, name)) is not None and not _is_count(value, least):
                raise ValueError(f"{name} must be a whole number from {least}, not {value!r}")
        for name in ("dropout", "input_dropout", "learning_rate", "weight_decay"):
            if type(value := getattr(self, name)) not in (int, float) or not 0 <= value < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}")
        if type(self.effort) not in (int, float) or not 0 < self.effort < math.inf:
            raise ValueError(f"effort must be a number above 0, not {self.effort!r}")


def _is_count(value: object, least: int) -> bool:
    return type(value) is int and value >= least
