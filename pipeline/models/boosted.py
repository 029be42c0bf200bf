"""The engine as a learner."""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

import boosting
from boosting.linear import Linear
from boosting.loop import Callback
from boosting.objectives import output_count
from pipeline.dataset import Dataset
from pipeline.errors import check_choice
from pipeline.featurize.blocks import Block
from pipeline.models.learners import Trained, mean, predict, predicting_splits
from pipeline.models.parameters import layered
from pipeline.models.recipes import Recipe


class _BlockBins(NamedTuple):
    shared: list[boosting.Bins]  # none or one
    own: list[boosting.Bins]  # none, or one for each split


# A feature group is binned once, however many models, seeds and trials use it.
_BINS: WeakKeyDictionary[Block, _BlockBins] = WeakKeyDictionary()


@dataclass(frozen=True)
class Boosted:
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


def decode(content: bytes) -> Boosted:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(content)
        return Boosted(boosting.load(path))


def check(recipe: Recipe, data: Dataset) -> None:
    parsed = boosting.Params.parse(recipe.params)
    if output_count(parsed, data.target.values) != np.prod(data.target.prediction_shape):
        raise ValueError("num_class is not the target's number of classes")
    if isinstance(parsed.monotone_constraints, dict):
        for column in parsed.monotone_constraints:
            check_choice("a key of monotone_constraints", column, data.features.train.names)


def train(
    recipe: Recipe, data: Dataset, offset: int, on_round: Callback | None, whole: bool
) -> Trained:
    """With the seed that lies `offset` after the first. Unless `whole`, only validate."""
    start, plan = time.perf_counter(), data.plan
    params = layered(recipe.params, {"seed": boosting.Params.parse(recipe.params).seed + offset})
    tuned = _validate(params, data, plan.tuning, on_round)
    rounds, valid, models = tuned.models[0].num_round, tuned.fold_predictions, tuned.models
    fixed = layered(params, dict(num_round=rounds, early_stopping_rounds=None, eval_metric=None))
    if plan.inner is not None:
        scored = _validate(fixed, data, [0], None)
        valid, models = scored.fold_predictions + valid, scored.models
    trained = Trained(valid, rounds=rounds, curves=tuned.curves)
    if not whole:
        return trained
    if plan.final is not None:
        models = [_refit(fixed, data, plan.final)]
    kept = dict(zip(predicting_splits(plan), map(Boosted, models), strict=True))
    tests = [
        predict(model, data.features.test.of(split), data.target, margin=data.test_margin)
        for split, model in kept.items()
    ]
    return replace(
        trained,
        test=mean(tests),
        files={split: model.encode() for split, model in kept.items()},
        importance=[model.importance() for model in kept.values()],
        seconds=time.perf_counter() - start,
    )


def _validate(
    params: dict[str, Any], data: Dataset, splits: list[int], on_round: Callback | None
) -> boosting.CVResult:
    blocks = [_bins(block, data.features.n_train) for block in data.features.blocks.values()]
    shared = [bins for block in blocks for bins in block.shared]
    own = [[block.own[split] for block in blocks if block.own] for split in splits]
    return boosting.cv(
        params,
        boosting.Bins.join(shared) if shared else None,
        data.target.values,
        [data.plan.validated[split] for split in splits],
        weight=data.target.weight,
        qid=data.target.query,
        base_margin=data.train_margin,
        fold_columns=list(map(boosting.Bins.join, own)) if own[0] else None,
        callbacks=[on_round] if on_round else [],
        is_inner=True,  # The plan has its own inner split where one is needed.
    )


def _bins(block: Block, rows: int) -> _BlockBins:
    if block not in _BINS:
        shared, own = block.visible.take(slice(rows))
        _BINS[block] = _BlockBins(
            [boosting.Bins(shared)] if shared.shape[1] else [],
            [boosting.Bins(frame) for frame in own] if any(f.shape[1] for f in own) else [],
        )
    return _BINS[block]


def _refit(params: dict[str, Any], data: Dataset, rows: np.ndarray) -> boosting.Model:
    known = data.target.take(rows)
    return boosting.train(
        params,
        data.features.train.of(len(data.plan.validated)).iloc[rows],
        known.values,
        weight=known.weight,
        qid=known.query,
        base_margin=None if data.train_margin is None else data.train_margin[rows],
    )
