"""Which way the metric of stored runs points.

Runs from before `competition.maximize` record every function of a user's as one to minimise.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from boosting.metrics import Metric
from pipeline.errors import UserError
from pipeline.evaluation.direction import direction_by_trial, stops_on
from pipeline.evaluation.scores import joined
from pipeline.settings.competition import Competition
from pipeline.store.reading import StoredRun


def stored_direction(runs: Sequence[StoredRun], metric: Metric | None, asked: Competition) -> bool:
    """Whether higher is better, for runs of one metric, the latest first. `metric` is that metric
    if it may be run, and `asked` the competition of the command that asks."""
    for maximize in _witnesses(runs, metric, asked):
        if maximize is not None:
            return maximize
    name = runs[0].metrics["metric"]
    raise UserError(
        f"The runs scored by {name} do not tell whether higher is better. "
        f"Give competition.metric={name}, and set competition.maximize to true or false."
    )


def _witnesses(
    runs: Sequence[StoredRun], metric: Metric | None, asked: Competition
) -> Iterator[bool | None]:
    """The most reliable first."""
    name, labelled = runs[0].metrics["metric"], [run for run in runs if run.has_members]
    if metric is not None and metric.is_built_in:
        yield metric.maximize
    if name == asked.metric:
        yield asked.maximize
    yield from (run.metrics["maximize"] for run in runs if "maximize" in run.config["competition"])
    if metric is not None and labelled:
        yield direction_by_trial(metric, labelled[0].scorer(metric).target)
    for run in runs:
        if stops_on(run.config["gbt"], name):
            yield run.config["gbt"].get("maximize")
    leads = {
        run.metrics["cv_score"] - run.metrics["naive_score"] for run in labelled if _learnt(run)
    }
    if len(signs := {lead > 0 for lead in leads if lead}) == 1:
        yield signs.pop()


def _learnt(run: StoredRun) -> bool:
    """Whether it is plainly better than the constant that its naive score is of."""
    if run.config["competition"].get("baseline"):
        return False
    scorer = run.scorer()
    folds = tuple(range(len(scorer.plan.folds)))
    actual, predicted = scorer.target.values[scorer.rows(folds)], joined(folds, run.final().valid)
    if predicted.ndim == 2:
        actual = np.eye(predicted.shape[1])[actual]
    gains = np.square(actual - actual.mean(axis=0)) - np.square(actual - predicted)
    gains = gains.reshape(len(gains), -1).sum(axis=1)
    return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(gains) / scorer.plan.repeats))
