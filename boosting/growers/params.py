"""The parameters that shape a tree, in the form that kernels take."""

from typing import Any, NamedTuple

from boosting.params import Params

UNLIMITED = 2**31 - 1


class Growth(NamedTuple):
    eta: float
    max_depth: int
    max_leaves: int
    by_gain: bool  # Split the leaf of highest gain next, not the shallowest.
    prune: bool  # Split whatever the gain, and undo bad splits afterwards.
    gamma: float
    l2: float
    l1: float
    min_child_weight: float
    max_step: float
    bounded: bool
    column_fractions: tuple[float, float, float]  # By tree, level and node.
    max_cat_to_onehot: int
    max_cat_threshold: int
    seed: int


class Variation(NamedTuple):
    """What only the CPU's histogram grower does. A plain fit has None, and compiles none of it."""

    random_thresholds: bool
    by_level: bool  # The nodes of a level share a split.
    by_output: bool  # The trees of a round share their splits.
    min_child_samples: float
    cat_smooth: float
    path_smooth: float


def _varying(params: Params) -> dict[str, Any]:
    """The fields of a `Variation` in order, by the parameter that sets each."""
    return {
        "extra_trees": params.extra_trees,
        "grow_policy": params.grow_policy == "symmetric",
        "multi_strategy": params.multi_strategy == "multi_output_tree",
        "min_child_samples": float(params.min_child_samples),
        "cat_smooth": params.cat_smooth,
        "path_smooth": params.path_smooth,
    }


def variation_of(params: Params) -> Variation | None:
    variation = Variation(*_varying(params).values())
    return variation if any(variation) else None


def varied_settings(params: Params) -> list[str]:
    """The settings that ask for a `Variation`, as a user writes them."""
    return [f"{name}={getattr(params, name)}" for name, is_on in _varying(params).items() if is_on]


def is_hist(params: Params) -> bool:
    """Whether the trees grow on bins that are cut once."""
    return params.tree_method in ("hist", "auto")


def growth_of(params: Params, constrained: bool) -> Growth:
    return Growth(
        params.eta,
        params.max_depth or UNLIMITED,
        params.max_leaves or UNLIMITED,
        params.grow_policy == "lossguide",
        params.grow_policy == "prune",
        params.gamma,
        params.reg_lambda,
        params.reg_alpha,
        params.min_child_weight,
        params.max_delta_step or float("inf"),
        constrained or params.max_delta_step > 0,
        (params.colsample_bytree, params.colsample_bylevel, params.colsample_bynode),
        params.max_cat_to_onehot,
        params.max_cat_threshold,
        params.seed,
    )
