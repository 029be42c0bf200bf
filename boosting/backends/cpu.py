"""Training on this machine's cores, with any booster and any tree grower."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

from boosting.arrays import Array
from boosting.backends.base import Backend, TakeTurn
from boosting.boosters.factory import make_booster
from boosting.jit.team import Team, assemble, was_dismissed
from boosting.model.data import Body
from boosting.problem import Problem
from boosting.threads import in_parallel

_CELLS_PER_THREAD = 20_000  # A smaller share of a table does not pay for another thread.
_TURN_SECONDS = 0.02  # For all folds together. Longer turns leave threads idle at the end.


class CpuBackend(Backend):
    """The calling thread only waits, so it can run the callbacks and answer Ctrl-C at once."""

    name = fallback = "device=cpu"

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        first, *others = problems
        self._threads = first.features[0].threads
        # The first bins the shared table, which the others then only read.
        self._boosters = [make_booster(first), *in_parallel(make_booster, self._threads, others)]
        self._metrics = [problem.params.metrics for problem in problems]

    @contextmanager
    def turns(self) -> Iterator[TakeTurn]:
        table, folds = self.problems[0].features[0], range(len(self.problems))
        useful = table.rows * len(table.schema) // _CELLS_PER_THREAD
        team_size = max(1, min(self._threads // len(folds), useful))
        with ThreadPoolExecutor(min(self._threads, len(folds))) as pool, ExitStack() as stack:
            teams = [stack.enter_context(assemble(team_size)) for _ in folds]
            running: dict[Future[None], int] = {}

            def take_turn(limit: int) -> None:
                for fold in sorted(folds, key=lambda fold: len(self.scores[fold])):
                    if fold not in running.values() and len(self.scores[fold]) < limit:
                        running[pool.submit(self._advance, fold, teams[fold], limit)] = fold
                for turn in wait(running, return_when=FIRST_COMPLETED).done:
                    del running[turn]
                    turn.result()

            yield take_turn

    def body(self, fold: int, rounds: int) -> Body:
        return self._boosters[fold].body(rounds)

    def _advance(self, fold: int, team: Team, limit: int) -> None:
        scores = self.scores[fold]
        deadline = time.perf_counter() + _TURN_SECONDS / len(self.problems)
        while len(scores) < limit and not was_dismissed(team):
            for margins in self._boosters[fold].advance(team, len(scores), limit - len(scores)):
                scores.append(list(self._score(fold, margins)))
            if time.perf_counter() > deadline:
                return

    def _score(self, fold: int, margins: list[Array]) -> Iterator[float]:
        problem = self.problems[fold]
        for each, own in zip(problem.eval_sets, margins, strict=True):
            predictions = problem.loss.transform(own)
            yield from (metric.score(each.truth, predictions) for metric in self._metrics[fold])
