"""New leaves for a trained model, from other rows."""

from __future__ import annotations  # Keeps the signatures short in `help`.

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from boosting.arrays import Array
from boosting.boosters.refitting import refit_trees
from boosting.data.dataset import Features
from boosting.jit.team import assemble
from boosting.linear import Linear
from boosting.model.model import Model
from boosting.table.encoding import TableLike, read_table
from boosting.table.labels import Labels, read_labels
from boosting.training.setup import make_problem


def refit(
    model: Model,
    X: TableLike,
    y: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    base_margin: ArrayLike | None = None,
) -> Model:
    table = read_table(X, model.schema)[1]
    labels = read_labels(table.shape[0], y, weight, group, qid, base_margin)
    training = np.ones(len(labels.y), bool) if labels.weight is None else labels.weight > 0
    return refitted(model, Features(model.schema, table, model.params), labels, training, 1)


def refitted(model: Model, features: Features, labels: Labels, training: Array, threads: int) -> Model:
    assert not isinstance(model.body, Linear)
    problem = make_problem(model.params, [features], labels, training, len(model.start), ())
    with assemble(threads) as team:
        return replace(model, start=problem.start, body=refit_trees(team, problem, model.body))
