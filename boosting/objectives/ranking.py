"""Objectives for the order of each query's rows. `lambdamart` finds their derivatives."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from boosting.arrays import Array
from boosting.metrics import Metric, get_metric
from boosting.metrics.domain import Domain
from boosting.objectives.objective import Objective


@dataclass(frozen=True, kw_only=True)
class Pairwise(Objective):
    lambdarank_num_pair_per_sample: int
    ndcg_exp_gain: bool

    name, metric, xgboost_group, is_ranking = "rank:pairwise", "ndcg", "lambdarank", True
    setting = 0.0
    weighs_by_ndcg: ClassVar[bool] = False  # Whether a pair counts by what a swap would change.

    def default_metric(self) -> Metric:
        return get_metric(self.metric)  # Over all ranks, however many are paired.

    def best_margins(self, y: Array, weight: Array | None, outputs: int) -> Array:
        return np.zeros(outputs)

    def xgboost_parameters(self, outputs: int) -> dict[str, Any]:
        own = super().xgboost_parameters(outputs)
        return {"lambdarank_pair_method": "topk", **own, "ndcg_exp_gain": int(self.ndcg_exp_gain)}


class NDCG(Pairwise):
    name, weighs_by_ndcg = "rank:ndcg", True

    @property
    def labels(self) -> Domain:
        if self.ndcg_exp_gain:
            return Domain("from 0 to 31 (or ndcg_exp_gain=False)", 0, 31, "[]")
        return Domain("of 0 or more", 0)
