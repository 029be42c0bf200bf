"""The engine as a learner. It trains all splits at once, and stops them at one round."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from boosting import Params
from boosting.backends.factory import check_backend
from boosting.work import tree_work
from pipeline.errors import check_choice
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import Learner, ModelSpec, TrainingJob
from pipeline.models.learners.boosting.early_stopping import TUNING_PATIENCE, with_stopping_metric
from pipeline.models.learners.boosting.lockstep import each_seed
from pipeline.models.learners.boosting.model import BoostedModel
from pipeline.models.learners.boosting.parameters import check_shared, model_params
from pipeline.models.learners.boosting.training import train_seed
from pipeline.models.params import layered
from pipeline.models.results import SeedResult
from pipeline.settings import Settings
from pipeline.settings.models import ModelParams

_DRAFT_PACE, _FASTEST_ETA = 3.0, 0.3
_PENALTY = {"low": 2.0**-10, "high": 2.0**10, "log": True}
_SHARE = {"low": 0.1, "high": 1.0}
LINEAR_SPACE = {
    "eta": {"low": 1e-4, "high": 1.0, "log": True},
    "lambda": _PENALTY,
    "alpha": _PENALTY,
}
TREE_SPACE = LINEAR_SPACE | {
    "gamma": {"low": 2.0**-7, "high": 2.0**6, "log": True},
    "max_depth": {"low": 1, "high": 20},
    "subsample": _SHARE,
    "colsample_bytree": _SHARE,
    "colsample_bylevel": _SHARE,
}
_ROWS = {"low": 1, "high": 100, "log": True}


def _tree_space(params: Params) -> Mapping[str, object]:
    """What slows training, or bars a back end, is searched only where the model has it on."""
    smoothing = ("min_child_samples", "path_smooth", "cat_smooth")
    space = TREE_SPACE | {key: _ROWS for key in smoothing if getattr(params, key)}
    if params.linear_tree:
        space["linear_lambda"] = _PENALTY
    if params.grow_policy == "symmetric":
        space["max_depth"] = {"low": 1, "high": 10}
    return space


class Boosting(Learner):
    takes_margin = True

    def train(self, job: TrainingJob) -> list[SeedResult]:
        return each_seed(job, train_seed)

    def decode(self, content: bytes) -> BoostedModel:
        return BoostedModel.decode(content)

    def check(self, spec: ModelSpec, data: Dataset) -> None:
        parsed = Params.parse(spec.params)
        check_backend(parsed)
        with_stopping_metric(spec.params, data)
        outputs = parsed.loss.output_count(data.target.values)
        if parsed.num_class and outputs != np.prod(data.target.prediction_shape):
            raise ValueError("num_class is not the target's number of classes")
        if isinstance(parsed.monotone_constraints, dict):
            for column in parsed.monotone_constraints:
                check_choice("a key of monotone_constraints", column, data.features.train.names)

    def resolve_params(self, settings: Settings, name: str, own: ModelParams) -> ModelParams:
        return model_params(settings, name, own)

    def check_shared(self, settings: Settings, specs: list[ModelSpec]) -> None:
        check_shared(settings.gbt, [spec.params for spec in specs])

    def suits(self, spec: ModelSpec, data: Dataset) -> bool:
        """A GPU lacks some kinds of tree. If it is not there, the main model says so."""
        try:
            check_backend(Params.parse(spec.params))
        except ValueError:
            return not spec.is_raced
        return True

    def work(self, spec: ModelSpec, data: Dataset, rows: int) -> float:
        params, outputs = Params.parse(spec.params), math.prod(data.target.prediction_shape)
        return params.num_round * outputs * tree_work(rows, data.features.width, params.max_depth)

    def draft(self, spec: ModelSpec, data: Dataset) -> ModelSpec:
        params = Params.parse(spec.params)
        pace = min(_DRAFT_PACE, max(1.0, _FASTEST_ETA / (params.eta or 1)))
        faster = {
            "eta": params.eta * pace,
            "num_round": math.ceil(params.num_round / pace),
            "early_stopping_rounds": math.ceil(params.early_stopping_rounds / pace),
        }
        return replace(spec, params=layered(spec.params, faster))

    def can_be_monotone(self, spec: ModelSpec) -> bool:
        return Params.parse(spec.params).grows_trees

    def on_threads(self, spec: ModelSpec, threads: int) -> ModelSpec:
        return replace(spec, params=layered(spec.params, {"n_jobs": threads}), threads=threads)

    def default_space(self, spec: ModelSpec) -> Mapping[str, object]:
        if (parsed := Params.parse(spec.params)).grows_trees:
            return _tree_space(parsed)
        return LINEAR_SPACE if parsed.booster == "gblinear" else {}

    def round_limit(self, spec: ModelSpec, rounds: int) -> ModelParams:
        patience = max(Params.parse(spec.params).early_stopping_rounds, TUNING_PATIENCE)
        return {"num_round": rounds, "early_stopping_rounds": patience}

    def maximizes(self, spec: ModelSpec, data: Dataset) -> bool:
        return bool(with_stopping_metric(spec.params, data).get("maximize"))
