"""The default stacker: fitted weights, plus a ridge-penalised linear correction to them."""

import numpy as np

from pipeline.blend.cross_fit import BlendData, BlendOutput
from pipeline.blend.surrogate_losses import log_loss, minimise, squared_loss
from pipeline.blend.weights import weighted

_PENALTY = 50.0  # in rows, so that it fades as the data grows
_CURVATURE = 0.1  # Typical of log loss. It only speeds up the search.
_TOLERANCE = 1e-5  # A step that gains less ends the search.


def linear(data: BlendData) -> BlendOutput:
    """With little data this stays near the weights. With much, any class can inform any other."""
    criterion, space = data.criterion, data.criterion.stacking_space
    start = weighted(data, space)
    if not data.can_fit:
        return start.then(space.leave)

    def inputs(values: np.ndarray) -> np.ndarray:
        """Logs tell unlikely classes apart, and probabilities the likely ones."""
        views = [space.enter(values), values] if criterion.has_classes else [space.enter(values)]
        return np.concatenate([columns_of(view) for view in views])

    train = inputs(data.train)
    centre = (train @ data.shares)[:, None]
    train -= centre
    whitening, penalty = _whitening(data, train)
    if criterion.has_classes:
        loss, unit = log_loss(data, space), 1.0
    else:
        loss = squared_loss(data, space, start.train)
        unit = np.sqrt(data.shares @ np.square(start.train - space.enter(data.target.values)))
    shape = (len(train) + 1, *start.train.shape[1:])

    def correction(flat: np.ndarray, centred: np.ndarray) -> np.ndarray:
        coefficients = unit * flat.reshape(shape)
        return np.asarray(((whitening @ coefficients[1:]).T @ centred).T + coefficients[0])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_row = loss(start.train + correction(flat, train))
        gradient = np.concatenate([by_row.sum(axis=0)[None], whitening.T @ (train @ by_row)])
        pull = (flat.reshape(shape).T * penalty).T.ravel()
        return value + float(pull @ flat) / 2, unit * gradient.ravel() + pull

    best = minimise(objective, np.zeros(shape).ravel(), "L-BFGS-B", _TOLERANCE)
    return start._replace(
        train=start.train + correction(best, train),
        test=start.test + correction(best, inputs(data.test) - centre),
    ).then(space.leave)


def columns_of(values: np.ndarray) -> np.ndarray:
    """Shaped (column, row), with a column for each model, or each model and class."""
    return values if values.ndim == 2 else np.concatenate(values.transpose(0, 2, 1))


def _whitening(data: BlendData, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Members are much alike, so the search is along their principal axes, each at its own scale.

    Gives those axes, and the penalty on the intercept and on each of them.
    """
    rooted = centred * np.sqrt(data.shares)
    covariance = rooted @ rooted.T
    spread = np.sqrt(covariance.diagonal())
    spread = np.where(spread > 1e-9, spread, np.inf)
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    ridge = _PENALTY * float(data.shares @ data.shares)
    curvature = ridge + np.maximum(variances, 0) * (_CURVATURE if data.criterion.has_classes else 1)
    penalty = np.append(ridge, ridge / curvature)
    return axes / np.sqrt(curvature) / spread[:, None], penalty
