"""New leaves for a trained model, from more rows or from other ones."""

from __future__ import annotations  # Keeps the signatures short in `help`.

from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from boosting.arrays import Array
from boosting.data.dataset import Features
from boosting.jit.team import assemble
from boosting.model.model import Model
from boosting.params import Params, idle_keys
from boosting.table.encoding import TableLike, read_table
from boosting.table.labels import Labels, read_labels
from boosting.training.setup import make_problem
from boosting.trees.linear_forest import Trees


def refit(
    model: Model,
    X: TableLike,
    y: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    base_margin: ArrayLike | None = None,
    eta: float | None = None,
) -> Model:
    """Keep a model's splits, and fit its leaves again, round by round.

    Args:
        model: A model of trees. It is left as it is.
        X, y, weight, group, qid, base_margin: As in `train`. The new leaves learn from these rows
            alone, so include those that the model was trained on.
        eta: The learning rate. By default, the model's.

    Returns:
        The new model. Its scores are those of the old one.
    """
    if not isinstance(model, Model):
        raise ValueError(f"The model to refit must be a boosting.Model, not {model!r:.60}")
    if need := idle_keys(vars(model.params) | {"refit": True}).get("refit"):
        raise ValueError(f"refit needs {need}")
    if names := sorted(set(model.params.derivations) - {"arithmetic_columns"}):
        raise ValueError(
            f"Under {names[0]}, a row would see its own label. Use cv with refit=True."
        )
    eta = model.params.eta if eta is None else Params.parse({"eta": eta}).eta
    table = model.derived.extend(read_table(X, model.schema)[1])
    labels = read_labels(table.shape[0], y, weight, group, qid, base_margin)
    model.objective.check_labels(labels.y, len(model.start))
    training = np.ones(len(labels.y), bool) if labels.weight is None else labels.weight > 0
    features = Features(model.derived.whole_schema(model.schema), table, model.params)
    return refitted(model, features, labels, training, eta, features.threads)


def refitted(
    model: Model, features: Features, labels: Labels, training: Array, eta: float, threads: int
) -> Model:
    """From all the `training` rows: a sample would only add noise, now that the splits are set."""
    from boosting.boosters.refitting import refit_trees

    params = replace(model.params, eta=eta, refit=False)  # So that `train` takes them too.
    unsampled = replace(params, subsample=1.0)
    problem = make_problem(unsampled, [features], labels, training, len(model.start), ())
    with assemble(max(1, threads)) as team:
        body = refit_trees(team, problem, cast(Trees, model.body))
    return replace(model, params=params, start=problem.start, body=body)


def step_for(eta: float, growth: float) -> float:
    """The learning rate for `growth` times the rows. They would bear more rounds, by about its
    square root, so each round goes as far as so many would."""
    step = 1 - (1 - eta) ** np.sqrt(growth) if eta < 1 else eta
    return float(f"{step:.6g}")  # A power's last bit may differ between machines.
