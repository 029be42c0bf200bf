"""Post-processing: calibration, thresholds, clipping, and rounding to decisions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.blend.criterion import LOGIT, SOFTMAX, Criterion
from pipeline.blend.cross_fit import Fit, Job
from pipeline.blend.surrogate_losses import log_loss, minimise
from pipeline.submission import decision_point

_THRESHOLDS = 199
_MOST_PASSES = 5


class Step(NamedTuple):
    name: str
    apply: Callable[[Job, Fit], Fit]
    is_optional: bool = False  # Kept only where it improves the cross-validated score.


def choose_steps(goal: Criterion, is_blend: bool) -> list[Step]:
    blend, steps = goal.settings.blend, []
    if blend.calibrate in ("platt", "isotonic"):
        steps.append(Step("calibrated", platt if blend.calibrate == "platt" else isotonic))
    elif blend.calibrate == "auto" and goal.kind == "logloss" and goal.has_classes:
        # The other fitted methods set their own temperature.
        is_needed = is_blend and blend.method in ("rank", "hill_climb")
        steps += [Step("calibrated", platt, True)] * is_needed

    decide = {"binary": _threshold, "multiclass": _class_offsets}.get(goal.task, _ratings)
    is_judged = goal.kind == "decision" and "@" not in goal.metric.name
    is_judged &= goal.has_classes or goal.is_kappa
    is_judged |= goal.kind == "own" and goal.settings.competition.submit == "label"
    if blend.threshold != "none" and (blend.threshold != "auto" or is_judged):
        steps.append(Step("thresholded", decide, blend.threshold == "auto"))

    # RMSLE scores a negative prediction as 0, and the submission should be what was scored.
    needs_floor = goal.kind == "rmsle" and goal.is_never_negative and not goal.has_classes
    if blend.clip != "none" and (blend.clip != "auto" or needs_floor):
        steps.append(Step("clipped", _clip))
    return steps


def decided(goal: Criterion, values: np.ndarray) -> np.ndarray:
    """Numbers as the decisions that the metric takes them for. The submission labels classes."""
    if (ratings := goal.ratings) is None:
        return values
    borders = (ratings[1:] + ratings[:-1]) / 2
    if not goal.is_kappa:
        borders = np.array([decision_point(goal.settings.competition)])
    return np.asarray(ratings[borders.searchsorted(values)], np.float64)


def platt(job: Job, fit: Fit) -> Fit:
    """A temperature, and an offset for each class."""
    if not job.can_fit:
        return fit
    space = job.goal.log_space
    fit, loss = fit.then(space.enter), log_loss(job, space)
    start = np.append(1.0, np.zeros(fit.known.shape[1:]))
    ridge = 1 / len(fit.known)  # or else classes that separate would get certainties

    def objective(chosen: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_row = loss(chosen[0] * fit.known + chosen[1:])
        gradient, moved = np.append((by_row * fit.known).sum(), by_row.sum(axis=0)), chosen - start
        return value + ridge * float(moved @ moved) / 2, gradient + ridge * moved

    best = minimise(objective, start, "L-BFGS-B")
    return fit.then(lambda margins: space.leave(best[0] * margins + best[1:]))


def isotonic(job: Job, fit: Fit) -> Fit:
    """Of each class against the rest, or of a regression's target."""
    from sklearn.isotonic import IsotonicRegression

    if not job.can_fit:
        return fit
    labels, weight = job.target.values, job.target.weight
    least = 1 / (len(labels) + 2)  # No number of rows proves a class impossible.
    limits = {"y_min": least, "y_max": 1 - least} if job.goal.has_classes else {}

    def curve(predicted: np.ndarray, actual: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        model = IsotonicRegression(**limits).fit(predicted, actual, weight)
        return lambda values: np.interp(values, model.X_thresholds_, model.y_thresholds_)

    if fit.known.ndim == 1:
        return fit.then(curve(fit.known, labels))
    curves = [curve(column, labels == n) for n, column in enumerate(fit.known.T)]
    return fit.then(
        lambda shares: _normalised(np.column_stack([f(shares[:, n]) for n, f in enumerate(curves)]))
    )


def _threshold(job: Job, fit: Fit) -> Fit:
    """Shifts the odds so that the threshold falls where the metric and the submission decide."""
    point = np.array(decision_point(job.goal.settings.competition))
    margins = LOGIT.enter(fit.known)

    def shifted(values: np.ndarray, cut: float) -> np.ndarray:
        return LOGIT.leave(values - cut + LOGIT.enter(point))

    if isinstance(given := job.goal.settings.blend.threshold, float):
        cut = float(LOGIT.enter(np.array(given)))
    elif job.can_fit and len(distinct := np.unique(margins)) > 1:
        between = (distinct[1:] + distinct[:-1]) / 2
        # Even in rank, and even in odds for the sake of a rare class.
        by_rank = np.linspace(0, len(between) - 1, _THRESHOLDS).astype(int)
        by_odds = between.searchsorted(np.linspace(between[0], between[-1], _THRESHOLDS))
        cuts = np.append(LOGIT.enter(point), between[np.union1d(by_rank, by_odds)])
        seen = np.greater if job.goal.kind == "decision" else shifted  # The first is quicker.
        cut = cuts[np.argmin([job.loss(seen(margins, cut)) for cut in cuts])]
    else:
        return fit
    fit = fit._replace(threshold=float(LOGIT.leave(np.array(cut))))
    return fit.then(lambda values: shifted(LOGIT.enter(values), cut))


def _class_offsets(job: Job, fit: Fit) -> Fit:
    """Scales each class's probability, which moves the borders between the likeliest classes."""

    def scaled(shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return _normalised(shares * SOFTMAX.leave(offsets))

    return _searched(job, fit, scaled, np.zeros(fit.known.shape[1]))


def _ratings(job: Job, fit: Fit) -> Fit:
    """Stretches and shifts a regression, whose predictions shrink to the mean, then rounds it."""
    if not job.can_fit:
        return fit.then(np.rint)
    labels, centre = job.target.values, fit.known.mean()
    lowest, highest = labels.min(), labels.max()

    def rated(values: np.ndarray, change: np.ndarray) -> np.ndarray:
        moved = centre + change[0] + (values - centre) * np.exp(change[1])
        return np.asarray(np.rint(moved).clip(lowest, highest))

    return _searched(job, fit, rated, np.zeros(2))


def _searched(
    job: Job, fit: Fit, change: Callable[[np.ndarray, np.ndarray], np.ndarray], best: np.ndarray
) -> Fit:
    """With the arguments of `change` that suit the metric, found one at a time."""
    if not job.can_fit:
        return fit
    loss = job.loss(change(fit.known, best))
    for step in (1 / 2, 1 / 4, 1 / 8, 1 / 16):
        for _ in range(_MOST_PASSES):
            before = loss
            for move in np.concatenate([np.eye(len(best)), -np.eye(len(best))]) * step:
                if (tried := job.loss(change(fit.known, best + move))) < loss:
                    loss, best = tried, best + move
            if loss == before:
                break
    return fit.then(lambda values: change(values, best))


def _clip(job: Job, fit: Fit) -> Fit:
    limits = job.goal.settings.blend.clip
    if limits == "auto":
        limits = [0, np.inf]
    elif limits == "target":
        if not job.can_fit:
            return fit
        limits = [job.target.values.min(), job.target.values.max()]
    fit = fit.then(lambda values: values.clip(*limits))
    return fit if fit.known.ndim == 1 else fit.then(_normalised)


def _normalised(shares: np.ndarray) -> np.ndarray:
    return np.asarray(shares / (shares @ np.ones(shares.shape[1]))[:, None])
