"""Cross-validation: the table is binned once, and all folds train side by side."""

from __future__ import annotations  # Keeps the signatures short in `help`.

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from boosting.arrays import Array
from boosting.backends.base import Backend
from boosting.backends.factory import check_backend, make_backend
from boosting.data.dataset import Bins, Features, JoinedFeatures
from boosting.model.model import Model
from boosting.params import Params
from boosting.problem import EvalRows, Problem, Scores
from boosting.table.encoding import Schema, TableLike, side_by_side
from boosting.table.labels import Labels, read_labels
from boosting.threads import in_parallel, thread_count
from boosting.training.callbacks import Callback
from boosting.training.derivation import derive
from boosting.training.early_stopping import EarlyStopping, boost
from boosting.training.leaf_refit import refitted, step_for
from boosting.training.setup import make_problem
from boosting.training.splits import Fold, Folds, inner_fold, read_folds


@dataclass(frozen=True, eq=False)
class CVResult:
    """What `cv` returns.

    Attributes:
        oof: Out-of-fold predictions in the order of `X`, with a column for each class if there
            are over two. A row has the mean of the folds that validate it, or NaN if none does.
        fold_predictions: Each fold's predictions for its validation rows.
        folds: Each fold's `(train, valid)` row numbers.
        models: Each fold's model. Under `refit`, it has since learnt from its validation rows too.
        curves: By metric, the folds' mean score after each round. Like `best_score`, it needs
            `eval_metric` or `early_stopping_rounds`.
        best_score: The last metric's mean score after the last round that the models hold.
    """

    oof: Array
    fold_predictions: list[Array] = field(repr=False)
    folds: list[Fold] = field(repr=False)
    models: list[Model] = field(repr=False)
    curves: dict[str, list[float]] = field(repr=False)
    best_score: float | None
    _shared: Schema | None = field(repr=False)
    _own: list[Schema | None] = field(repr=False)

    @property
    def best_iteration(self) -> int:
        """The last round that the models hold, counted from 0."""
        return self.models[0].best_iteration

    def predict(
        self,
        X: TableLike | None,
        fold_columns: Sequence[TableLike | None] | None = None,
        base_margin: ArrayLike | None = None,
    ) -> Array:
        """The mean of the fold models' predictions.

        Args:
            X: The features that all folds share, or None if there are none.
            fold_columns: Each fold's own features for the same rows, if `cv` was given any.
            base_margin: Each row's starting margin, for each class.
        """
        shared: Any = None if self._shared is None else self._shared.encode(cast(TableLike, X))
        given = _one_for_each(fold_columns, len(self._own))
        total: Any = 0.0
        for number, model in enumerate(self.models):
            table, own = shared, self._own[number] if self._own else None
            if own is not None:
                table = own.encode(given[number])
            if own is not None and shared is not None:
                _check_rows(table.shape[0], shared.shape[0], number)
                table = side_by_side(shared, table)
            total += model.objective.transform(model.margins(table, base_margin))
        return np.asarray(total / len(self.models))


def cv(
    params: Mapping[str, object],
    X: TableLike | Bins | None,
    y: ArrayLike,
    folds: Folds = 5,
    *,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    base_margin: ArrayLike | None = None,
    fold_columns: Sequence[TableLike | Bins | None] | None = None,
    callbacks: Sequence[Callback] = (),
    is_inner: bool = False,
    held_out_rounds: Callable[[list[Array]], list[int]] | None = None,
    **overrides: object,
) -> CVResult:
    """Train a model for each fold, and predict each row with the models that did not see it.

    Early stopping picks one round count, from the mean score of all folds. A single fold leaves
    that to an inner split of its training rows.

    Args:
        params, y, weight, group, qid, base_margin, callbacks: As in `train`.
        X: The features, or None if `fold_columns` holds them all. Calls that are given one
            `Bins` share its binning.
        folds: A number of shuffled folds, a scikit-learn splitter, or `(train, valid)` pairs of
            row numbers. A number keeps queries whole, and otherwise stratifies classes.
        fold_columns: For each fold, a table or `Bins` of the features that were fitted inside
            it, with a row for each row of `X`. A fold that has none takes None.
        is_inner: Whether a single fold is itself an inner split, and so stops on its own score.
        held_out_rounds: A function from each fold's scores, shaped (round, metric), to the rounds
            after which each predicts its validation rows. It can keep a fold out of its own
            early stopping.
        **overrides: Parameters that replace those of `params`.

    Returns:
        The models, their out-of-fold predictions and their scores.
    """
    settings = Params.parse(params, **overrides)
    check_backend(settings)
    own_bins = [_own_bins(each) for each in (() if fold_columns is None else fold_columns)]
    if X is None and not all(own_bins):
        raise ValueError(
            f"X is None, and fold_columns[{own_bins.index(None)}] has no column either"
        )
    bins = None if X is None and own_bins else _as_bins(X)
    rows = cast(Bins, bins or own_bins[0]).rows(settings)
    labels = read_labels(rows, y, weight, group, qid, base_margin)
    settings.loss.output_count(labels.y)  # Bad labels would upset a splitter.
    stratify = settings.loss.is_classification
    splits = read_folds(folds, labels.y if X is bins else X, labels, stratify, settings.seed)
    own = None if fold_columns is None else own_bins
    trainer = FoldTrainer(settings, labels, splits, bins, own)
    if len(splits) == 1 and settings.early_stopping_rounds and not is_inner:
        trainer.fix_rounds_by_inner_split()
    stopping, numbers = boost(trainer.backend, callbacks), range(len(splits))
    kept, scored, schemas = stopping.kept_rounds, len(stopping.history), trainer.schemas
    rounds = [kept] * len(splits)
    if held_out_rounds:
        rounds = held_out_rounds([np.array(each[:scored]) for each in trainer.backend.scores])
    if len(rounds) != len(splits):
        raise ValueError(f"held_out_rounds must return {len(splits)} counts, not {len(rounds)}")
    threads = thread_count(settings.nthread)
    predictions = in_parallel(trainer.predict_valid, threads, numbers, rounds)
    finish = partial(trainer.model, rounds=kept, scored=scored, best_score=stopping.best_score)
    models = in_parallel(finish, threads if settings.refit else 1, numbers)
    del trainer, finish  # Its margins outweigh the result.
    oof, curves = _out_of_fold(predictions, splits, rows), stopping.curves.get("valid", {})
    return CVResult(oof, predictions, splits, models, curves, stopping.best_score, *schemas)


class FoldTrainer:
    """Trains some folds. A caller may share the folds of one cross-validation among processes."""

    def __init__(
        self,
        params: Params,
        labels: Labels,
        folds: Sequence[Fold],
        bins: Bins | None,
        own_bins: Sequence[Bins | None] | None,
    ) -> None:
        self._params, self._labels, self._folds = params, labels, folds
        self._outputs = params.loss.output_count(labels.y)
        weighted = None if labels.weight is None or labels.weight.all() else labels.weight > 0
        shared = bins.features(params, weighted) if bins else None
        self._features: list[Features] = [cast(Features, shared)] * len(folds)
        schemas: list[Schema | None] = []
        for number, each in enumerate(_one_for_each(own_bins, len(folds) * (own_bins is not None))):
            own = each.features(params, _training_rows(folds[number], labels)[0]) if each else None
            schemas.append(own.schema if own else None)
            if own:
                _check_rows(own.rows, len(labels.y), number)
                self._features[number] = JoinedFeatures([shared, own], params) if shared else own
        self.schemas = shared.schema if shared else None, schemas

    @cached_property
    def backend(self) -> Backend:
        threads = self._features[0].threads
        return make_backend(in_parallel(self._problem, threads, self._features, self._folds))

    def fix_rounds_by_inner_split(self) -> None:
        """Before a single fold trains: left to early stopping, it would pick its own best score."""
        inner = inner_fold(self._folds[0], self._labels, self._params.seed)
        rounds = boost(make_backend([self._problem(self._features[0], inner)])).kept_rounds
        self._params = replace(self._params, num_round=rounds, early_stopping_rounds=0)

    def train(self, rounds: int) -> list[Scores]:
        """Bring every fold to so many rounds, and return each one's scores so far."""
        with self.backend.turns() as take_turn:
            while min(map(len, self.backend.scores)) < rounds:
                take_turn(rounds)
        return self.backend.scores

    def model(self, fold: int, rounds: int, scored: int, best_score: float | None) -> Model:
        """For new rows only: under `refit` it has seen the fold's validation rows."""
        model = self.backend.model(fold, rounds, scored, best_score)
        return self._refitted(fold, model) if self._params.refit else model

    def predict_valid(self, fold: int, rounds: int) -> Array:
        """A fold's predictions for its validation rows, as they stood after so many rounds."""
        return np.ascontiguousarray(self._params.loss.transform(self.valid_margins(fold, rounds)))

    def valid_margins(self, fold: int, rounds: int) -> Array:
        """The same before the link, shaped (output, row)."""
        rows = self._folds[fold].valid
        if len(self.backend.scores[fold]) == rounds:
            return self.backend.problems[fold].margins_of(0, rows)
        model, table = self.backend.model(fold, rounds, 0, None), self._features[fold].take(rows)
        return model.margins(table, self._labels.take(rows).base_margin)

    def _refitted(self, fold: int, model: Model) -> Model:
        problem, (train, valid) = self.backend.problems[fold], self._folds[fold]
        both = Fold(np.concatenate([train, valid[~problem.training[valid]]]), valid)
        training, weight = _training_rows(both, self._labels)
        eta = step_for(model.params.eta, training.sum() / problem.training.sum())
        features, labels = problem.features[0], replace(self._labels, weight=weight)
        return refitted(
            model, features, labels, training, eta, features.threads // len(self._folds)
        )

    def _problem(self, features: Features, fold: Fold) -> Problem:
        params, labels = self._params, self._labels
        training, weight = _training_rows(fold, labels)
        # The booster is never handed a held-out label, so it cannot use one even by mistake.
        known = replace(labels, y=np.where(training, labels.y, 0.0), weight=weight)
        valid = [EvalRows(n, 0, fold.valid, labels.take(fold.valid)) for n in _eval_sets(params)]
        features = derive(features, known, training, self._outputs, params)
        return make_problem(params, [features], known, training, self._outputs, valid)


def cv_stopping(params: Params, callbacks: Sequence[Callback]) -> EarlyStopping:
    """The early stopping for the scores of `FoldTrainer`s."""
    return EarlyStopping(params, _eval_sets(params), callbacks)


def _eval_sets(params: Params) -> list[str]:
    return ["valid"] if params.eval_metric or params.early_stopping_rounds else []


def _as_bins(X: Any) -> Bins:
    return X if isinstance(X, Bins) else Bins(X)


def _own_bins(X: Any) -> Bins | None:
    return None if X is None or getattr(X, "shape", ())[1:] == (0,) else _as_bins(X)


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
