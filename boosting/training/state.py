"""The metrics that training reports."""

import re
from dataclasses import replace
from typing import Any

from boosting.metrics import Metric, get_metric
from boosting.objectives.base import OBJECTIVES, setting_of
from boosting.params import Params


def metrics_of(params: Params) -> list[Metric]:
    """The metrics to report. The last one decides early stopping."""
    own = OBJECTIVES[params.objective].metric

    def as_configured(metric: Any) -> Metric:
        """A bare name follows the objective's parameters."""
        if metric == own and own in ("quantile", "mphe", "tweedie-nloglik"):
            tuned = get_metric(f"{own}@{setting_of(params)}")
            return replace(tuned, name=own) if own == "mphe" else tuned  # Folds differ in slope.
        if not params.ndcg_exp_gain and isinstance(metric, str):
            metric = re.sub("^ndcg(?!_)", "ndcg_linear", metric)
        return get_metric(metric)

    return [as_configured(metric) for metric in params.eval_metric or (own,)]
