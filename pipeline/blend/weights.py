"""Blends with one fitted weight, never negative, for each model."""

from collections.abc import Callable

import numpy as np

from pipeline.blend.averages import average
from pipeline.blend.criterion import PLAIN, Space
from pipeline.blend.cross_fit import BlendData, BlendOutput
from pipeline.blend.surrogate_losses import Loss, log_loss, minimise, squared_loss

_STEPS = [1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]
_MOST_MOVES = 20  # of each size
_LEAST_GAIN = 1e-5  # as a share of the loss


def weights(data: BlendData) -> BlendOutput:
    return weighted(data, data.criterion.space).then(data.criterion.space.leave)


def weighted(data: BlendData, space: Space) -> BlendOutput:
    """The weighted sum, still in that space. A stack starts from the same one."""
    if space not in data.remembered:
        data.remembered[space] = _combine(data, space, _best_weights)
    return data.remembered[space]


def hill_climb(data: BlendData) -> BlendOutput:
    return _combine(data, data.criterion.space, _climb_from_best).then(data.criterion.space.leave)


def _combine(
    data: BlendData, space: Space, choose: Callable[[BlendData, Space, np.ndarray], np.ndarray]
) -> BlendOutput:
    if not data.can_fit:
        return average(data, space._replace(leave=np.asarray))
    output = BlendOutput(data.train, data.test).then(space.enter)
    if data.criterion.is_scale_free:  # Each model's scores come on a scale of their own.
        spread = output.train.std(axis=1, keepdims=True)
        output = output.then(lambda values: values / np.where(spread > 0, spread, 1))
    chosen = choose(data, space, output.train)
    total = chosen.sum()
    output = output._replace(weights=chosen / total if total else chosen)
    return output.then(lambda values: np.tensordot(chosen, values, 1))


def _best_weights(data: BlendData, space: Space, values: np.ndarray) -> np.ndarray:
    if (loss := _surrogate(data, space, values)) is None:
        return _climb(data, space, values, data.equal_weights)
    flat = values.reshape(len(values), -1)

    def of_weights(chosen: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss((chosen @ flat).reshape(values.shape[1:]))
        return value, flat @ gradient.ravel()

    # The sum of weights on logits is a temperature, which is worth fitting too.
    is_free = data.criterion.is_log_loss and space is not PLAIN
    unit_sum = {"type": "eq", "fun": lambda chosen: chosen.sum() - 1, "jac": np.ones_like}
    bounds, rules = [(0, None)] * len(values), [] if is_free else [unit_sum]
    found = minimise(of_weights, data.equal_weights, "SLSQP", bounds=bounds, constraints=rules)
    chosen = np.maximum(found, 0)
    return np.asarray(chosen if is_free else chosen / chosen.sum())


def _surrogate(data: BlendData, space: Space, values: np.ndarray) -> Loss | None:
    """A smooth loss that is the metric, or that is a steadier guide to it than it is itself."""
    metric = data.criterion.metric
    if data.criterion.has_classes:
        return log_loss(data, space) if metric.judges in ("probabilities", "decisions") else None
    if metric.is_squared_error and metric.on_log_scale == (space is not PLAIN):
        return squared_loss(data, space, values.mean(axis=0))
    return None


def _climb_from_best(data: BlendData, space: Space, values: np.ndarray) -> np.ndarray:
    best = np.argmin([data.loss(model) for model in data.train])
    return _climb(data, space, values, np.eye(len(values))[best])


def _climb(data: BlendData, space: Space, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Move towards, or away from, whichever model helps the metric most, in shrinking steps."""
    current = np.tensordot(chosen, values, 1)
    loss = data.loss(space.leave(current))
    for step in _STEPS:
        for _ in range(_MOST_MOVES):
            moves = [(model, step) for model, weight in enumerate(chosen) if weight < 1]
            moves += [
                (model, -min(step, weight / (1 - weight)))
                for model, weight in enumerate(chosen)
                if 1e-9 < weight < 1 - 1e-9
            ]
            losses = [
                data.loss(space.leave(current + share * (values[model] - current)))
                for model, share in moves
            ]
            if not min(losses, default=loss) < loss - _LEAST_GAIN * abs(np.nan_to_num(loss)):
                break
            loss, (model, share) = min(losses), moves[np.argmin(losses)]
            current += share * (values[model] - current)
            chosen = chosen * (1 - share)
            chosen[model] = max(chosen[model] + share, 0)
    return chosen
