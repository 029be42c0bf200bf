"""One seed of a boosted model: its folds, the rounds that they choose, and any refit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

import boosting
from boosting.table.labels import read_labels
from boosting.training.cross_validation import FoldTrainer
from boosting.training.splits import read_folds
from pipeline.featurize.blocks import Block
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import TrainingJob
from pipeline.models.learners.boosting.early_stopping import held_out_rounds
from pipeline.models.learners.boosting.lockstep import (
    Ending,
    cross_validate_in_step,
    with_chosen_rounds,
)
from pipeline.models.learners.boosting.model import BoostedModel
from pipeline.models.params import layered
from pipeline.models.results import SeedResult, combined
from pipeline.settings.models import ModelParams


class _BlockBins(NamedTuple):
    shared: list[boosting.Bins]  # none or one
    own: list[boosting.Bins | None]  # none, or an entry for each split


# A feature group is binned once, however many models, seeds and trials use it.
_BINS: WeakKeyDictionary[Block, _BlockBins] = WeakKeyDictionary()
_NO_REFIT = {"refit": None}  # New leaves serve only the fold models that predict test.


def train_seed(job: TrainingJob, offset: int) -> SeedResult:
    """With the seed that lies `offset` after the first."""
    spec, data, executor = job.spec, job.data, job.executor
    if executor.is_remote and spec.params.get("device") == "cuda":
        raise ValueError("device=cuda trains on this machine's GPU, so it needs executor=local")
    if executor.is_remote and executor.width == 1 and job.on_round is None:
        return executor.call(train_seed, job.for_worker(), offset)  # with no trips in between
    params = layered(spec.params, {"seed": boosting.Params.parse(spec.params).seed + offset})
    if data.target.prediction_shape:  # A refit's rows may lack the last class.
        params = layered(params, {"num_class": data.target.prediction_shape[0]})
    return with_chosen_rounds(job, params, _cross_validate, _refit)


def _cross_validate(job: TrainingJob, params: ModelParams, splits: list[int]) -> SeedResult:
    """Test is predicted after the rounds that all splits chose, and a split after the others'."""
    if not (job.predicts_test and set(splits) <= set(job.data.predicting_splits)):
        params = layered(params, _NO_REFIT)
    data, parsed = job.data, boosting.Params.parse(params)
    if job.executor.is_remote:
        return cross_validate_in_step(job, parsed, splits, partial(_trainer, data, parsed), _finish)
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
        callbacks=[job.on_round] if job.on_round else [],
        is_inner=True,  # The plan has its own inner split where one is needed.
        held_out_rounds=partial(held_out_rounds, parsed, data.plan, splits),
    )
    parts = [
        job.result(split, BoostedModel(model), [valid])
        for split, model, valid in zip(splits, result.models, result.fold_predictions, strict=True)
    ]
    return replace(combined(parts), rounds=result.models[0].num_round, curves=result.curves)


def _trainer(data: Dataset, params: boosting.Params, splits: list[int]) -> FoldTrainer:
    known, rows = data.target, data.features.n_train
    labels = read_labels(rows, known.values, known.weight, None, known.query, data.train_margin)
    folds = read_folds([data.plan.validated[n] for n in splits], None, labels, False, params.seed)
    return FoldTrainer(params, labels, folds, *_tables(data, splits))


def _finish(
    trainer: FoldTrainer, job: TrainingJob, own_rounds: dict[int, int], ending: Ending
) -> list[SeedResult]:
    parts = []
    for place, (split, rounds) in enumerate(own_rounds.items()):
        valid = trainer.predict_valid(place, rounds)
        parts.append(job.result(split, BoostedModel(trainer.model(place, *ending)), [valid]))
    return parts


def _tables(
    data: Dataset, splits: list[int]
) -> tuple[boosting.Bins | None, list[boosting.Bins | None] | None]:
    """The columns that all splits share, and each one's own."""
    blocks = [_bins(block, data.features.n_train) for block in data.features.blocks.values()]
    shared = [bins for block in blocks for bins in block.shared]
    own = [_joined([block.own[split] for block in blocks if block.own]) for split in splits]
    return _joined(shared), own if any(own) else None


def _joined(parts: Sequence[boosting.Bins | None]) -> boosting.Bins | None:
    return boosting.Bins.join(filter(None, parts)) if any(parts) else None


def _bins(block: Block, rows: int) -> _BlockBins:
    if block not in _BINS:
        shared, own = block.visible.take(slice(rows))
        _BINS[block] = _BlockBins(
            [boosting.Bins(shared)] if shared.shape[1] else [],
            [boosting.Bins(frame) if frame.shape[1] else None for frame in own],
        )
    return _BINS[block]


def _refit(job: TrainingJob, params: ModelParams, rows: np.ndarray) -> SeedResult:
    data = job.data
    known, split = data.target.take(rows), len(data.plan.validated)
    model = boosting.train(
        layered(params, _NO_REFIT),
        data.features.train.of(split).iloc[rows],
        known.values,
        weight=known.weight,
        qid=known.query,
        base_margin=None if data.train_margin is None else data.train_margin[rows],
    )
    return job.result(split, BoostedModel(model), [])
