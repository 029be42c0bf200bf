"""The configurations that race. `benchmarks/auto_gbt.py` chooses them and their order."""

from typing import Any

Configuration = dict[str, Any]

SHARED: Configuration = {"min_category_count": 2}  # Unless a configuration says otherwise.

DEPTHWISE: Configuration = {
    "eta": 0.15,
    "subsample": 0.8,
    "max_bin": 128,
    "min_child_samples": 5,
    "min_child_weight": 0.001,
    "cat_smooth": 10,
    "path_smooth": 10,
    "multi_strategy": "multi_output_tree",
}
SYMMETRIC: Configuration = DEPTHWISE | {"grow_policy": "symmetric"}
RANDOM: Configuration = {"extra_trees": True}
LINEAR_LEAVES: Configuration = {"linear_tree": True, "max_depth": 4}
ARITHMETIC: Configuration = {"arithmetic_columns": 24, "colsample_bynode": 0.5}
SCORES: Configuration = {"linear_scores": True}
STATISTICS: Configuration = {
    "target_statistics": True,
    "max_cat_to_onehot": 2**16,
    "min_category_count": 1,  # A statistic can learn from a single row.
}
CROSSES: Configuration = STATISTICS | {"target_crosses": 10}

PORTFOLIO: dict[str, Configuration] = {
    "linear leaves": SYMMETRIC | LINEAR_LEAVES,
    "linear scores": SYMMETRIC | LINEAR_LEAVES | RANDOM | SCORES,
    "depthwise": DEPTHWISE | {"linear_tree": True, "colsample_bynode": 0.6},
    "crosses": SYMMETRIC | RANDOM | CROSSES,
    "arithmetic": SYMMETRIC | LINEAR_LEAVES | ARITHMETIC,
    "additive": {"booster": "additive"},
    "symmetric": SYMMETRIC,
    "deep random": SYMMETRIC | RANDOM | {"max_depth": 8},
    "random scores": SYMMETRIC | RANDOM | SCORES,
}
# So few rows cannot tell configurations apart. Without sampled rows, a weight equals repetition.
FEW_ROWS = 100
FOR_FEW_ROWS: dict[str, Configuration] = {
    "shallow": {
        "num_round": 80,
        "eta": 0.3,
        "max_depth": 3,
        "min_child_weight": 0.3,
        "colsample_bynode": 0.5,
    }
}
