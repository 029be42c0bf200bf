"""What sets the boosters apart, for code that must not load them. `boosters/` implements them."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class BoosterTraits:
    family: str  # A model can be continued by any booster of its family.
    grows_trees: bool = False  # Whether each round adds a tree for each output.
    drops_trees: bool = False
    has_weights: bool = False  # Whether its model is a `Linear`, and not a `Forest`.
    has_shapes: bool = False  # Whether each of its trees splits on one column only.
    uses_bins: bool = True  # Unless its `tree_method` has none.
    has_l1: bool = True
    parameters: tuple[str, ...] = ()  # Those that act under this booster only.
    defaults: Mapping[str, float] = field(default_factory=dict)  # Where its own differ.


BOOSTERS = {
    "gbtree": BoosterTraits("trees", grows_trees=True),
    "dart": BoosterTraits(
        "trees",
        grows_trees=True,
        drops_trees=True,
        parameters=("rate_drop", "one_drop", "skip_drop", "sample_type", "normalize_type"),
    ),
    "gblinear": BoosterTraits(
        "linear",
        has_weights=True,
        uses_bins=False,
        parameters=("updater", "feature_selector"),
        defaults={"eta": 0.5, "reg_lambda": 0.0},
    ),
    # It takes whole Newton steps, and shortens those that overshoot.
    "additive": BoosterTraits(
        "additive",
        has_shapes=True,
        has_l1=False,
        parameters=("smoothing",),
        defaults={"eta": 1.0, "max_delta_step": 0.0},
    ),
}
