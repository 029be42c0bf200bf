"""Training one model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boosting.boosters.base import Problem
from boosting.data.dataset import Features, Labels, read_labels
from boosting.model.model import Model
from boosting.objectives.base import OBJECTIVES, check_labels, output_count
from boosting.params import Params
from boosting.table.encoding import Schema, Table, as_pandas, read_table, take_rows
from boosting.training.loop import Callback, boost
from boosting.training.state import EvalRows, TrainingState


class EvalSet(NamedTuple):
    """Rows to score after each round. A plain `(X, y)` or `(X, y, weight)` serves as well."""

    X: Any
    y: Any
    weight: Any = None
    group: Any = None
    qid: Any = None
    base_margin: Any = None


def train(
    params: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    weight: Any = None,
    group: Any = None,
    qid: Any = None,
    base_margin: Any = None,
    eval_set: Any = (),
    callbacks: Sequence[Callback] = (),
    init_model: Model | None = None,
    **overrides: Any,
) -> Model:
    """Train a model. Further keywords, such as `early_stopping_rounds`, override `params`.

    `eval_set` is a list of `EvalSet`s, or a mapping of names to them. `init_model` is a model
    to continue; it is left as it is.
    """
    settings = Params.parse(params, **overrides)
    check_model_to_continue(init_model)
    X = as_pandas(X)
    schema, table = _read(X, settings, init_model)
    labels = read_labels(table.shape[0], y, weight, group, qid, base_margin)
    if labels.weight is not None and not labels.weight.all():
        kept = np.flatnonzero(labels.weight)
        (schema, table), labels = _read(take_rows(X, kept), settings, init_model), labels.take(kept)
    if init_model:
        settings = continuing(settings, init_model)
    outputs = output_count(settings, labels.y)
    features, watches = [Features(schema, table, settings)], []
    del table
    is_binned = settings.grows_trees and settings.tree_method in ("hist", "auto")
    if is_binned and settings.device != "cuda" and not init_model:
        features[0].keep_only_bins()
    for name, given in named_eval_sets(eval_set).items():
        other, watched = _read_eval_set(name, given, schema, settings, outputs, labels)
        watches.append(EvalRows(name, len(features), slice(None), watched))
        features.append(Features(schema, other, settings))
    if settings.early_stopping_rounds and not watches:
        raise ValueError("early_stopping_rounds needs an eval_set")
    first_round = init_model.num_round if init_model else 0
    earlier = init_model.body if init_model else None
    problem = Problem(
        settings, features, labels, np.ones(len(labels.y), bool), first_round, earlier
    )
    base_margins = [labels.base_margin, *(watch.labels.base_margin for watch in watches)]
    fit = TrainingState(problem, outputs, base_margins, watches, init_model)
    referee = boost([fit], settings, callbacks)
    return fit.model(referee.kept_rounds, len(referee.history), referee.best_score)


def _read(X: Any, params: Params, earlier: Model | None) -> tuple[Schema, Table]:
    return read_table(X, earlier.schema.extended(X) if earlier else None, params.missing)


def check_model_to_continue(model: Any) -> None:
    if model is not None and not isinstance(model, Model):
        raise ValueError(f"The model to continue must be a boosting.Model, not {model!r:.60}")


def continuing(params: Params, earlier: Model) -> Params:
    boosters = {params.booster, earlier.params.booster}
    if len(boosters) > 1 and boosters != {"gbtree", "dart"}:
        raise ValueError(f"A {earlier.params.booster} model cannot continue as {params.booster}")
    if OBJECTIVES[params.objective].link != earlier.objective.link:
        raise ValueError(
            f"A {earlier.params.objective} model cannot continue as {params.objective}"
        )
    outputs = len(earlier.start)
    settled = {"base_score": earlier.params.base_score, "missing": earlier.params.missing}
    for name, value in (settled | {"num_class": max(2, outputs)}).items():
        if getattr(params, name) not in (None, value):
            raise ValueError(f"{name} cannot change when a model is continued: it was {value}")
    classes = outputs if outputs > 1 else params.num_class
    if params.objective == earlier.params.objective == "reg:pseudohubererror":
        params = replace(params, huber_slope=params.huber_slope or earlier.params.huber_slope)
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
        check_labels(params, labels.y, outputs)
        for part in "base_margin", "qid":
            if getattr(training, part) is not None and getattr(labels, part) is None:
                raise ValueError(f"the training rows have a {part}, so these need one too")
    except ValueError as error:
        raise ValueError(f"eval_set {name}: {error}") from None
    return table, labels
