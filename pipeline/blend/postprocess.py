"""Post-processing: calibration, thresholds, clipping, and rounding to decisions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.blend.criterion import LOGIT, SOFTMAX, Criterion
from pipeline.blend.cross_fit import BlendData, BlendOutput
from pipeline.blend.surrogate_losses import log_loss, minimise
from pipeline.submission import decision_point

_THRESHOLDS = 199
_MOST_PASSES = 5


class Postprocessor(NamedTuple):
    name: str
    apply: Callable[[BlendData, BlendOutput], BlendOutput]
    is_optional: bool = False  # Kept only where it improves the cross-validated score.


def choose_postprocessors(criterion: Criterion, is_blend: bool) -> list[Postprocessor]:
    blend, metric, steps = criterion.settings.blend, criterion.metric, []
    is_uncalibrated = is_blend and blend.method in ("rank", "hill_climb")
    if blend.calibrate in ("platt", "isotonic"):
        steps.append(Postprocessor("calibrated", platt if blend.calibrate == "platt" else isotonic))
    elif blend.calibrate == "auto" and criterion.is_log_loss and is_uncalibrated:
        # The other fitted methods set their own temperature.
        steps.append(Postprocessor("calibrated", platt, True))

    decide = {"binary": _threshold, "multiclass": _class_offsets}.get(criterion.task, _ratings)
    is_judged = criterion.scores_decisions and metric.threshold is None
    is_judged &= criterion.has_classes or metric.is_ordinal
    is_judged |= metric.judges is None and criterion.settings.competition.submit == "label"
    if blend.threshold != "none" and (blend.threshold != "auto" or is_judged):
        steps.append(Postprocessor("thresholded", decide, blend.threshold == "auto"))

    # RMSLE scores a negative prediction as 0, and the submission should be what was scored.
    needs_floor = metric.on_log_scale and criterion.is_never_negative and not criterion.has_classes
    if blend.clip != "none" and (blend.clip != "auto" or needs_floor):
        steps.append(Postprocessor("clipped", _clip))
    return steps


def platt(data: BlendData, output: BlendOutput) -> BlendOutput:
    """A temperature, and an offset for each class."""
    if not data.can_fit:
        return output
    space = data.criterion.log_space
    output, loss = output.then(space.enter), log_loss(data, space)
    start = np.append(1.0, np.zeros(output.train.shape[1:]))
    ridge = 1 / len(output.train)  # or else classes that separate would get certainties

    def objective(chosen: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_row = loss(chosen[0] * output.train + chosen[1:])
        moved = chosen - start
        gradient = np.append((by_row * output.train).sum(), by_row.sum(axis=0))
        return value + ridge * float(moved @ moved) / 2, gradient + ridge * moved

    best = minimise(objective, start, "L-BFGS-B")
    return output.then(lambda margins: space.leave(best[0] * margins + best[1:]))


def isotonic(data: BlendData, output: BlendOutput) -> BlendOutput:
    """Of each class against the rest, or of a regression's target."""
    from sklearn.isotonic import IsotonicRegression

    if not data.can_fit:
        return output
    labels, weight = data.target.values, data.target.weight
    least = 1 / (len(labels) + 2)  # No number of rows proves a class impossible.
    limits = {"y_min": least, "y_max": 1 - least} if data.criterion.has_classes else {}

    def curve(predicted: np.ndarray, actual: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        model = IsotonicRegression(**limits).fit(predicted, actual, weight)
        return lambda values: np.interp(values, model.X_thresholds_, model.y_thresholds_)

    if output.train.ndim == 1:
        return output.then(curve(output.train, labels))
    curves = [curve(column, labels == n) for n, column in enumerate(output.train.T)]
    return output.then(
        lambda shares: _normalised(np.column_stack([f(shares[:, n]) for n, f in enumerate(curves)]))
    )


def _threshold(data: BlendData, output: BlendOutput) -> BlendOutput:
    """Shifts the odds so that the threshold falls where the metric and the submission decide."""
    point = np.array(decision_point(data.criterion.metric))
    margins = LOGIT.enter(output.train)

    def shifted(values: np.ndarray, cut: float) -> np.ndarray:
        return LOGIT.leave(values - cut + LOGIT.enter(point))

    if isinstance(given := data.criterion.settings.blend.threshold, float):
        cut = float(LOGIT.enter(np.array(given)))
    elif data.can_fit and len(distinct := np.unique(margins)) > 1:
        between = (distinct[1:] + distinct[:-1]) / 2
        # Even in rank, and even in odds for the sake of a rare class.
        by_rank = np.linspace(0, len(between) - 1, _THRESHOLDS).astype(int)
        by_odds = between.searchsorted(np.linspace(between[0], between[-1], _THRESHOLDS))
        cuts = np.append(LOGIT.enter(point), between[np.union1d(by_rank, by_odds)])
        seen = np.greater if data.criterion.scores_decisions else shifted  # The first is quicker.
        cut = cuts[np.argmin([data.loss(seen(margins, cut)) for cut in cuts])]
    else:
        return output
    output = output._replace(threshold=float(LOGIT.leave(np.array(cut))))
    return output.then(lambda values: shifted(LOGIT.enter(values), cut))


def _class_offsets(data: BlendData, output: BlendOutput) -> BlendOutput:
    """Scales each class's probability, which moves the borders between the likeliest classes."""

    def scaled(shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return _normalised(shares * SOFTMAX.leave(offsets))

    return _searched(data, output, scaled, np.zeros(output.train.shape[1]))


def _ratings(data: BlendData, output: BlendOutput) -> BlendOutput:
    """Stretches and shifts a regression, whose predictions shrink to the mean, then rounds it."""
    if not data.can_fit:
        return output.then(np.rint)
    labels, centre = data.target.values, output.train.mean()
    lowest, highest = labels.min(), labels.max()

    def rated(values: np.ndarray, change: np.ndarray) -> np.ndarray:
        moved = centre + change[0] + (values - centre) * np.exp(change[1])
        return np.asarray(np.rint(moved).clip(lowest, highest))

    return _searched(data, output, rated, np.zeros(2))


def _searched(
    data: BlendData,
    output: BlendOutput,
    change: Callable[[np.ndarray, np.ndarray], np.ndarray],
    best: np.ndarray,
) -> BlendOutput:
    """With the arguments of `change` that suit the metric, found one at a time."""
    if not data.can_fit:
        return output
    loss = data.loss(change(output.train, best))
    for step in (1 / 2, 1 / 4, 1 / 8, 1 / 16):
        for _ in range(_MOST_PASSES):
            before = loss
            for move in np.concatenate([np.eye(len(best)), -np.eye(len(best))]) * step:
                if (tried := data.loss(change(output.train, best + move))) < loss:
                    loss, best = tried, best + move
            if loss == before:
                break
    return output.then(lambda values: change(values, best))


def _clip(data: BlendData, output: BlendOutput) -> BlendOutput:
    limits, labels = data.criterion.settings.blend.clip, data.target.values
    if limits == "auto":
        limits = [0, np.inf]
    elif limits == "target":
        if not data.can_fit:
            return output
        limits = [labels.min(), labels.max()]
    output = output.then(lambda values: values.clip(*limits))
    return output if output.train.ndim == 1 else output.then(_normalised)


def _normalised(shares: np.ndarray) -> np.ndarray:
    return np.asarray(shares / (shares @ np.ones(shares.shape[1]))[:, None])
