"""The engine as a learner."""

import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

import boosting
from boosting.cuda import check_device
from boosting.data.dataset import read_labels
from boosting.linear import Linear
from boosting.objectives.base import output_count
from boosting.training.cross_validation import fold_fit
from boosting.training.loop import Callback
from boosting.training.splits import read_folds
from boosting.training.state import TrainingState
from pipeline.errors import check_choice
from pipeline.executors.factory import LOCAL, Executor
from pipeline.featurize.blocks import Block
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import SeedResult, combined, predict, predicting_splits
from pipeline.models.learners.boosting.early_stopping import held_out_rounds, with_stopping_metric
from pipeline.models.learners.boosting.parameters import layered
from pipeline.models.learners.boosting.remote_cv import Folds, Validated, cross_validate_remotely
from pipeline.models.specs import ModelSpec


class _BlockBins(NamedTuple):
    shared: list[boosting.Bins]  # none or one
    own: list[boosting.Bins]  # none, or one for each split


# A feature group is binned once, however many models, seeds and trials use it.
_BINS: WeakKeyDictionary[Block, _BlockBins] = WeakKeyDictionary()


@dataclass(frozen=True)
class BoostedModel:
    model: boosting.Model

    def predict(
        self, table: pd.DataFrame, margin: np.ndarray | None = None, threads: int | None = None
    ) -> np.ndarray:
        model = self.model
        if threads is not None:
            model = replace(model, params=replace(model.params, nthread=threads))
        # Not `model.predict`, which under multi:softmax gives classes.
        return model.objective.transform(model.margins(model.schema.encode(table), margin))

    def importance(self) -> dict[str, float]:
        # A linear model's weights depend on each column's unit.
        return {} if isinstance(self.model.body, Linear) else self.model.importance("total_gain")

    def encode(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(path := Path(folder, "model"))
            return path.read_bytes()


def decode(content: bytes) -> BoostedModel:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(content)
        return BoostedModel(boosting.load(path))


def check(spec: ModelSpec, data: Dataset) -> None:
    parsed = boosting.Params.parse(spec.params)
    check_device(parsed)
    with_stopping_metric(spec.params, data)
    outputs = output_count(parsed, data.target.values)
    if parsed.num_class and outputs != np.prod(data.target.prediction_shape):
        raise ValueError("num_class is not the target's number of classes")
    if isinstance(parsed.monotone_constraints, dict):
        for column in parsed.monotone_constraints:
            check_choice("a key of monotone_constraints", column, data.features.train.names)


def train(
    spec: ModelSpec,
    data: Dataset,
    offset: int,
    on_round: Callback | None,
    predicts_test: bool,
    executor: Executor = LOCAL,
) -> SeedResult:
    """With the seed that lies `offset` after the first. Unless `predicts_test`, only validate."""
    if executor.is_remote and spec.params.get("device") == "cuda":
        raise ValueError("device=cuda trains on this machine's GPU, so it needs executor=local")
    if executor.is_remote and executor.width == 1 and on_round is None:
        return executor.call(
            train, spec, data, offset, None, predicts_test
        )  # with no trips in between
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
    params: dict[str, Any],
    splits: list[int],
    on_round: Callback | None,
) -> Validated:
    """Test is predicted after the rounds that all splits chose, and a split after the others'."""
    finish, parsed = partial(_finish, data, predicts_test), boosting.Params.parse(params)
    own_rounds = partial(held_out_rounds, parsed, data.plan, splits)
    if executor.is_remote:
        folds = Folds(parsed, partial(_begin, data, parsed), finish)
        return cross_validate_remotely(folds, splits, own_rounds, on_round, executor)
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


def _begin(data: Dataset, params: boosting.Params, split: int) -> tuple[TrainingState, np.ndarray]:
    shared, own = _tables(data, [split])
    known, rows = data.target, data.features.n_train
    labels = read_labels(rows, known.values, known.weight, None, known.query, data.train_margin)
    [fold] = read_folds([data.plan.validated[split]], None, labels, False, params.seed)
    return fold_fit(params, labels, shared, own[0] if own else None, fold), fold.valid


def _finish(
    data: Dataset, predicts_test: bool, split: int, model: boosting.Model, valid: np.ndarray
) -> SeedResult:
    is_kept = predicts_test and split in predicting_splits(data.plan)
    return replace(_kept(data, split, model), valid=[valid]) if is_kept else SeedResult([valid])


def _kept(data: Dataset, split: int, model: boosting.Model) -> SeedResult:
    """Of a model that predicts test."""
    kept = BoostedModel(model)
    test = predict(kept, data.features.test.of(split), data.target, margin=data.test_margin)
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


def _refit(params: dict[str, Any], data: Dataset, rows: np.ndarray) -> SeedResult:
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
