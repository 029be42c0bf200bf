"""One trial of a search: a model is cross-validated, unless its learning curve is hopeless."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Literal

import numpy as np

from boosting import Progress
from pipeline.cache.stage_cache import Cache
from pipeline.executors.local import LOCAL, Executor, OnRound
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import ModelSpec
from pipeline.models.stage import validate_model
from pipeline.settings.models import ModelParams

_DOUBLINGS = 4
_FIRST_CHECK = 2**_DOUBLINGS  # rounds


@dataclass(frozen=True, eq=False)
class Trial:
    params: ModelParams  # what it changes in the current config
    state: Literal["complete", "pruned", "failed"]
    score: float | None = None
    seconds: float | None = None
    error: str = ""
    valid: list[np.ndarray] = field(default_factory=list, repr=False)
    # The best of its learning curve up to each round, as something to minimise.
    losses: list[float] = field(default_factory=list, repr=False)
    round_limit: int = 0

    @property
    def rounds(self) -> int | None:
        """That it ran, the wait for early stopping included."""
        return len(self.losses) or None

    @property
    def loss(self) -> float:
        return self.losses[-1] if self.losses else math.inf

    def pruned(self, to_beat: float) -> "Trial | None":
        """As it would have ended against this loss, if it would have been given up."""
        for done in range(1, len(self.losses) + 1):
            if is_hopeless(losses := self.losses[:done], self.round_limit, to_beat):
                return replace(self, state="pruned", score=None, valid=[], losses=losses)
        return None


class OutOfTime(Exception):
    pass


class _Hopeless(Exception):
    pass


def run_trial(
    params: ModelParams,
    spec: ModelSpec,
    data: Dataset,
    to_beat: float,
    seconds: float,  # that are left, since a worker has a clock of its own
    show: OnRound | None = None,
    executor: Executor = LOCAL,
) -> Trial:
    """Not yet scored."""
    start, calls, round_limit = time.monotonic(), count(), 0
    sign = -1 if spec.learner.maximizes(spec, data) else 1
    losses: list[float] = []

    def on_round(state: Progress) -> None:
        nonlocal round_limit
        if show:
            show(state)
        if time.monotonic() - start > seconds:
            raise OutOfTime
        # The curve is the first seed's. It counts its rounds from 0 again for the others.
        if state.scores and next(calls) == state.iteration:
            losses.append(min([*losses[-1:], sign * [*state.scores.values()][-1]]))
            if is_hopeless(losses, round_limit := state.num_round, to_beat):
                raise _Hopeless

    try:
        # The trial is cached as a whole, as cached predictions would come without a curve.
        valid = validate_model(spec, data, Cache(Path(), limit=0), on_round, executor)
        trial = Trial(params, "complete", valid=valid)
    except _Hopeless:
        trial = Trial(params, "pruned")
    return replace(trial, seconds=time.monotonic() - start, losses=losses, round_limit=round_limit)


def is_hopeless(losses: Sequence[float], num_round: int, to_beat: float) -> bool:
    """Whether a curve will not reach the best so far. `losses` is its lowest up to each round.

    The curve is continued a doubling of the rounds at a time. Each doubling gains at least as
    much as the last did, which flatters a curve that is levelling off. Where the gains are still
    growing, as under a small eta, they go on growing, up to a straight line. A metric of ranks
    often pauses before it improves again, so the last few doublings' mean gain is a floor.
    """
    done = len(losses)
    if done < _FIRST_CHECK or done % 4:
        return False
    quarter, half, loss = losses[done // 4 - 1], losses[done // 2 - 1], losses[-1]
    earlier, gain = quarter - half, half - loss
    growth = min(max(gain / earlier, 1.0), 2.0) if earlier > 0 else 2.0
    if (usual := (losses[done // _FIRST_CHECK - 1] - loss) / _DOUBLINGS) > gain:
        gain, growth = usual, 1.0
    while done < num_round:
        gain *= growth
        loss -= gain * min(1.0, math.log2(num_round / done))
        done *= 2
    return loss > to_beat
