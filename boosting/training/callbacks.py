"""Functions that watch training, and may stop it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each round. It stops training by returning True.

    Attributes:
        iteration: The round just made, counted from 0.
        num_round: The most rounds that will be made.
        scores: By eval set and metric, as in `"validation_0-rmse"`. In `cv` each is the mean
            of the folds, as in `"valid-rmse"`.
    """

    iteration: int
    num_round: int
    scores: dict[str, float]


Callback = Callable[[Progress], bool | None]


def checked_callbacks(given: Callback | Sequence[Callback]) -> list[Callback]:
    callbacks: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not all(map(callable, callbacks)):
        raise ValueError(f"callbacks must be functions of a boosting.Progress, not {given!r}")
    return callbacks


def print_every(rounds: int) -> Callback:
    """A callback that prints the scores.

    Args:
        rounds: How many rounds lie between two lines. The first and the last are printed too.
    """

    def report(progress: Progress) -> None:
        if progress.iteration % rounds == 0 or progress.iteration == progress.num_round - 1:
            scores = (f"{name}:{score:.5f}" for name, score in progress.scores.items())
            print(f"[{progress.iteration}]", *scores, sep="\t")

    return report
