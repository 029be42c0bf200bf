"""Some of the settings of `cv`: those that the user gave, or that a measurement proposes."""

from collections.abc import Container
from typing import TypedDict, cast


class PartialCV(TypedDict, total=False):
    """The keys mean what the fields of `Validation` do."""

    scheme: str
    n_folds: int
    repeats: int
    refit: bool
    group: str
    alike: list[str]
    radius: float
    block: int
    loose: float
    joins: dict[str, dict[str, str]]
    column: str
    time: str
    within: str
    period: str | float
    gap: str | float


def only(cv: PartialCV, names: Container[str]) -> PartialCV:
    return cast(PartialCV, {name: value for name, value in cv.items() if name in names})
