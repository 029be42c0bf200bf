"""A boosted model's early stopping: on which metric, which way, and on which folds."""

import numpy as np

import boosting
from boosting.training.early_stopping import kept_rounds
from pipeline.errors import UserError
from pipeline.evaluation.direction import direction_by_trial
from pipeline.evaluation.nested_selection import selection_folds
from pipeline.evaluation.scores import is_defined
from pipeline.featurize.dataset import Dataset
from pipeline.folds.plan import FoldPlan
from pipeline.models.params import layered
from pipeline.settings.models import ModelParams

TUNING_PATIENCE = 50  # The least under tuning, since a small eta needs it.


def with_stopping_metric(params: ModelParams, data: Dataset) -> ModelParams:
    """With a metric that every fold has a score in, and with its direction."""
    given = boosting.Params.parse(params).metrics
    labels = [data.target.take(data.plan.validated[split].valid) for split in data.plan.tuning]
    lacking = [m for m in given if not all(is_defined(m, each) for each in labels)]
    # One that suits no rows is a mistake, which training reports.
    if any(is_defined(metric, data.target) for metric in lacking):
        params = layered(params, {"eval_metric": None, "maximize": None})
    parsed = boosting.Params.parse(params)
    metric, maximize = parsed.metrics[-1], parsed.maximize
    if maximize is None:
        maximize = (
            metric.maximize if metric.is_built_in else direction_by_trial(metric, data.target)
        )
    if maximize is None and parsed.early_stopping_rounds and not lacking:
        raise UserError(
            f"cannot tell whether a higher {metric.name} is better. "
            "Set gbt.maximize, or this model's params.maximize."
        )
    return layered(params, {"maximize": maximize})


def held_out_rounds(
    params: boosting.Params, plan: FoldPlan, splits: list[int], scores: list[np.ndarray]
) -> list[int]:
    """For each split, where its selection folds alone would have stopped.

    `scores` holds each split's, by round and metric, as far as all were trained together.
    """
    made = len(scores[0])
    if not params.early_stopping_rounds or not made:
        return [made] * len(splits)
    curves = {split: each[:, -1] for split, each in zip(splits, scores, strict=True)}
    means = (np.mean([curves[n] for n in selection_folds(plan, split)], axis=0) for split in splits)
    return [kept_rounds(params, mean[:, None].tolist()) for mean in means]
