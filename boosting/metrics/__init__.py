"""Metrics for the engine and the pipeline. See docs/metrics.md."""

from boosting.metrics.metric import Metric
from boosting.metrics.names import get_metric
from boosting.metrics.truth import Truth

__all__ = ["Metric", "Truth", "get_metric"]
