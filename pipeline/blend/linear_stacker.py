"""The default stacker: fitted weights, plus a ridge-penalised linear correction to them."""

import numpy as np

from pipeline.blend.cross_fit import Fit, Job
from pipeline.blend.surrogate_losses import log_loss, minimise, squared_loss
from pipeline.blend.weights import weighted

_PENALTY = 50.0  # in rows, so that it fades as the data grows
_CURVATURE = 0.1  # Typical of log loss. It only speeds up the search.
_TOLERANCE = 1e-5  # A step that gains less ends the search.


def linear(job: Job) -> Fit:
    """With little data this stays near the weights. With much, any class can inform any other."""
    goal = job.goal
    space = goal.log_space if goal.has_classes else goal.space
    start = weighted(job, space)
    if not job.can_fit:
        return start.then(space.leave)

    def inputs(values: np.ndarray) -> np.ndarray:
        """Logs tell unlikely classes apart, and probabilities the likely ones."""
        views = [space.enter(values), values] if goal.has_classes else [space.enter(values)]
        return np.concatenate([columns_of(view) for view in views])

    known = inputs(job.known)
    centre = (known @ job.shares)[:, None]
    known -= centre
    whitening, penalty = _whitening(job, known)
    if goal.has_classes:
        loss, unit = log_loss(job, space), 1.0
    else:
        loss = squared_loss(job, space, start.known)
        unit = np.sqrt(job.shares @ np.square(start.known - space.enter(job.target.values)))
    shape = (len(known) + 1, *start.known.shape[1:])

    def correction(flat: np.ndarray, centred: np.ndarray) -> np.ndarray:
        coefficients = unit * flat.reshape(shape)
        return np.asarray(((whitening @ coefficients[1:]).T @ centred).T + coefficients[0])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_row = loss(start.known + correction(flat, known))
        gradient = np.concatenate([by_row.sum(axis=0)[None], whitening.T @ (known @ by_row)])
        pull = (flat.reshape(shape).T * penalty).T.ravel()
        return value + float(pull @ flat) / 2, unit * gradient.ravel() + pull

    best = minimise(objective, np.zeros(shape).ravel(), "L-BFGS-B", _TOLERANCE)
    return start._replace(
        known=start.known + correction(best, known),
        wanted=start.wanted + correction(best, inputs(job.wanted) - centre),
    ).then(space.leave)


def columns_of(values: np.ndarray) -> np.ndarray:
    """Shaped (column, row), with a column for each member, or each member and class."""
    return values if values.ndim == 2 else np.concatenate(values.transpose(0, 2, 1))


def _whitening(job: Job, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Members are much alike, so the search is along their principal axes, each at its own scale.

    Gives those axes, and the penalty on the intercept and on each of them.
    """
    rooted = centred * np.sqrt(job.shares)
    covariance = rooted @ rooted.T
    spread = np.sqrt(covariance.diagonal())
    spread = np.where(spread > 1e-9, spread, np.inf)
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    ridge = _PENALTY * float(job.shares @ job.shares)
    curvature = ridge + np.maximum(variances, 0) * (_CURVATURE if job.goal.has_classes else 1)
    penalty = np.append(ridge, ridge / curvature)
    return axes / np.sqrt(curvature) / spread[:, None], penalty
