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
        self._workers, self._scorers, self._outputs = workers, scorers, len(setup.start)
        self._metrics = setup.params.metrics
        growth = growth_of(setup.params, bool(setup.layout.directions.any()))
        batch = batch_size(setup.params, self._outputs)
        self._grower = ShardedGrower(workers, setup.layout, setup.cuts, growth, setup.rows, batch)

    def grow(self, team: Team, iteration: int, first_output: int, first_tree: int) -> Forest:
        totals = [each.T for each in self._workers.ask("find_gradients", iteration, first_output)]
        blocks = [shard.blocks for shard in self._workers.shards]
        return self._grower.grow(team, in_table_order(totals, blocks).T, first_tree)

    def end_round(self, trees: Forest) -> list[float]:
        by_eval_set = zip(*self._workers.ask("end_round", trees), strict=True)
        return [
            score
            for scorer, reports in zip(self._scorers, by_eval_set, strict=True)
            for score in scorer.scores(self._metrics, list(reports), self._outputs)
        ]

    def body(self, rounds: int) -> Forest:
        forest: Forest = self._workers.ask_first("body", rounds)
        return forest
