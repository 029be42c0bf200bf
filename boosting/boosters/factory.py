"""The booster and the tree grower that the parameters name. Each loads only when it is used."""

from collections.abc import Callable
from pkgutil import resolve_name

from boosting.boosters.base import Booster
from boosting.problem import Problem

_BOOSTERS = {
    "gbtree": "gbtree:GradientBoosting",
    "dart": "dart:Dart",
    "gblinear": "linear.booster:CoordinateDescent",
    "additive": "additive.booster:Backfitting",
}
_GROWERS = {
    "hist": "hist.grower:HistGrower",
    "auto": "hist.grower:HistGrower",
    "approx": "hist.grower:ApproxGrower",
    "exact": "exact.grower:ExactGrower",
    "local": "exact.grower:ExactGrower",
}


def make_booster(problem: Problem) -> Booster:
    params = problem.params
    make: Callable[..., Booster] = resolve_name(f"boosting.boosters.{_BOOSTERS[params.booster]}")
    if not params.grows_trees:
        return make(problem)
    from boosting.boosters.fused import FusedBoosting, can_fuse

    make = FusedBoosting if can_fuse(problem) else make
    if params.linear_tree:
        make = resolve_name("boosting.boosters.linear_trees:LinearTreeBoosting")
    grower = resolve_name(f"boosting.growers.{_GROWERS[params.tree_method]}")
    return make(problem, grower(problem.features, problem.training))
