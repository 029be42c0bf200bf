"""What one worker holds during training: its binned rows, and a booster that follows the driver."""

import pickle
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from distributed import get_worker

from boosting.arrays import Array, aligned, offsets, padded
from boosting.boosters.base import Problem
from boosting.boosters.gbtree import GradientBoosting
from boosting.data.binned_columns import BinnedColumns, bin_columns
from boosting.data.binned_rows import HistogramLayout, arrange_rows
from boosting.data.binning import Cuts
from boosting.data.dataset import Features, Labels
from boosting.distributed.partitions import join_labels
from boosting.distributed.scores import LabelFacts, ShardScorer
from boosting.growers.hist.sharded.worker import ShardHistograms, Splits
from boosting.jit.team import assemble
from boosting.objectives.base import OBJECTIVES
from boosting.params import Params
from boosting.table.encoding import Schema
from boosting.training.state import make_booster, metrics_of
from boosting.trees.forest import Forest


@dataclass(frozen=True)
class TrainingSetup:
    """What the driver and all shards agree on before the first round."""

    params: Params
    schema: Schema
    cuts: Cuts
    layout: HistogramLayout
    rows: int  # For training, on all workers.
    outputs: int
    loss_weight: float
    first_round: int
    watched: list[LabelFacts]  # For each eval set.


class BinnedPiece(NamedTuple):
    columns: BinnedColumns
    labels: Labels
    margins: Array  # (output, row), before the first round.


class Shard:
    def __init__(self, plan: TrainingSetup, blocks: Array, *tables: list[BinnedPiece]) -> None:
        """The first of `tables` is trained on. `blocks` numbers its blocks in the whole table."""
        threads = plan.params.nthread if plan.params.nthread > 0 else get_worker().state.nthreads
        # `ShardHistograms` samples the rows, since it knows their numbers in the whole table.
        params = replace(plan.params, nthread=threads, subsample=1.0)
        features: list[Features] = [_BinnedFeatures(plan, params, pieces) for pieces in tables]
        own, self._plan, self._threads = features[0], plan, features[0].threads
        own.by_rows = plan.layout, arrange_rows(own.columns, plan.layout, self._threads)
        labels = [join_labels([piece.labels for piece in pieces]) for pieces in tables]
        margins = [
            padded(np.hstack([np.empty((plan.outputs, 0)), *(piece.margins for piece in pieces)]))
            for pieces in tables
        ]
        everyone = np.ones(own.rows, bool)
        problem = Problem(
            params, features, labels[0], everyone, plan.first_round, None, plan.loss_weight
        )
        self._booster = cast(GradientBoosting, make_booster(problem, margins))
        self._histograms = ShardHistograms(own, self._booster.gradients.pairs, blocks)
        self._scorers = [
            ShardScorer(metrics_of(params), each, facts) if len(each.y) else None
            for each, facts in zip(labels[1:], plan.watched, strict=True)
        ]
        self._margins = margins[0]  # Those that this round's gradients are taken at.

    def answer(self, message: bytes) -> bytes:
        """Call a method. Messages are pickled once for all workers, and so are easy to count."""
        method, arguments = pickle.loads(message)
        return pickle.dumps(getattr(self, method)(*arguments), protocol=5)

    def measure(self, iteration: int, first_output: int) -> Array:
        """Find the gradients from that output on, and return their totals."""
        booster, plan = self._booster, self._plan
        first_tree = (plan.first_round + iteration) * plan.outputs + first_output
        with assemble(self._threads) as team:
            if not first_output:
                self._margins = booster.begin_round(team, iteration)
                booster.leaves = []
            booster.gradients.at(team, self._margins, iteration, first_output)
            return self._histograms.measure(team, first_tree, plan.params.subsample)

    def plant(self, scales: Array, wanted: Array) -> tuple[Array, Array, Array]:
        with assemble(self._threads) as team:
            return self._histograms.plant(team, scales, wanted)

    def widen(self, scales: Array) -> tuple[Array, Array, Array]:
        with assemble(self._threads) as team:
            return self._histograms.widen(team, scales)

    def sum_leaves(self, trees: Forest) -> tuple[Array]:
        with assemble(self._threads) as team:
            leaves, sums = self._histograms.sum_leaves(team, trees)
        self._booster.leaves.append(leaves)
        return (sums,)

    def split(self, splits: Splits) -> tuple[Array, Array]:
        return self._histograms.split(splits)

    def end_round(self, trees: Forest) -> list[Any]:
        """Add the round's trees to all margins, and report on each eval set that has rows here."""
        booster, objective = self._booster, OBJECTIVES[self._plan.params.objective]
        booster.rounds.append(trees)
        with assemble(self._threads) as team:
            booster.end_round(team, trees)
        return [
            scorer and scorer.report(objective.transform(margins[:, : scorer.rows]))
            for scorer, margins in zip(self._scorers, booster.margins[1:], strict=True)
        ]

    def body(self, rounds: int) -> Forest:
        return self._booster.body(rounds)


class _BinnedFeatures(Features):
    """Pieces that were binned apart, one below the other. All but the last fill whole words."""

    def __init__(self, plan: TrainingSetup, params: Params, pieces: list[BinnedPiece]) -> None:
        parts = [piece.columns for piece in pieces]
        parts = parts or [bin_columns(np.empty((0, len(plan.schema))), plan.cuts, 1)]
        super().__init__(plan.schema, np.empty((sum(part.rows for part in parts), 0)), params)
        bounds = [np.append(part.info["start"], len(part.data)) for part in parts]
        starts, info = offsets(np.diff(bounds).sum(axis=0)), parts[0].info.copy()
        data, info["start"] = aligned(int(starts[-1]), np.uint8), starts[:-1]
        for column in range(len(info)):
            runs = [p.data[b[column] : b[column + 1]] for p, b in zip(parts, bounds, strict=True)]
            np.concatenate(runs, out=data[starts[column] : starts[column + 1]])
        self.cuts, self.columns = plan.cuts, BinnedColumns(data, info, self.rows)

    def with_cuts(self, cuts: Cuts) -> Features:
        assert cuts is self.cuts
        return self
