"""The driver's part in each round: it leads the shards, and holds no rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from boosting.backends.base import TakeTurn
from boosting.backends.cluster import ClusterBackend
from boosting.boosters.base import batch_size
from boosting.distributed.scores import Scorer
from boosting.distributed.shard import TrainingSetup
from boosting.distributed.workers import Workers, in_table_order
from boosting.growers.hist.sharded.driver import ShardedGrower
from boosting.growers.params import growth_of
from boosting.jit.team import Team, assemble
from boosting.problem import Problem
from boosting.trees.forest import Forest


class Driver(ClusterBackend):
    def __init__(
        self, problem: Problem, workers: Workers, setup: TrainingSetup, scorers: Sequence[Scorer]
    ) -> None:
        super().__init__([problem])
        self.workers, self._scorers = workers, scorers
        self._metrics, self._outputs = setup.params.metrics, len(setup.start)
        self._batch = batch = batch_size(setup.params, self._outputs)
        growth = growth_of(setup.params, bool(setup.layout.directions.any()))
        self._grower = ShardedGrower(workers, setup.layout, setup.cuts, growth, setup.rows, batch)

    @contextmanager
    def turns(self) -> Iterator[TakeTurn]:
        (scores,) = self.scores
        with assemble(1) as team:
            yield lambda _: scores.append(self._make_round(team, len(scores)))

    def body(self, fold: int, rounds: int) -> Forest:
        forest: Forest = self.workers.ask_first("body", rounds)
        return forest

    def _make_round(self, team: Team, iteration: int) -> list[float]:
        """Grow a round's trees, add them to all margins, and score the eval sets."""
        first_tree, batches = self.problems[0].first_tree(iteration), []
        blocks = [shard.blocks for shard in self.workers.shards]
        for output in range(0, self._outputs, self._batch):
            totals = [each.T for each in self.workers.ask("find_gradients", iteration, output)]
            in_order = in_table_order(totals, blocks).T
            batches.append(self._grower.grow(team, in_order, first_tree + output))
        trees = Forest.join(batches).slice(0, self._outputs)
        by_eval_set = zip(*self.workers.ask("end_round", trees), strict=True)
        return [
            score
            for scorer, reports in zip(self._scorers, by_eval_set, strict=True)
            for score in scorer.scores(self._metrics, list(reports), self._outputs)
        ]
