"""Training one model whose rows lie in other processes, which `distributed` has set up."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from boosting.backends.base import Backend, TakeTurn
from boosting.growers.params import is_hist
from boosting.jit.team import Team, assemble
from boosting.params import Params
from boosting.problem import Problem
from boosting.trees.forest import Forest


class Cluster(Protocol):
    """The driver's view of the workers, which hold the rows and their margins."""

    def make_round(self, team: Team, iteration: int) -> list[float]:
        """Grow a round's trees, add them to all margins, and score the eval sets."""

    def body(self, rounds: int) -> Forest: ...


class ClusterBackend(Backend):
    name, fallback = "A cluster", "boosting.train"

    def __init__(self, problem: Problem, cluster: Cluster) -> None:
        super().__init__([problem])
        self._cluster = cluster

    @staticmethod
    def supports(params: Params) -> dict[str, bool]:
        name = f"objective={params.objective}"
        return {
            f"booster={params.booster} (it grows no trees from histograms)": params.grows_trees,
            f"tree_method={params.tree_method} (unlike hist, it sorts all rows)": is_hist(params),
            "device=cuda (it trains on one machine's GPU)": params.device != "cuda",
            "a function as the objective (it expects all rows at once)": not params.obj,
            f"{name} (a query may span partitions)": not params.loss.is_ranking,
            f"{name} (unlike reg:pseudohubererror, it needs a quantile of each leaf's rows)": (
                not params.loss.searches_leaves
            ),
        }

    @contextmanager
    def turns(self) -> Iterator[TakeTurn]:
        (scores,) = self.scores
        with assemble(1) as team:
            yield lambda _: scores.append(self._cluster.make_round(team, len(scores)))

    def body(self, fold: int, rounds: int) -> Forest:
        return self._cluster.body(rounds)
