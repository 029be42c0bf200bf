"""Blends with one fitted weight, never negative, for each member."""

from collections.abc import Callable

import numpy as np

from pipeline.blend.averages import average
from pipeline.blend.criterion import PLAIN, Space
from pipeline.blend.cross_fit import Fit, Job
from pipeline.blend.surrogate_losses import Loss, log_loss, minimise, squared_loss

_STEPS = [1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]
_MOST_MOVES = 20  # of each size
_LEAST_GAIN = 1e-5  # as a share of the loss


def weights(job: Job) -> Fit:
    return weighted(job, job.goal.space).then(job.goal.space.leave)


def weighted(job: Job, space: Space) -> Fit:
    """The weighted sum, still in that space. A stack starts from the same one."""
    if space not in job.remembered:
        job.remembered[space] = _combine(job, space, _best_weights)
    return job.remembered[space]


def hill_climb(job: Job) -> Fit:
    return _combine(job, job.goal.space, _climb_from_best).then(job.goal.space.leave)


def _combine(job: Job, space: Space, choose: Callable[[Job, Space, np.ndarray], np.ndarray]) -> Fit:
    if not job.can_fit:
        return average(job, space._replace(leave=np.asarray))
    fit = Fit(job.known, job.wanted).then(space.enter)
    if job.goal.task == "ranking" and job.goal.kind == "order":  # Scores come on any scale.
        spread = fit.known.std(axis=1, keepdims=True)
        fit = fit.then(lambda values: values / np.where(spread > 0, spread, 1))
    chosen = choose(job, space, fit.known)
    total = chosen.sum()
    fit = fit._replace(weights=chosen / total if total else chosen)
    return fit.then(lambda values: np.tensordot(chosen, values, 1))


def _best_weights(job: Job, space: Space, values: np.ndarray) -> np.ndarray:
    equal = np.full(len(values), 1 / len(values))
    if (loss := _stand_in(job, space, values)) is None:
        return _climb(job, space, values, equal)
    flat = values.reshape(len(values), -1)

    def of_weights(chosen: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss((chosen @ flat).reshape(values.shape[1:]))
        return value, flat @ gradient.ravel()

    # The sum of weights on logits is a temperature, which is worth fitting too.
    is_free = job.goal.kind == "logloss" and job.goal.has_classes and space is not PLAIN
    unit_sum = {"type": "eq", "fun": lambda chosen: chosen.sum() - 1, "jac": np.ones_like}
    bounds, rules = [(0, None)] * len(values), [] if is_free else [unit_sum]
    chosen = np.maximum(minimise(of_weights, equal, "SLSQP", bounds=bounds, constraints=rules), 0)
    return np.asarray(chosen if is_free else chosen / chosen.sum())


def _stand_in(job: Job, space: Space, values: np.ndarray) -> Loss | None:
    """A smooth loss that is the metric, or that is a steadier guide to it than it is itself."""
    goal = job.goal
    if goal.has_classes and goal.kind in ("logloss", "decision"):
        return log_loss(job, space)
    if goal.kind == ("squared" if space is PLAIN else "rmsle") and not goal.has_classes:
        return squared_loss(job, space, values.mean(axis=0))
    return None


def _climb_from_best(job: Job, space: Space, values: np.ndarray) -> np.ndarray:
    best = np.argmin([job.loss(member) for member in job.known])
    return _climb(job, space, values, np.eye(len(values))[best])


def _climb(job: Job, space: Space, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Move towards, or away from, whichever member helps the metric most, in shrinking steps."""
    current = np.tensordot(chosen, values, 1)
    loss = job.loss(space.leave(current))
    for step in _STEPS:
        for _ in range(_MOST_MOVES):
            moves = [(member, step) for member, weight in enumerate(chosen) if weight < 1]
            moves += [
                (member, -min(step, weight / (1 - weight)))
                for member, weight in enumerate(chosen)
                if 1e-9 < weight < 1 - 1e-9
            ]
            losses = [
                job.loss(space.leave(current + share * (values[member] - current)))
                for member, share in moves
            ]
            if not min(losses, default=loss) < loss - _LEAST_GAIN * abs(np.nan_to_num(loss)):
                break
            loss, (member, share) = min(losses), moves[np.argmin(losses)]
            current += share * (values[member] - current)
            chosen = chosen * (1 - share)
            chosen[member] = max(chosen[member] + share, 0)
    return chosen
