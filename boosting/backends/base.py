"""What the training loop asks of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

from boosting.model.data import Body, Curves
from boosting.model.model import Model
from boosting.params import Params
from boosting.problem import Problem, Scores

TakeTurn = Callable[[int], None]  # Works for a moment, to bring all folds nearer to so many rounds.


class Backend(ABC):
    """Trains a model for each problem, side by side: a lone one, or one for each fold."""

    name: ClassVar[str]  # How a user asks for it ...
    fallback: ClassVar[str]  # ... and what to ask for if it refuses.
    bins_rows_itself: ClassVar[bool] = False  # And so needs the raw table, not the host's bins.

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        self.scores: list[Scores] = [[] for _ in problems]  # They grow by an entry a round.

    @staticmethod
    def supports(params: Params) -> dict[str, bool]:
        """Each setting that might be beyond this back end, and whether it can train with it."""
        return {}

    @abstractmethod
    def turns(self) -> AbstractContextManager[TakeTurn]:
        """Hold what training needs. On leaving, the problems' margins are up to date."""

    @abstractmethod
    def body(self, fold: int, rounds: int) -> Body:
        """What a fold had learnt after so many rounds, even if it has made more since."""

    def model(self, fold: int, rounds: int, scored: int, best_score: float | None) -> Model:
        """A fold's model after `rounds` rounds, with the curves of the first `scored`."""
        problem, body = self.problems[fold], self.body(fold, rounds)
        if problem.earlier is not None:
            body = type(body).join([problem.earlier, body])  # type: ignore[list-item]
        params, features = problem.params, problem.features[0]
        names = [each.name for each in problem.eval_sets]
        curves = curves_of(params, names, self.scores[fold][:scored])
        rounds += problem.first_round
        schema, derived = features.given.schema, features.derived
        return Model(params, schema, problem.start, body, rounds, curves, best_score, derived)


def curves_of(params: Params, eval_sets: Sequence[str], scores: Scores) -> Curves:
    metrics = params.metrics
    return {
        name: {
            metric.name: [row[column] for row in scores]
            for column, metric in enumerate(metrics, number * len(metrics))
        }
        for number, name in enumerate(eval_sets)
    }
