"""One model in the making: a booster, and its scores on held-out rows after each round."""

import re
import time
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from boosting.arrays import Array, padded
from boosting.boosters.base import Booster, Problem
from boosting.cuda import check_device
from boosting.data.binning import sample_rows
from boosting.data.dataset import Labels
from boosting.jit.team import Team, was_dismissed
from boosting.metrics import Metric, Truth, get_metric
from boosting.model.model import Curves, Model, initial_margins
from boosting.objectives.base import OBJECTIVES, setting_of, start_margin, training_weight
from boosting.objectives.units import Calibration, calibrate, has_units
from boosting.params import Params

_BOOSTERS = {
    "gbtree": ("gbtree", "GradientBoosting"),
    "dart": ("dart", "Dart"),
    "gblinear": ("linear.booster", "CoordinateDescent"),
    "additive": ("additive.booster", "Backfitting"),
}
_CHUNK_SECONDS = 0.03


@dataclass(frozen=True)
class EvalRows:
    """Rows to score after each round."""

    name: str
    table: int  # Which of the problem's tables they are in.
    rows: Array | slice
    labels: Labels  # Of those rows only.

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.labels.y, self.labels.weight, self.labels.qid)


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


def make_booster(problem: Problem, margins: list[Array]) -> Booster:
    module, name = _BOOSTERS[problem.params.booster]
    booster: Booster = getattr(import_module(f"boosting.boosters.{module}"), name)(problem, margins)
    return booster


class TrainingState:
    def __init__(
        self,
        problem: Problem,
        outputs: int,
        base_margins: list[Array | None],
        watches: list[EvalRows],
        earlier: Model | None = None,
    ) -> None:
        check_device(problem.params)
        problem = replace(problem, **self._calibrate(problem)._asdict())
        params = problem.params
        self.problem, self.watches, self._earlier = problem, watches, earlier
        self.scores: list[list[float]] = []  # For each round made: by watch, then by metric.
        self._metrics, self._objective = metrics_of(params), OBJECTIVES[params.objective]
        if self._objective.is_ranking and problem.labels.qid is None:
            raise ValueError(f"{params.objective} needs each row's query: pass qid or group")
        self._start = earlier.start if earlier else self._find_start(outputs)
        margins = [
            padded(
                earlier.margins(features.table, given)
                if earlier
                else initial_margins(self._start, features.rows, given)
            )
            for features, given in zip(problem.features, base_margins, strict=True)
        ]
        self.booster = self._make_booster(margins)

    @property
    def deciding_truth(self) -> Truth:
        """The labels of the rows whose score decides early stopping."""
        return self.watches[-1].truth

    def advance(self, team: Team, limit: int) -> None:
        """Make rounds for a moment, until at most `limit` are made."""
        deadline = time.perf_counter() + _CHUNK_SECONDS
        while len(self.scores) < limit and not was_dismissed(team):
            self.booster.step(team, len(self.scores))
            self.scores.append([score for watch in self.watches for score in self._score(watch)])
            if time.perf_counter() > deadline:
                return

    def predictions(self, table: int, rows: Array | slice) -> Array:
        """After the latest round."""
        margins = self.booster.margins[table][:, : self.problem.features[table].rows]
        return self._objective.transform(margins[:, rows])

    def model(self, rounds: int, scored: int, best_score: float | None) -> Model:
        """The model after `rounds` rounds, with the curves of the first `scored`."""
        body, earlier = self.booster.body(rounds), self._earlier
        return Model(
            self.problem.params,
            self.problem.features[0].schema,
            self._start,
            type(body).join([earlier.body, body]) if earlier else body,  # type: ignore[list-item]
            self.problem.first_round + rounds,
            self.curves(self.scores[:scored]),
            best_score,
        )

    def curves(self, scores: list[list[float]]) -> Curves:
        columns = iter(range(len(self.watches) * len(self._metrics)))
        return {
            watch.name: {
                metric.name: [row[column] for row in scores]
                for metric, column in zip(self._metrics, columns, strict=False)
            }
            for watch in self.watches
        }

    def _calibrate(self, problem: Problem) -> Calibration:
        if not has_units(problem.params):
            return Calibration(problem.params)
        labels = problem.training_labels()
        return calibrate(problem.params, labels.take(sample_rows(len(labels.y))))

    def _make_booster(self, margins: list[Array]) -> Booster:
        return make_booster(self.problem, margins)

    def _score(self, watch: EvalRows) -> list[float]:
        predictions = self.predictions(watch.table, watch.rows)
        return [metric.score(watch.truth, predictions) for metric in self._metrics]

    def _find_start(self, outputs: int) -> Array:
        params, labels = self.problem.params, self.problem.training_labels()
        if labels.base_margin is not None and params.base_score is None:
            return np.zeros(outputs)
        return start_margin(
            params, labels.y, training_weight(params, labels.y, labels.weight), outputs
        )
