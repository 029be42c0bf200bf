"""The driver's `TrainingState` and booster, which hold no rows, for the common training loop."""

import numpy as np

from boosting.arrays import Array
from boosting.boosters.base import Booster, Problem
from boosting.data.dataset import Features, Labels
from boosting.distributed.scores import Report, Scorer
from boosting.distributed.shard import TrainingSetup
from boosting.distributed.workers import Workers
from boosting.growers.hist.sharded.driver import ShardedGrower
from boosting.growers.params import growth_of
from boosting.jit.team import Team
from boosting.metrics import Truth
from boosting.model.model import Model
from boosting.objectives.units import Calibration
from boosting.params import Params
from boosting.table.encoding import Schema
from boosting.training.state import EvalRows, TrainingState
from boosting.trees.forest import Forest


def without_rows(schema: Schema, params: Params) -> Features:
    return Features(schema, np.empty((0, len(schema))), params)


class ClusterBooster(Booster):
    """Leads the boosters of the shards through a round, and grows its trees."""

    def __init__(
        self, problem: Problem, margins: list[Array], crew: Workers, plan: TrainingSetup
    ) -> None:
        super().__init__(problem, margins)
        growth = growth_of(self.params, bool(problem.features[0].directions.any()))
        self._crew, self._grower = (
            crew,
            ShardedGrower(crew, plan, growth, len(self.gradients.pairs)),
        )
        self.reports: list[list[Report | None]] = []  # On the last round: by shard, by eval set.

    def step(self, team: Team, iteration: int) -> None:
        first_tree, batches = (self.problem.first_round + iteration) * self.outputs, []
        for output in range(0, self.outputs, len(self.gradients.pairs)):
            totals = self._crew.ask("measure", iteration, output)
            batches.append(self._grower.grow(team, totals, first_tree + output))
        self.reports = self._crew.ask("end_round", Forest.join(batches).slice(0, self.outputs))

    def body(self, rounds: int) -> Forest:
        forest: Forest = self._crew.ask_first("body", rounds)
        return forest


class ClusterFit(TrainingState):
    booster: ClusterBooster

    def __init__(
        self,
        crew: Workers,
        plan: TrainingSetup,
        start: Array,
        scorers: dict[str, Scorer],
        earlier: Model | None,
    ) -> None:
        self._crew, self._plan, self._scorers, self._start = crew, plan, scorers, start
        features, labels = [without_rows(plan.schema, plan.params)], Labels(np.empty(0))
        problem = Problem(plan.params, features, labels, np.empty(0, bool), plan.first_round)
        watches = [EvalRows(name, n, slice(None), labels) for n, name in enumerate(scorers, 1)]
        super().__init__(problem, plan.outputs, [None], watches, earlier)

    @property
    def deciding_truth(self) -> Truth:
        truth = self._scorers[self.watches[-1].name].truth
        assert truth  # Only a user's metric asks, and that has all labels gathered.
        return truth

    def _calibrate(self, problem: Problem) -> Calibration:
        return Calibration(self._plan.params, self._plan.loss_weight)

    def _find_start(self, outputs: int) -> Array:
        return self._start

    def _make_booster(self, margins: list[Array]) -> Booster:
        return ClusterBooster(self.problem, margins, self._crew, self._plan)

    def _score(self, watch: EvalRows) -> list[float]:
        reports = [own[watch.table - 1] for own in self.booster.reports]
        return self._scorers[watch.name].scores(self._metrics, reports, self._plan.outputs)
