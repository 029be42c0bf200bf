"""Where each parameter acts. Set anywhere else it would be ignored, and so it is refused."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from boosting.booster_traits import BOOSTERS, BoosterTraits
from boosting.metrics import Metric
from boosting.objectives.objective import Objective
from boosting.objectives.ranking import NDCG
from boosting.objectives.registry import OBJECTIVES

DERIVATIONS = "target_statistics", "target_crosses", "arithmetic_columns", "linear_scores"
_ON_HISTOGRAMS = ("extra_trees", "min_child_samples", "cat_smooth", "path_smooth")
TREE_SHAPE = (
    *("multi_strategy", *_ON_HISTOGRAMS, *DERIVATIONS),
    *("tree_method", "grow_policy", "max_depth", "max_leaves", "min_child_weight", "gamma"),
    *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    *("max_cat_to_onehot", "max_cat_threshold", "linear_tree", "linear_lambda", "refit"),
)


class Choices(NamedTuple):
    """The attributes of `Params` that decide which parameters act."""

    traits: BoosterTraits
    tree_method: str
    one_drop: bool
    linear_tree: bool
    monotone_constraints: tuple[int, ...] | dict[str, int]
    loss: Objective
    metrics: list[Metric]


class _Scope(NamedTuple):
    names: tuple[str, ...]
    needs: str
    holds: Callable[[Choices], bool]


def _of_booster(name: str, booster: BoosterTraits) -> _Scope:
    return _Scope(booster.parameters, f"booster={name}", lambda chosen: chosen.traits is booster)


def _objectives_with(name: str) -> str:
    return " or ".join(key for key, each in OBJECTIVES.items() if name in each.parameters())


def _of_objective(name: str) -> _Scope:
    needs = f"objective={_objectives_with(name)}"
    return _Scope((name,), needs, lambda chosen: name in chosen.loss.parameters())


def _of_derivatives(name: str, or_trees: bool = False) -> _Scope:
    """A parameter that a user's function in place of the derivatives leaves with nothing to do."""

    def holds(chosen: Choices) -> bool:
        is_derived = name in chosen.loss.parameters() and not chosen.loss.obj
        return is_derived or (or_trees and chosen.traits.grows_trees)

    needs = f"the derivatives of {_objectives_with(name)}"
    return _Scope((name,), f"booster=gbtree or dart, or {needs}" if or_trees else needs, holds)


def _has_bins(chosen: Choices) -> bool:
    return chosen.tree_method != "exact" if chosen.traits.grows_trees else chosen.traits.uses_bins


def _has_free_leaves(chosen: Choices) -> bool:
    """Whether a leaf is a Newton step that depends on no other leaf."""
    signs = chosen.monotone_constraints
    is_constrained = any(signs.values() if isinstance(signs, dict) else signs)
    return not (is_constrained or chosen.traits.drops_trees or chosen.loss.searches_leaves)


def _has_histograms(chosen: Choices) -> bool:
    return chosen.tree_method not in ("exact", "local")


def _has_newton_leaves(chosen: Choices) -> bool:
    return not (chosen.loss.searches_leaves or chosen.linear_tree)


def _has_ndcg(chosen: Choices) -> bool:
    return isinstance(chosen.loss, NDCG) or any(each.with_linear_gain for each in chosen.metrics)


_SCOPES = [
    _Scope(("linear_lambda",), "linear_tree", lambda chosen: chosen.linear_tree),
    _Scope(
        ("linear_tree", "linear_lambda", "refit"),
        "booster=gbtree, no monotone_constraints, and no absolute or quantile error as objective",
        _has_free_leaves,
    ),
    _Scope(("multi_strategy",), "a multiclass objective", lambda chosen: chosen.loss.is_multiclass),
    _Scope(("path_smooth",), "leaves that are neither quantiles nor linear", _has_newton_leaves),
    _Scope(_ON_HISTOGRAMS, "tree_method=hist or approx", _has_histograms),
    _Scope(TREE_SHAPE, "booster=gbtree or dart", lambda chosen: chosen.traits.grows_trees),
    _Scope(("max_bin",), "booster=additive, or trees whose tree_method is not exact", _has_bins),
    _of_derivatives("max_delta_step", or_trees=True),
    _Scope(("reg_alpha",), "a booster with an L1 penalty", lambda chosen: chosen.traits.has_l1),
    *(_of_booster(name, booster) for name, booster in BOOSTERS.items()),
    _of_derivatives("lambdarank_num_pair_per_sample"),
    _Scope(("ndcg_exp_gain",), f"objective={NDCG.name} or an ndcg metric", _has_ndcg),
]
_OF_OBJECTIVES = {name for each in OBJECTIVES.values() for name in each.parameters()}
_SCOPES += map(_of_objective, sorted(_OF_OBJECTIVES.difference(*(s.names for s in _SCOPES))))
SCOPED = {name for scope in _SCOPES for name in scope.names}


def unmet_needs(chosen: Choices, given: Collection[str]) -> dict[str, str]:
    """What each of the `given` parameters that cannot act would need."""
    needs = {}
    if not (chosen.one_drop or "rate_drop" in given):  # A rate of 0 is a choice, as in a search.
        needs = dict.fromkeys(
            ("skip_drop", "sample_type", "normalize_type"), "rate_drop or one_drop"
        )
    for scope in _SCOPES:
        if not scope.holds(chosen):
            needs |= dict.fromkeys(scope.names, scope.needs)
    return {name: need for name, need in needs.items() if name in given}
