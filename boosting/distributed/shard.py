"""What one worker holds during training: its binned rows, and a booster that follows the driver."""

import pickle
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
from distributed import get_worker

from boosting.arrays import Array, aligned, offsets, padded
from boosting.boosters.factory import make_booster
from boosting.boosters.gbtree import GradientBoosting
from boosting.data.binned_columns import BinnedColumns, bin_columns
from boosting.data.binned_rows import HistogramLayout, arrange_rows
from boosting.data.binning import Cuts
from boosting.data.dataset import Features
from boosting.distributed.partitions import join_labels
from boosting.distributed.scores import LabelFacts, Report, ShardScorer
from boosting.growers.hist.sharded.worker import ShardHistograms
from boosting.jit.team import assemble
from boosting.objectives.objective import Units
from boosting.params import Params
from boosting.problem import Problem
from boosting.table.encoding import Schema
from boosting.table.labels import Labels
from boosting.trees.forest import Forest


@dataclass(frozen=True)
class TrainingSetup:
    """What the driver and all shards agree on before the first round."""

    params: Params
    schema: Schema
    cuts: Cuts
    layout: HistogramLayout
    rows: int  # For training, on all workers.
    start: Array
    units: Units
    first_round: int
    eval_facts: list[LabelFacts]


class BinnedPiece(NamedTuple):
    columns: BinnedColumns
    labels: Labels
    margins: Array  # (output, row), before the first round.


class Shard(ShardHistograms):
    def __init__(self, setup: TrainingSetup, blocks: Array, *tables: list[BinnedPiece]) -> None:
        """The first of `tables` is trained on. `blocks` numbers its blocks in the whole table."""
        threads = setup.params.nthread if setup.params.nthread > 0 else get_worker().state.nthreads
        # `measure` samples the rows, since it knows their numbers in the whole table.
        params = replace(setup.params, nthread=threads, subsample=1.0)
        features: list[Features] = [_BinnedFeatures(setup, params, pieces) for pieces in tables]
        own, self._setup, self._threads = features[0], setup, features[0].threads
        own.by_rows = setup.layout, arrange_rows(own.columns, setup.layout, self._threads)
        labels = [join_labels([piece.labels for piece in pieces]) for pieces in tables]
        none = np.empty((len(setup.start), 0))
        margins = [padded(np.hstack([none, *(each.margins for each in parts)])) for parts in tables]
        everyone = np.ones(own.rows, bool)
        problem = Problem(params, features, labels[0], everyone, setup.start, margins)
        problem = replace(problem, first_round=setup.first_round, units=setup.units)
        self._booster = cast(GradientBoosting, make_booster(problem))
        super().__init__(own, self._booster.gradients.pairs, blocks)
        self._scorers = [
            ShardScorer(params.metrics, each, facts) if len(each.y) else None
            for each, facts in zip(labels[1:], setup.eval_facts, strict=True)
        ]
        self._margins = margins[0]  # Those that this round's gradients are taken at.

    def answer(self, message: bytes) -> bytes:
        """Call a method. Messages are pickled once for all workers, and so are easy to count."""
        method, arguments = pickle.loads(message)
        return pickle.dumps(getattr(self, method)(*arguments), protocol=5)

    def find_gradients(self, iteration: int, first_output: int) -> Array:
        """Those from that output on. Returns their totals."""
        first_tree = self._booster.problem.first_tree(iteration) + first_output
        with assemble(self._threads) as team:
            if not first_output:
                self._margins, self.leaves = self._booster.begin_round(team), []
            self._booster.gradients.at(team, self._margins, iteration, first_output)
            return self.measure(team, first_tree, self._setup.params.subsample)

    def end_round(self, trees: Forest) -> list[Report | None]:
        """Add the round's trees to all margins, and report on each eval set that has rows here."""
        with assemble(self._threads) as team:
            self._booster.end_round(team, trees, self.leaves)
        predictions = self._booster.problem.predictions
        return [
            scorer.report(predictions(table, slice(None))) if scorer else None
            for table, scorer in enumerate(self._scorers, 1)
        ]

    def body(self, rounds: int) -> Forest:
        return self._booster.body(rounds)


class _BinnedFeatures(Features):
    """Pieces that were binned apart, one below the other. All but the last fill whole words."""

    def __init__(self, setup: TrainingSetup, params: Params, pieces: list[BinnedPiece]) -> None:
        parts = [piece.columns for piece in pieces]
        parts = parts or [bin_columns(np.empty((0, len(setup.schema))), setup.cuts, 1)]
        super().__init__(setup.schema, np.empty((sum(part.rows for part in parts), 0)), params)
        bounds = [np.append(part.info["start"], len(part.data)) for part in parts]
        starts, info = offsets(np.diff(bounds).sum(axis=0)), parts[0].info.copy()
        data, info["start"] = aligned(int(starts[-1]), np.uint8), starts[:-1]
        for column in range(len(info)):
            runs = [p.data[b[column] : b[column + 1]] for p, b in zip(parts, bounds, strict=True)]
            np.concatenate(runs, out=data[starts[column] : starts[column + 1]])
        self.cuts, self.columns = setup.cuts, BinnedColumns(data, info, self.rows)

    def with_cuts(self, cuts: Cuts) -> Features:
        assert cuts is self.cuts
        return self
