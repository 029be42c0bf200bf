"""How long to train, and how many perceptrons.

Scouts hold out some rows each, and train until those stop gaining. A smooth table spends all the
effort on that. A noisy one stops within a few epochs, and the rest pays for more members.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.models.learners.network.params import NetworkParams
from pipeline.models.learners.network.perceptron import Perceptron, total_loss
from pipeline.models.learners.network.trainee import Lesson, Trainee, count_batches

_EPOCHS, _USUAL_ROWS, _MOST_EPOCHS = 80, 4096, 160  # of all members, at an effort of 1
_MOST_MEMBERS, _MOST_SCOUTS = 8, 2  # likewise, and they grow with the effort's root
_PARTS, _ENOUGH_HELD, _MOST_HELD = 6, 2000, 10_000
_WARM_UP = 0.15  # The share of a cycle in which the learning rate rises.
_SCOUT_WARM_UP, _FIRST_CHECK, _LEAST_PATIENCE = 24, 8, 96  # steps
_CHECK_GROWTH, _PATIENCE = 1.2, 1.8  # as multiples of the steps so far, and of the best number
_COOLING = 0.3  # The steps in which a scout's rate falls to 0, as a share of those before.
_STRETCH = 1.5  # A cycle needs more steps than a scout, whose rate stays at the peak.


class Scouting(NamedTuple):
    members: list[Perceptron]
    best: int  # steps of each
    spent: int  # steps of all


def most_steps(params: NetworkParams, rows: int) -> int:
    """Of all members together."""
    if params.epochs is not None:
        return params.epochs * count_batches(params, rows) * (params.members or 1)
    epochs = min(_EPOCHS * math.sqrt(_USUAL_ROWS / rows), _MOST_EPOCHS)
    return math.ceil(params.effort * epochs * count_batches(params, rows))


def train(lesson: Lesson, seed: int) -> list[Perceptron]:
    params, random, rows = lesson.params, np.random.default_rng(seed), len(lesson.examples.labels)
    budget, count = most_steps(params, rows), params.members or 1
    steps = math.ceil(budget / count)
    if params.epochs is not None or rows < _PARTS:
        return [_cycle(lesson, random, steps) for _ in range(count)]
    growth, size = max(1.0, math.sqrt(params.effort)), min(rows // _PARTS, _MOST_HELD)
    scouts = min(math.ceil(_ENOUGH_HELD / size), round(_MOST_SCOUTS * growth), _PARTS)
    scouts = min(scouts, params.members or scouts)
    held = random.permutation(rows)[: scouts * size].reshape(scouts, size)
    members, best, spent = _scout(lesson, random, held, budget // max(count, scouts))
    steps = min(steps, math.ceil(_STRETCH * best))
    affordable = min(round(_MOST_MEMBERS * growth), scouts + (budget - spent) // steps)
    more = (params.members or affordable) - scouts
    return members + [_cycle(lesson, random, steps) for _ in range(more)]


def _cycle(lesson: Lesson, random: np.random.Generator, steps: int) -> Perceptron:
    """On all rows, with a learning rate that rises and then falls to 0."""
    trainee, done = Trainee(lesson, random), np.arange(1, steps + 1) / (steps + 1)
    trainee.learn(np.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))
    return trainee.as_perceptron(trainee.optimizer.values)


def _scout(lesson: Lesson, random: np.random.Generator, held: np.ndarray, most: int) -> Scouting:
    """A scout for each row of `held`, and at most so many steps for each.

    Their running averages are scored, which stand for what cooling would make of them. They stop
    together, go back to their best step, and cool down on all rows, so that none goes unlearnt.
    """
    scouts = [Trainee(lesson, random) for _ in held]
    for scout, rows in zip(scouts, held, strict=True):
        scout.hold_out(rows)
    last, done, best, least = max(1, int(most / (1 + _COOLING))), 0, 0, math.inf
    while done < min(last, _PATIENCE * best + _LEAST_PATIENCE):
        until, loss = min(last, int(done * _CHECK_GROWTH) + _FIRST_CHECK), 0.0
        for scout, rows in zip(scouts, held, strict=True):
            scout.learn(np.minimum(1, np.arange(done + 1, until + 1) / _SCOUT_WARM_UP))
            average = scout.as_perceptron(scout.optimizer.average)
            loss += total_loss(average, lesson.params.activation, lesson.examples, rows)
        done = until
        if not best or loss < least:
            best, least, kept = done, loss, [each.optimizer.values.copy() for each in scouts]
    cooling = math.ceil(_COOLING * best)
    for scout, values in zip(scouts, kept, strict=True):
        scout.optimizer.values[:] = values
        scout.hold_out()
        scout.learn(np.linspace(min(1, best / _SCOUT_WARM_UP), 0, cooling + 2)[1:-1])
    members = [each.as_perceptron(each.optimizer.values) for each in scouts]
    return Scouting(members, best, len(scouts) * (done + cooling))
