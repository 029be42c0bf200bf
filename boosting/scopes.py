"""Where each parameter acts. Set anywhere else it would be ignored, and so it is refused."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple

from boosting.objectives.base import LOGIT, OBJECTIVES

if TYPE_CHECKING:
    from boosting.params import Params

DROPOUT = "rate_drop", "one_drop", "skip_drop", "sample_type", "normalize_type"
TREE_SHAPE = (
    *("tree_method", "grow_policy", "max_depth", "max_leaves", "min_child_weight", "gamma"),
    *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    *("max_cat_to_onehot", "max_cat_threshold"),
)


class _Scope(NamedTuple):
    names: tuple[str, ...]
    needs: str
    holds: Callable[["Params"], bool]


def _of(key: str, value: str, *names: str) -> _Scope:
    return _Scope(names, f"{key}={value}", lambda params: getattr(params, key) == value)


def _has_bins(params: "Params") -> bool:
    return params.tree_method != "exact" if params.grows_trees else params.booster == "additive"


def _has_ndcg(params: "Params") -> bool:
    metrics = params.eval_metric or (OBJECTIVES[params.objective].metric,)
    return params.objective == "rank:ndcg" or any(str(m).startswith("ndcg") for m in metrics)


_SCOPES = (
    _Scope(TREE_SHAPE, "booster=gbtree or dart", lambda params: params.grows_trees),
    _Scope(("max_bin",), "booster=additive, or trees whose tree_method is not exact", _has_bins),
    _Scope(
        ("max_delta_step",),
        "booster=gbtree or dart, or the derivatives of count:poisson",
        lambda params: (
            params.grows_trees or (params.objective == "count:poisson" and not params.obj)
        ),
    ),
    _Scope(("reg_alpha",), "a booster with an L1 penalty", lambda p: p.booster != "additive"),
    _of("booster", "dart", *DROPOUT),
    _of("booster", "gblinear", "updater", "feature_selector"),
    _of("booster", "additive", "smoothing"),
    _of("objective", "reg:pseudohubererror", "huber_slope"),
    _of("objective", "reg:quantileerror", "quantile_alpha"),
    _of("objective", "reg:tweedie", "tweedie_variance_power"),
    _Scope(
        ("scale_pos_weight",),
        "a logistic objective, for two classes",
        lambda params: OBJECTIVES[params.objective].link == LOGIT,
    ),
    _Scope(
        ("lambdarank_num_pair_per_sample",),
        "the derivatives of rank:pairwise or rank:ndcg",
        lambda params: OBJECTIVES[params.objective].is_ranking and not params.obj,
    ),
    _Scope(("ndcg_exp_gain",), "objective=rank:ndcg or an ndcg metric", _has_ndcg),
)
SCOPED = {name for scope in _SCOPES for name in scope.names}


def unmet_needs(params: "Params", given: Collection[str]) -> dict[str, str]:
    """What each of the `given` parameters that cannot act would need."""
    needs = {}
    if not (params.one_drop or "rate_drop" in given):  # A rate of 0 is a choice, as in a search.
        needs = dict.fromkeys(DROPOUT[2:], "rate_drop or one_drop")
    for scope in _SCOPES:
        if not scope.holds(params):
            needs |= dict.fromkeys(scope.names, scope.needs)
    return {name: need for name, need in needs.items() if name in given}
