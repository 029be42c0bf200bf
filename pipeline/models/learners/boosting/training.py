"""One seed of a boosted model: its folds, the rounds that they choose, and any refit."""

import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

import boosting
from boosting.table.labels import read_labels
from boosting.training.cross_validation import FoldTrainer
from boosting.training.splits import read_folds
from pipeline.executors.local import LOCAL, Executor, OnRound
from pipeline.featurize.blocks import Block
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import ModelSpec
from pipeline.models.learners.boosting.early_stopping import held_out_rounds, with_stopping_metric
from pipeline.models.learners.boosting.model import BoostedModel
from pipeline.models.learners.boosting.remote_cv import (
    RemoteFolds,
    Validated,
    cross_validate_remotely,
)
from pipeline.models.params import layered
from pipeline.models.results import SeedResult, combined, predict
from pipeline.settings.models import ModelParams


class _BlockBins(NamedTuple):
    shared: list[boosting.Bins]  # none or one
    own: list[boosting.Bins]  # none, or one for each split


# A feature group is binned once, however many models, seeds and trials use it.
_BINS: WeakKeyDictionary[Block, _BlockBins] = WeakKeyDictionary()


def train_seed(
    spec: ModelSpec,
    data: Dataset,
    predicts_test: bool,
    on_round: OnRound | None,
    executor: Executor,
    offset: int,
) -> SeedResult:
    """With the seed that lies `offset` after the first."""
    if executor.is_remote and spec.params.get("device") == "cuda":
        raise ValueError("device=cuda trains on this machine's GPU, so it needs executor=local")
    if executor.is_remote and executor.width == 1 and on_round is None:
        # All on one worker, with no trips in between.
        return executor.call(train_seed, spec, data, predicts_test, None, LOCAL, offset)
    start, plan = time.perf_counter(), data.plan
    params = layered(spec.params, {"seed": boosting.Params.parse(spec.params).seed + offset})
    if data.target.prediction_shape:  # A refit's rows may lack the last class.
        params = layered(params, {"num_class": data.target.prediction_shape[0]})
    params = with_stopping_metric(params, data)
    validate = partial(_validate, data, predicts_test, executor)
    parts, rounds, curves = validate(params, plan.tuning, on_round)
    unwatched = dict.fromkeys(["early_stopping_rounds", "eval_metric", "maximize"])
    fixed = layered(params, unwatched, {"num_round": rounds})
    if plan.inner is not None:
        parts = validate(fixed, [0], None).parts + parts
    if predicts_test and plan.final is not None:
        parts.append(executor.call(_refit, fixed, data, plan.final))
    return replace(combined(parts, time.perf_counter() - start), rounds=rounds, curves=curves)


def _validate(
    data: Dataset,
    predicts_test: bool,
    executor: Executor,
    params: ModelParams,
    splits: list[int],
    on_round: OnRound | None,
) -> Validated:
    """Test is predicted after the rounds that all splits chose, and a split after the others'."""
    finish, parsed = partial(_finish, data, predicts_test), boosting.Params.parse(params)
    own_rounds = partial(held_out_rounds, parsed, data.plan, splits)
    if executor.is_remote:
        folds = RemoteFolds(partial(_begin, data, parsed), finish)
        return cross_validate_remotely(parsed, folds, splits, own_rounds, on_round, executor)
    shared, own = _tables(data, splits)
    result = boosting.cv(
        params,
        shared,
        data.target.values,
        [data.plan.validated[split] for split in splits],
        weight=data.target.weight,
        qid=data.target.query,
        base_margin=data.train_margin,
        fold_columns=own,
        callbacks=[on_round] if on_round else [],
        is_inner=True,  # The plan has its own inner split where one is needed.
        held_out_rounds=own_rounds,
    )
    parts = list(map(finish, splits, result.models, result.fold_predictions))
    return Validated(parts, result.models[0].num_round, result.curves)


def _begin(data: Dataset, params: boosting.Params, splits: list[int]) -> FoldTrainer:
    known, rows = data.target, data.features.n_train
    labels = read_labels(rows, known.values, known.weight, None, known.query, data.train_margin)
    folds = read_folds([data.plan.validated[n] for n in splits], None, labels, False, params.seed)
    return FoldTrainer(params, labels, folds, *_tables(data, splits))


def _finish(
    data: Dataset, predicts_test: bool, split: int, model: boosting.Model, valid: np.ndarray
) -> SeedResult:
    is_kept = predicts_test and split in data.predicting_splits
    return replace(_kept(data, split, model), valid=[valid]) if is_kept else SeedResult([valid])


def _kept(data: Dataset, split: int, model: boosting.Model) -> SeedResult:
    """Of a model that predicts test."""
    kept = BoostedModel(model)
    test = predict(kept, data.features.test.of(split), data.target, data.test_margin)
    return SeedResult([], test, {split: kept.encode()}, [kept.importance()])


def _tables(
    data: Dataset, splits: list[int]
) -> tuple[boosting.Bins | None, list[boosting.Bins] | None]:
    """The columns that all splits share, and each one's own."""
    blocks = [_bins(block, data.features.n_train) for block in data.features.blocks.values()]
    shared = [bins for block in blocks for bins in block.shared]
    own = [[block.own[split] for block in blocks if block.own] for split in splits]
    join = boosting.Bins.join
    return join(shared) if shared else None, list(map(join, own)) if own[0] else None


def _bins(block: Block, rows: int) -> _BlockBins:
    if block not in _BINS:
        shared, own = block.visible.take(slice(rows))
        _BINS[block] = _BlockBins(
            [boosting.Bins(shared)] if shared.shape[1] else [],
            [boosting.Bins(frame) for frame in own] if any(f.shape[1] for f in own) else [],
        )
    return _BINS[block]


def _refit(params: ModelParams, data: Dataset, rows: np.ndarray) -> SeedResult:
    known, split = data.target.take(rows), len(data.plan.validated)
    model = boosting.train(
        params,
        data.features.train.of(split).iloc[rows],
        known.values,
        weight=known.weight,
        qid=known.query,
        base_margin=None if data.train_margin is None else data.train_margin[rows],
    )
    return _kept(data, split, model)
