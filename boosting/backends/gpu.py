"""Training on an NVIDIA GPU, with as many folds at a time as its memory holds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from boosting.backends.base import Backend, TakeTurn
from boosting.growers.params import is_hist, varied_settings
from boosting.params import Params
from boosting.problem import Problem
from boosting.trees.forest import Forest

_MOST_DEPTH = 128  # Each level costs its launches, whether or not a tree gets that deep.


class GpuBackend(Backend):
    name, fallback, bins_rows_itself = "device=cuda", "device=cpu", True

    def __init__(self, problems: Sequence[Problem]) -> None:
        from boosting.cuda.session import plan_sessions  # It needs the cuda extra.

        super().__init__(problems)
        self._sessions = plan_sessions(problems)
        self._places = [(each, n) for each in self._sessions for n in range(len(each.scores))]
        self.scores = [session.scores[place] for session, place in self._places]

    @staticmethod
    def supports(params: Params) -> dict[str, bool]:
        return {
            f"booster={params.booster}": params.grows_trees,
            f"tree_method={params.tree_method}": is_hist(params),
            f"grow_policy={params.grow_policy}": params.grow_policy == "depthwise",
            f"max_leaves={params.max_leaves}": not params.max_leaves,
            f"max_depth={params.max_depth} (the GPU takes 1 to {_MOST_DEPTH})": (
                0 < params.max_depth <= _MOST_DEPTH
            ),
            **dict.fromkeys(varied_settings(params), False),
            "linear_tree": not params.linear_tree,
            "a function as the objective": not params.obj,
        }

    @contextmanager
    def turns(self) -> Iterator[TakeTurn]:
        if len(self._sessions) > 1:
            yield self._one_after_another
        else:
            with self._sessions[0].on_device() as take_turn:
                yield take_turn

    def body(self, fold: int, rounds: int) -> Forest:
        session, place = self._places[fold]
        return session.forest(place, rounds)

    def _one_after_another(self, limit: int) -> None:
        for session in self._sessions:
            with session.on_device() as take_turn:
                while len(session.scores[0]) < limit:
                    take_turn(limit)
