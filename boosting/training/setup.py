"""From checked tables and labels to the problem that a back end trains on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boosting.arrays import Array, padded
from boosting.data.binning import sample_rows
from boosting.data.dataset import Features
from boosting.model.model import Model, initial_margins
from boosting.objectives.objective import Units
from boosting.params import Params
from boosting.problem import EvalRows, Problem
from boosting.table.labels import Labels


def make_problem(
    params: Params,
    features: list[Features],
    labels: Labels,
    training: Array,
    outputs: int,
    eval_sets: Sequence[EvalRows],
    earlier: Model | None = None,
) -> Problem:
    """Each table after the first belongs to an eval set."""
    if params.loss.is_ranking and labels.qid is None:
        raise ValueError(f"{params.objective} needs each row's query: pass qid or group")
    own, units = labels if training.all() else labels.take(training), Units()
    if params.loss.has_units:
        units = params.loss.units(own.take(sample_rows(len(own.y))))
        params = replace(params, **units.parameters)  # type: ignore[arg-type]
    if (start := fixed_start(params, labels.base_margin is not None, outputs, earlier)) is None:
        start = params.loss.start(own.y, params.loss.training_weight(own.y, own.weight), outputs)
    given = [labels.base_margin, *(each.labels.base_margin for each in eval_sets if each.table)]
    margins = [
        earlier.margins(each.table, base) if earlier else initial_margins(start, each.rows, base)
        for each, base in zip(features, given, strict=True)
    ]
    margins = list(map(padded, margins))
    rounds, body = (earlier.num_round, earlier.body) if earlier else (0, None)
    return Problem(
        params, features, labels, training, start, margins, eval_sets, rounds, body, units
    )


def fixed_start(
    params: Params, has_base_margin: bool, outputs: int, earlier: Model | None
) -> Array | None:
    """The model's start, unless the objective is to choose it."""
    if earlier:
        return earlier.start
    return np.zeros(outputs) if has_base_margin and params.base_score is None else None
