"""The old name of `Params.metrics`."""

from boosting.metrics import Metric
from boosting.params import Params


def metrics_of(params: Params) -> list[Metric]:
    return params.metrics
