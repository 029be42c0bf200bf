"""The driver's part in each round: it leads the shards, and holds no rows."""

from collections.abc import Sequence

from boosting.boosters.base import batch_size
from boosting.distributed.scores import Scorer
from boosting.distributed.shard import TrainingSetup
from boosting.distributed.workers import Workers, in_table_order
from boosting.growers.hist.sharded.driver import ShardedGrower
from boosting.growers.params import growth_of
from boosting.jit.team import Team
from boosting.trees.forest import Forest


class Driver:
    """A `backends.cluster.Cluster`."""

    def __init__(self, workers: Workers, setup: TrainingSetup, scorers: Sequence[Scorer]) -> None:
        self._workers, self._setup, self._scorers = workers, setup, scorers
        self._metrics, self._outputs = setup.params.metrics, len(setup.start)
        self._batch = batch = batch_size(setup.params, self._outputs)
        growth = growth_of(setup.params, bool(setup.layout.directions.any()))
        self._grower = ShardedGrower(workers, setup.layout, setup.cuts, growth, setup.rows, batch)

    def make_round(self, team: Team, iteration: int) -> list[float]:
        first_tree, batches = (self._setup.first_round + iteration) * self._outputs, []
        blocks = [shard.blocks for shard in self._workers.shards]
        for output in range(0, self._outputs, self._batch):
            totals = [each.T for each in self._workers.ask("find_gradients", iteration, output)]
            in_order = in_table_order(totals, blocks).T
            batches.append(self._grower.grow(team, in_order, first_tree + output))
        trees = Forest.join(batches).slice(0, self._outputs)
        by_eval_set = zip(*self._workers.ask("end_round", trees), strict=True)
        return [
            score
            for scorer, reports in zip(self._scorers, by_eval_set, strict=True)
            for score in scorer.scores(self._metrics, list(reports), self._outputs)
        ]

    def body(self, rounds: int) -> Forest:
        forest: Forest = self._workers.ask_first("body", rounds)
        return forest
