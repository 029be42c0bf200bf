"""The parameter values that a search may try."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import optuna

from pipeline.errors import UserError, check_choice
from pipeline.settings.models import ModelParams


class Range(NamedTuple):
    """Of whole numbers, if both ends are."""

    low: float
    high: float
    log: bool = False

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def draw(self, name: str, trial: optuna.Trial) -> float:
        if self.is_whole:
            return trial.suggest_int(name, int(self.low), int(self.high), log=self.log)
        return self._rounded(trial.suggest_float(name, self.low, self.high, log=self.log))

    def points(self, count: int) -> list[float]:
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, count).tolist()
        return list(dict.fromkeys(map(round if self.is_whole else self._rounded, values)))

    def _rounded(self, value: float) -> float:
        """To the digits that people read, so that a table of trials shows the values used."""
        return float(min(max(float(f"{value:.4g}"), self.low), self.high))


class Choices(NamedTuple):
    values: list[object]

    def draw(self, name: str, trial: optuna.Trial) -> object:
        # By position, as Optuna takes no choice that is itself a list, such as a net's layers.
        return self.values[trial.suggest_categorical(name, range(len(self.values)))]

    def points(self, count: int) -> list[object]:
        return self.values


Space = dict[str, Range | Choices]


def read_space(given: Mapping[str, object]) -> Space:
    return {name: _read(f"tune.space.{name}", values) for name, values in given.items()}


def grid_size(space: Space, count: int) -> int:
    return math.prod(len(each.points(count)) for each in space.values())


def grid_points(space: Space, count: int, seed: int) -> Iterator[ModelParams]:
    """Each once, in a random order, so that a search cut short has seen all of every axis."""
    axes = {name: each.points(count) for name, each in space.items()}
    sizes, random = [len(axis) for axis in axes.values()], np.random.default_rng(seed)
    seen: set[tuple[int, ...]] = set()
    while len(seen) < math.prod(sizes):
        if (places := tuple(random.integers(sizes))) not in seen:
            seen.add(places)
            yield {name: axes[name][place] for name, place in zip(axes, places, strict=True)}


def _read(key: str, given: object) -> Range | Choices:
    if given == []:
        raise UserError(f"{key} lists no value.")
    if not isinstance(given, Mapping):
        return Choices(given if isinstance(given, list) else [given])
    for name in given:
        check_choice(f"{key} (a key of a range)", str(name), Range._fields)
    ends = [given.get("low"), given.get("high")]
    if not all(type(end) in (int, float) and math.isfinite(end or 0) for end in ends):
        raise UserError("a range needs two numbers, as in {low: 0.1, high: 1.0}.", key=key)
    result = Range(**given)
    if result.low > result.high or (result.log and result.low <= 0):
        raise UserError("low must not exceed high, and must be above 0 on a log scale.", key=key)
    return result
