"""Objectives: which labels each accepts, where it starts, and how margins become predictions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from boosting.arrays import BLOCK_ROWS, Array, block_sums
from boosting.objectives import derivatives
from boosting.objectives.link import Link

if TYPE_CHECKING:
    from boosting.params import Params

IDENTITY, LOGIT, LOG, SOFTMAX = Link
_RARE = 1e-7  # Stands in for a share or mean of zero, whose logarithm is not finite.
_MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Objective:
    loss: int
    link: Link
    metric: str

    @property
    def is_ranking(self) -> bool:
        return self.loss == derivatives.GIVEN

    @property
    def has_bounded_gradient(self) -> bool:
        """Whether only weights can make one row's derivatives dwarf the rest."""
        bounded = (
            derivatives.LOGISTIC,
            derivatives.SOFTMAX,
            derivatives.ABSOLUTE,
            derivatives.QUANTILE,
            derivatives.GIVEN,
        )
        return self.loss in bounded

    def transform(self, margins: Array) -> Array:
        """Predictions, shaped (row,) or (row, class), from margins shaped (output, row)."""
        if self.link == SOFTMAX:
            powers = np.exp(margins - margins.max(axis=0))
            powers /= powers.sum(axis=0)
            return np.asarray(powers.T)
        if self.link == IDENTITY:
            return np.asarray(margins[0])
        with np.errstate(over="ignore"):
            return np.asarray(
                np.exp(margins[0]) if self.link == LOG else 1 / (1 + np.exp(-margins[0]))
            )

    def to_margin(self, score: float) -> float:
        """The inverse of `transform`, for `base_score`."""
        if self.link not in (LOG, LOGIT):
            return score
        if score <= 0 or (self.link == LOGIT and score >= 1):
            raise ValueError(f"base_score={score} is outside what this objective can predict")
        return float(np.log(score / (1 - score) if self.link == LOGIT else score))


OBJECTIVES = {
    "reg:squarederror": Objective(derivatives.SQUARED, IDENTITY, "rmse"),
    "reg:absoluteerror": Objective(derivatives.ABSOLUTE, IDENTITY, "mae"),
    "reg:quantileerror": Objective(derivatives.QUANTILE, IDENTITY, "quantile"),
    "reg:pseudohubererror": Objective(derivatives.HUBER, IDENTITY, "mphe"),
    "reg:logistic": Objective(derivatives.LOGISTIC, LOGIT, "rmse"),
    "reg:gamma": Objective(derivatives.TWEEDIE, LOG, "gamma-deviance"),
    "reg:tweedie": Objective(derivatives.TWEEDIE, LOG, "tweedie-nloglik"),
    "count:poisson": Objective(derivatives.POISSON, LOG, "poisson-nloglik"),
    "binary:logistic": Objective(derivatives.LOGISTIC, LOGIT, "logloss"),
    "multi:softprob": Objective(derivatives.SOFTMAX, SOFTMAX, "mlogloss"),
    "multi:softmax": Objective(derivatives.SOFTMAX, SOFTMAX, "mlogloss"),
    "rank:pairwise": Objective(derivatives.GIVEN, IDENTITY, "ndcg"),
    "rank:ndcg": Objective(derivatives.GIVEN, IDENTITY, "ndcg"),
}


def setting_of(params: "Params") -> float:
    """The loss's own parameter."""
    return {
        "reg:absoluteerror": 0.5,
        "reg:quantileerror": params.quantile_alpha,
        "reg:pseudohubererror": params.huber_slope or 1.0,
        "reg:gamma": 2.0,
        "reg:tweedie": params.tweedie_variance_power,
        "count:poisson": params.max_delta_step,
    }.get(params.objective, 0.0)


def output_count(params: "Params", y: Array) -> int:
    """How many margins each row has. Raises if the objective cannot take these labels."""
    objective = OBJECTIVES[params.objective]
    if objective.link != SOFTMAX:
        if params.num_class and not (objective.link == LOGIT and params.num_class == 2):
            raise ValueError(f"num_class needs multi:softprob, not {params.objective}")
        check_labels(params, y, 1)
        return 1
    outputs = params.num_class or int(np.clip(y.max() + 1, 2, _MOST_CLASSES))
    check_labels(params, y, outputs)
    return outputs


def check_labels(params: "Params", y: Array, outputs: int) -> None:
    objective = OBJECTIVES[params.objective]
    if objective.link == SOFTMAX:
        wanted = f"whole numbers from 0 to {outputs - 1}"
        wrong = (y < 0) | (y >= outputs) | (y != np.floor(y))
    elif objective.link == LOGIT:
        wanted, wrong = "from 0 to 1", (y < 0) | (y > 1)
    elif params.objective == "reg:gamma":
        wanted, wrong = "above 0", y <= 0
    elif params.objective == "rank:ndcg" and params.ndcg_exp_gain:
        wanted, wrong = "from 0 to 31 (or ndcg_exp_gain=False)", (y < 0) | (y > 31)
    elif objective.link == LOG or params.objective == "rank:ndcg":
        wanted, wrong = "of 0 or more", y < 0
    else:
        return
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(f"{params.objective} needs labels {wanted}, but row {row} has {y[row]:g}")


def training_weight(params: "Params", y: Array, weight: Array | None) -> Array | None:
    if params.scale_pos_weight == 1 or OBJECTIVES[params.objective].link != LOGIT:
        return weight
    return np.where(y == 1, params.scale_pos_weight, 1.0) * (1.0 if weight is None else weight)


def start_margin(params: "Params", y: Array, weight: Array | None, outputs: int) -> Array:
    """For each output, `base_score` as a margin, or else the constant that minimises the loss."""
    objective, setting = OBJECTIVES[params.objective], setting_of(params)
    if params.base_score is not None:
        return np.full(outputs, objective.to_margin(params.base_score))
    if objective.is_ranking or params.obj:
        return np.zeros(outputs)
    if objective.loss in (derivatives.ABSOLUTE, derivatives.QUANTILE):
        return np.array([np.quantile(y, setting, weights=weight, method="inverted_cdf")])
    if objective.loss == derivatives.HUBER:
        return np.array([_huber_centre(y, weight, setting)])
    return start_from_sums(objective, label_sums(objective, y, weight, outputs))


def label_sums(objective: Objective, y: Array, weight: Array | None, outputs: int) -> Array:
    """A row for each block of rows: each class's weight, or else (weighted labels, weight)."""
    if objective.link == SOFTMAX:
        blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, len(y), BLOCK_ROWS)]
        weights = [None if weight is None else weight[block] for block in blocks]
        labels = [y[block].astype(np.intp) for block in blocks]
        return np.array([np.bincount(*each, outputs) for each in zip(labels, weights, strict=True)])
    if weight is None:
        return np.column_stack([block_sums(y), block_sums(np.broadcast_to(1.0, len(y)))])
    return np.column_stack([block_sums(y * weight), block_sums(weight)])


def start_from_sums(objective: Objective, sums: Array) -> Array:
    """The best constant for a loss that the labels' mean minimises, from their `label_sums`."""
    totals = sums.sum(axis=0)
    if objective.link == SOFTMAX:
        logarithms = np.log(np.maximum(totals / totals.sum(), _RARE))
        return np.asarray(logarithms - logarithms.mean())
    mean = float(totals[0] / totals[1])
    if objective.link == LOGIT:
        mean = min(max(mean, _RARE), 1 - _RARE)
    return np.array([objective.to_margin((mean or _RARE) if objective.link == LOG else mean)])


def _huber_centre(y: Array, weight: Array | None, slope: float) -> float:
    """Iteratively reweighted means, from the median."""
    centre = float(np.quantile(y, 0.5, weights=weight, method="inverted_cdf"))
    for _ in range(30):
        pull = (1.0 if weight is None else weight) / np.hypot(slope, y - centre)
        step = float(np.average(y - centre, weights=pull))
        centre += step
        if abs(step) < 1e-6 * slope:
            break
    return centre
