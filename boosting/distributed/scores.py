"""Scoring an eval set that is spread over the shards, to the same bits as on one machine.

Most metrics are a formula of means over the rows. Each shard runs the formula to learn the totals
of its blocks, and the driver runs it again with the means of those. Others need every prediction.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from boosting.arrays import Array, block_sums
from boosting.distributed.workers import in_table_order
from boosting.metrics import Metric, Truth
from boosting.metrics.metric import RowMean
from boosting.metrics.truth import MEAN_ROWS, Result
from boosting.table.labels import Labels


def needs_all_rows(metric: Metric) -> bool:
    return not isinstance(metric.function, RowMean) or metric.function.needs_all_labels


class LabelFacts(NamedTuple):
    """What metrics ask about the labels as a whole."""

    lowest: float
    highest: float
    is_whole: bool
    weights: Array  # Of each block.

    @staticmethod
    def of(labels: Labels) -> "LabelFacts":
        truth = Truth(labels.y)
        weight = np.ones(len(labels.y)) if labels.weight is None else labels.weight
        return LabelFacts(truth.lowest, truth.highest, truth.is_whole, block_sums(weight))

    @staticmethod
    def join(parts: Sequence["LabelFacts"]) -> "LabelFacts":
        lowest, highest, is_whole, weights = zip(*parts, strict=True)
        return LabelFacts(min(lowest), max(highest), all(is_whole), np.concatenate(weights))


class Report(NamedTuple):
    totals: list[Array]  # For each metric: (block, mean). Without columns if a prediction is NaN.
    predictions: Array | None  # Only if a metric needs them all.


class _PartOfTruth(Truth):
    """Some labels that know the facts of all, and leave each mean to `average`."""

    def __init__(self, labels: Labels, facts: LabelFacts, average: Callable[..., float]) -> None:
        super().__init__(labels.y, labels.weight)
        self.lowest, self.highest, self.is_whole, _ = facts
        self._average = average

    def mean(self, loss: Callable[..., Array], *columns: Array) -> float:
        return self._average(self.totals(loss, *columns))

    def remember(self, derive: Callable[..., Result], *settings: Hashable) -> Result:
        """Nothing, so that each run of a formula asks for the same means."""
        return derive(self, *settings)


class ShardScorer:
    def __init__(self, metrics: list[Metric], labels: Labels, facts: LabelFacts) -> None:
        self.rows, self._metrics = len(labels.y), metrics
        self._truth = _PartOfTruth(labels, facts, self._note)
        self._noted: list[list[float]] = []

    def report(self, predictions: Array) -> Report:
        totals = []
        for metric in self._metrics:
            self._noted = []
            if not needs_all_rows(metric):
                metric.score(self._truth, predictions)
            totals.append(np.reshape(self._noted, (-1, -(-self.rows // MEAN_ROWS))).T)
        return Report(totals, predictions if any(map(needs_all_rows, self._metrics)) else None)

    def _note(self, totals: Iterator[float]) -> float:
        self._noted.append(list(totals))
        return 0.0


class Scorer:
    """The driver's side of one eval set."""

    def __init__(self, facts: LabelFacts, blocks: list[Array], labels: Labels | None) -> None:
        """`blocks` numbers each shard's blocks. `labels` is given if a metric needs them all."""
        self._facts, self._blocks = facts, [each for each in blocks if len(each)]
        self.truth = labels and Truth(labels.y, labels.weight)

    def scores(self, metrics: list[Metric], reports: list[Any], outputs: int) -> list[float]:
        reports = [report for report in reports if report]
        if self.truth:
            predictions = self._join([report.predictions for report in reports])
            return [metric.score(self.truth, predictions) for metric in metrics]
        totals = zip(*(report.totals for report in reports), strict=True)
        return [self._score(*each, outputs) for each in zip(metrics, totals, strict=True)]

    def _score(self, metric: Metric, totals: Sequence[Array], outputs: int) -> float:
        if not all(each.size for each in totals):
            return np.nan
        weight = float(self._facts.weights.sum())
        means = (sum(each, 0.0) / weight for each in in_table_order(totals, self._blocks).T)
        truth = _PartOfTruth(Labels(np.zeros(1)), self._facts, lambda _: next(means))
        return metric.score(truth, np.zeros((1, outputs)))

    def _join(self, predictions: list[Array]) -> Array:
        by_number = {
            number: own[place * MEAN_ROWS : (place + 1) * MEAN_ROWS]
            for own, numbers in zip(predictions, self._blocks, strict=True)
            for place, number in enumerate(numbers)
        }
        return np.concatenate([by_number[number] for number in sorted(by_number)])
