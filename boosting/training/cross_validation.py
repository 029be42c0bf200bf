"""Cross-validation: the table is binned once, and all folds train side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.boosters.base import Problem
from boosting.data.binned_table import Bins
from boosting.data.dataset import Features, JoinedFeatures, Labels, read_labels
from boosting.model.model import Model
from boosting.objectives.base import LOGIT, OBJECTIVES, SOFTMAX, output_count
from boosting.params import Params
from boosting.table.encoding import Schema, side_by_side
from boosting.threads import in_parallel
from boosting.training.early_stopping import EarlyStopping, Scores
from boosting.training.loop import Callback, boost
from boosting.training.splits import Fold, inner_fold, read_folds
from boosting.training.state import EvalRows, TrainingState


@dataclass(frozen=True, eq=False)
class CVResult:
    oof: Array  # In input order: the mean over repeats, and NaN for a row never validated.
    fold_predictions: list[Array] = field(repr=False)  # Of each fold's validation rows.
    folds: list[Fold] = field(repr=False)
    models: list[Model] = field(repr=False)
    curves: dict[str, list[float]] = field(repr=False)  # By metric: the folds' mean in each round.
    best_score: float | None
    _shared: Schema | None = field(repr=False)
    _own: list[Schema] = field(repr=False)

    @property
    def best_iteration(self) -> int:
        return self.models[0].best_iteration

    def predict(
        self, X: Any, fold_columns: Sequence[Any] | None = None, base_margin: Any = None
    ) -> Array:
        """The mean of the fold models. `fold_columns` are each fold's own columns for `X`."""
        shared: Any = None if self._shared is None else self._shared.encode(X)
        given = _one_for_each(fold_columns, len(self._own))
        total: Any = 0.0
        for number, model in enumerate(self.models):
            table = shared
            if self._own:
                table = self._own[number].encode(given[number])
            if self._own and shared is not None:
                _check_rows(table.shape[0], shared.shape[0], number)
                table = side_by_side(shared, table)
            total += model.objective.transform(model.margins(table, base_margin))
        return np.asarray(total / len(self.models))


def cv(
    params: Mapping[str, Any],
    X: Any,
    y: Any,
    folds: Any = 5,
    *,
    weight: Any = None,
    group: Any = None,
    qid: Any = None,
    base_margin: Any = None,
    fold_columns: Sequence[Any] | None = None,
    callbacks: Sequence[Callback] = (),
    is_inner: bool = False,
    held_out_rounds: Callable[[list[Array]], list[int]] | None = None,
    **overrides: Any,
) -> CVResult:
    """Train a model for each fold, and predict each row with the models that did not see it.

    `folds` holds (train, valid) row numbers, or is a splitter or a count. `fold_columns` has a
    table for each fold, with a row for each row of `X`: features fitted inside that fold.
    If there are no others, `X` is None.

    Early stopping picks one round count, from the mean score of all folds. A lone fold leaves
    that to a split of its training rows, unless it `is_inner`: such a split itself, whose score
    is not reported. Any table may be a `Bins`, so that several calls share its binning.

    `held_out_rounds` is given each fold's scores, shaped (round, metric), and says after how many
    rounds each predicts its validation rows. So a fold can be left out of its own early stopping.
    """
    settings = Params.parse(params, **overrides)
    own_bins = [_as_bins(columns) for columns in (() if fold_columns is None else fold_columns)]
    bins = None if X is None and own_bins else _as_bins(X)
    rows = (bins or own_bins[0]).rows(settings)
    labels = read_labels(rows, y, weight, group, qid, base_margin)
    outputs = output_count(settings, labels.y)
    stratify = OBJECTIVES[settings.objective].link in (LOGIT, SOFTMAX)
    splits = read_folds(folds, labels.y if X is bins else X, labels, stratify, settings.seed)
    shared = _shared_features(bins, settings, labels)
    features, own_schemas = [shared] * len(splits) if shared else [], []
    if fold_columns is not None:
        features = []
        for number, columns in enumerate(_one_for_each(own_bins, len(splits))):
            own = columns.features(settings, _training_rows(splits[number], labels)[0])
            _check_rows(own.rows, rows, number)
            features.append(JoinedFeatures([shared, own], settings) if shared else own)
            own_schemas.append(own.schema)
    if len(splits) == 1 and settings.early_stopping_rounds and not is_inner:
        # A lone fold would pick its own best score, so an inner split picks the rounds instead.
        inner = _fit(
            settings, labels, outputs, features[0], inner_fold(splits[0], labels, settings.seed)
        )
        rounds = boost([inner], settings, ()).kept_rounds
        settings = replace(settings, num_round=rounds, early_stopping_rounds=0)
    make = partial(_fit, settings, labels, outputs)
    # The first bins the shared table, which the others then only read.
    fits = [
        make(features[0], splits[0]),
        *in_parallel(make, features[0].threads, features[1:], splits[1:]),
    ]
    referee = boost(fits, settings, callbacks)
    models = [
        fit.model(referee.kept_rounds, len(referee.history), referee.best_score) for fit in fits
    ]
    held = [split.valid for split in splits]
    predictors = models
    if held_out_rounds:
        counts = held_out_rounds([np.array(fit.scores[: len(referee.history)]) for fit in fits])
        predictors = [fit.model(count, 0, None) for fit, count in zip(fits, counts, strict=True)]
    predictions = in_parallel(held_out_predictions, features[0].threads, fits, predictors, held)
    curves = fits[0].curves(referee.history).get("valid", {})
    del fits  # Their margins outweigh the result.
    return CVResult(
        _out_of_fold(predictions, splits, rows),
        predictions,
        splits,
        models,
        curves,
        referee.best_score,
        shared.schema if shared else None,
        own_schemas,
    )


class FoldTrainer:
    """Some folds as `cv` trains them, for a caller that shares the folds among processes."""

    def __init__(
        self,
        params: Params,
        labels: Labels,
        folds: Sequence[Fold],
        bins: Bins | None,
        own_bins: Sequence[Bins] | None,
    ) -> None:
        self._params, self._folds = params, folds
        self._fits = [
            fold_fit(params, labels, bins, own_bins[n] if own_bins else None, fold)
            for n, fold in enumerate(folds)
        ]

    def train(self, rounds: int) -> list[Scores]:
        boost(self._fits, replace(self._params, num_round=rounds, early_stopping_rounds=0), ())
        return [fit.scores for fit in self._fits]

    def model(self, fold: int, rounds: int, scored: int, best_score: float | None) -> Model:
        return self._fits[fold].model(rounds, scored, best_score)

    def predict_valid(self, fold: int, rounds: int) -> Array:
        model = self.model(fold, rounds, 0, None)
        return held_out_predictions(self._fits[fold], model, self._folds[fold].valid)


def cv_stopping(params: Params, callbacks: Sequence[Callback]) -> EarlyStopping:
    """The early stopping for a `FoldTrainer`'s scores."""
    is_scored = params.eval_metric or params.early_stopping_rounds
    return EarlyStopping(params, ["valid"] if is_scored else [], callbacks)


def fold_fit(
    params: Params, labels: Labels, bins: Bins | None, own_bins: Bins | None, fold: Fold
) -> TrainingState:
    """One fold as `cv` begins it, for a caller that trains the folds in several processes."""
    features = _shared_features(bins, params, labels)
    if own_bins:
        own = own_bins.features(params, _training_rows(fold, labels)[0])
        features = JoinedFeatures([features, own], params) if features else own
    assert features is not None
    return _fit(params, labels, output_count(params, labels.y), features, fold)


def _shared_features(bins: Bins | None, params: Params, labels: Labels) -> Features | None:
    weighted = None if labels.weight is None or labels.weight.all() else labels.weight > 0
    return bins.features(params, weighted) if bins else None


def _as_bins(X: Any) -> Bins:
    return X if isinstance(X, Bins) else Bins(X)


def _training_rows(fold: Fold, labels: Labels) -> tuple[Array, Array | None]:
    """A mask of the rows to learn from, and all rows' weights. A row listed twice counts twice."""
    counts = np.bincount(fold.train, minlength=len(labels.y))
    weight = labels.weight
    if counts.max() > 1:
        weight = counts * (1.0 if weight is None else weight)
    training = counts > 0 if weight is None else (counts > 0) & (weight > 0)
    if not training.any():
        raise ValueError("All training rows of a fold have zero weight")
    return training, weight


def _fit(
    params: Params, labels: Labels, outputs: int, features: Features, fold: Fold
) -> TrainingState:
    training, weight = _training_rows(fold, labels)
    # The booster is never handed a held-out label, so it cannot use one even by mistake.
    known = replace(labels, y=np.where(training, labels.y, 0.0), weight=weight)
    is_scored = params.eval_metric or params.early_stopping_rounds
    watches = [EvalRows("valid", 0, fold.valid, labels.take(fold.valid))] if is_scored else []
    return TrainingState(
        Problem(params, [features], known, training, 0), outputs, [labels.base_margin], watches
    )


def held_out_predictions(fit: TrainingState, model: Model, rows: Array) -> Array:
    if len(fit.scores) == model.num_round:
        return np.ascontiguousarray(fit.predictions(0, rows))
    table = fit.problem.features[0].take(rows)
    margins = model.margins(table, fit.problem.labels.take(rows).base_margin)
    return model.objective.transform(margins)


def _out_of_fold(predictions: list[Array], folds: list[Fold], rows: int) -> Array:
    total, visits = np.zeros((rows, *predictions[0].shape[1:])), np.zeros(rows)
    for prediction, fold in zip(predictions, folds, strict=True):
        total[fold.valid] += prediction
        visits[fold.valid] += 1
    total[visits == 0] = np.nan
    repeated = visits > 1
    total[repeated] = (total[repeated].T / visits[repeated]).T
    return total


def _one_for_each(fold_columns: Sequence[Any] | None, count: int) -> Sequence[Any]:
    tables = () if fold_columns is None else fold_columns
    if len(tables) != count:
        raise ValueError(
            f"fold_columns must hold {count} tables, one for each fold, not {len(tables)}"
        )
    return tables


def _check_rows(own: int, shared: int, number: int) -> None:
    if own != shared:
        raise ValueError(f"fold_columns[{number}] has {own} rows, but X has {shared}")
