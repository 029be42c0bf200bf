"""Metrics for the engine and the pipeline. See docs/metrics.md."""

from boosting.metrics.metric import Metric
from boosting.metrics.names import find_built_in, get_metric
from boosting.metrics.truth import Truth

__all__ = ["Metric", "Truth", "find_built_in", "get_metric"]
