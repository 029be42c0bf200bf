"""Training one model."""

from __future__ import annotations  # Keeps the signatures short in `help`.

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from boosting.backends.base import Backend
from boosting.backends.factory import check_backend, make_backend
from boosting.data.dataset import Features
from boosting.growers.params import is_hist
from boosting.model.model import Model
from boosting.params import Params
from boosting.problem import EvalRows
from boosting.table.encoding import Schema, Table, TableLike, as_pandas, read_table, take_rows
from boosting.table.labels import Labels, read_labels
from boosting.training.callbacks import Callback
from boosting.training.derivation import derive
from boosting.training.early_stopping import boost
from boosting.training.setup import make_problem
from boosting.trees.linear_forest import LinearForest


class EvalSet(NamedTuple):
    """Rows to score after each round. A plain `(X, y)` or `(X, y, weight)` serves as well.

    Attributes:
        X, y, weight, group, qid, base_margin: As in `train`. If the training rows have queries
            or a base margin, these rows need them too.
    """

    X: TableLike
    y: ArrayLike
    weight: ArrayLike | None = None
    group: ArrayLike | None = None
    qid: ArrayLike | None = None
    base_margin: ArrayLike | None = None


EvalSets = Mapping[str, Sequence[Any]] | Sequence[Sequence[Any]] | EvalSet


def train(
    params: Mapping[str, object],
    X: TableLike,
    y: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    base_margin: ArrayLike | None = None,
    eval_set: EvalSets = (),
    callbacks: Sequence[Callback] = (),
    init_model: Model | None = None,
    **overrides: object,
) -> Model:
    """Train a model.

    Args:
        params: Parameters under XGBoost's names or their aliases.
        X: The features: a data frame, an array or a SciPy sparse matrix.
        y: A label for each row. Classes are numbered from 0.
        weight: A weight for each row or, in ranking, for each query.
        group: For ranking, the sizes of consecutive queries.
        qid: For ranking, each row's query, in any order. Give this or `group`. Under any
            objective, a row's derived columns learn from no label of its own query.
        base_margin: Each row's starting margin, for each class. It replaces `base_score`.
        eval_set: Rows to score after each round: a list, or a dict by name, of `(X, y)`,
            `(X, y, weight)` or `EvalSet`. The last one decides early stopping.
        callbacks: Functions that get a `Progress` after each round, in order and on the caller's
            thread. One that returns True stops training.
        init_model: A model to continue. It is left as it is.
        **overrides: Parameters that replace those of `params`, such as `num_round=500`.

    Returns:
        The model. After early stopping it holds only the rounds up to the best.
    """
    settings, eval_sets = read_settings(Params.parse(params, **overrides), eval_set, init_model)
    backend = check_backend(settings)
    X = as_pandas(X)
    schema, table = _read(X, settings, init_model)
    labels = read_labels(table.shape[0], y, weight, group, qid, base_margin)
    if labels.weight is not None and not labels.weight.all():
        kept = np.flatnonzero(labels.weight)
        (schema, table), labels = _read(take_rows(X, kept), settings, init_model), labels.take(kept)
    outputs = settings.loss.output_count(labels.y)
    training, eval_rows = np.ones(len(labels.y), bool), []
    features = [derive(Features(schema, table, settings), labels, training, outputs, settings)]
    del table
    is_binned = settings.grows_trees and is_hist(settings) and not settings.linear_tree
    if is_binned and not backend.bins_rows_itself and not (init_model or settings.derivations):
        features[0].keep_only_bins()
    for name, given in eval_sets.items():
        other, own = _read_eval_set(name, given, schema, settings, outputs, labels)
        eval_rows.append(EvalRows(name, len(features), slice(None), own))
        features.append(Features(features[0].schema, features[0].derived.extend(other), settings))
    problem = make_problem(settings, features, labels, training, outputs, eval_rows, init_model)
    return train_on(make_backend([problem]), callbacks)


def train_on(backend: Backend, callbacks: Sequence[Callback]) -> Model:
    stopping = boost(backend, callbacks)
    return backend.model(0, stopping.kept_rounds, len(stopping.history), stopping.best_score)


def _read(X: Any, params: Params, earlier: Model | None) -> tuple[Schema, Table]:
    if earlier:
        return read_table(X, earlier.schema.extended(X))
    return Schema.pooled(*read_table(X, missing=params.missing), params.min_category_count)


def read_settings(
    params: Params, eval_set: EvalSets, earlier: Model | None
) -> tuple[Params, dict[str, EvalSet]]:
    """The parameters to train with, and the eval sets by name. This reads no rows."""
    eval_sets = named_eval_sets(eval_set)
    if params.refit:
        raise ValueError("refit needs the folds of cv. For one model, call boosting.refit")
    if params.early_stopping_rounds and not eval_sets:
        raise ValueError("early_stopping_rounds needs an eval_set")
    return params if earlier is None else _continuing(params, earlier), eval_sets


def _continuing(params: Params, earlier: Model) -> Params:
    if not isinstance(earlier, Model):
        raise ValueError(f"The model to continue must be a boosting.Model, not {earlier!r:.60}")
    if params.traits.family != earlier.params.traits.family:
        raise ValueError(f"A {earlier.params.booster} model cannot continue as {params.booster}")
    if params.loss.link is not earlier.params.loss.link:
        raise ValueError(
            f"A {earlier.params.objective} model cannot continue as {params.objective}"
        )
    if isinstance(earlier.body, LinearForest) and not params.linear_tree:
        raise ValueError("A model with linear leaves can only continue with linear_tree")
    if names := params.derivations + earlier.params.derivations:
        raise ValueError(f"A model cannot be continued with {names[0]}, which is fitted only once")
    if params.min_category_count not in (0, earlier.params.min_category_count):
        raise ValueError("min_category_count cannot change when a model is continued")
    outputs = len(earlier.start)
    settled = {"base_score": earlier.params.base_score, "missing": earlier.params.missing}
    for name, value in (settled | {"num_class": max(2, outputs)}).items():
        if getattr(params, name) not in (None, value):
            raise ValueError(f"{name} cannot change when a model is continued: it was {value}")
    classes = outputs if outputs > 1 else params.num_class
    if params.objective == earlier.params.objective:  # The first labels settled what is left open.
        unset = [name for name in params.loss.parameters() if getattr(params, name) is None]
        params = replace(params, **{name: getattr(earlier.params, name) for name in unset})
    return replace(params, num_class=classes, missing=earlier.params.missing)


def named_eval_sets(given: Any) -> dict[str, EvalSet]:
    """From a mapping, a list or a single set."""
    if isinstance(given, tuple) and given and not isinstance(given[0], tuple):
        given = [given]
    if not isinstance(given, Mapping):
        given = {f"validation_{number}": each for number, each in enumerate(given or ())}
    for name, each in given.items():
        if (
            not isinstance(each, tuple | list)
            or not 2 <= len(each) <= len(EvalSet._fields)
            or isinstance(each[1], str)
        ):
            raise ValueError(f"eval_set {name} must be (X, y), (X, y, weight) or an EvalSet")
    return {name: EvalSet(*each) for name, each in given.items()}


def _read_eval_set(
    name: str, given: EvalSet, schema: Schema, params: Params, outputs: int, training: Labels
) -> tuple[Table, Labels]:
    try:
        X, *rest = given
        table = read_table(X, schema)[1]
        labels = read_labels(table.shape[0], *rest)
        params.loss.check_labels(labels.y, outputs)
        for part in "base_margin", "qid":
            if getattr(training, part) is not None and getattr(labels, part) is None:
                raise ValueError(f"the training rows have a {part}, so these need one too")
    except ValueError as error:
        raise ValueError(f"eval_set {name}: {error}") from None
    return table, labels
