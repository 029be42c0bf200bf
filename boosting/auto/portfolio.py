"""The configurations that race. `benchmarks/auto_gbt.py` chooses them and their order."""

from typing import Any

Configuration = dict[str, Any]

SHARED: Configuration = {
    "min_category_count": 2,
    "eta": 0.15,
    "subsample": 0.8,
    "colsample_bynode": 0.5,
    "cat_smooth": 10,
    "min_child_weight": 0.1,
}
SYMMETRIC: Configuration = SHARED | {"grow_policy": "symmetric", "path_smooth": 20}
STATISTICS: Configuration = {"target_statistics": True, "max_cat_to_onehot": 2**16}

PORTFOLIO: dict[str, Configuration] = {
    "symmetric": SYMMETRIC,
    "arithmetic": SYMMETRIC | {"arithmetic_columns": 24},
    "additive": {"booster": "additive", "min_category_count": 2},
    "crosses": SYMMETRIC | STATISTICS | {"target_crosses": 10},
    "linear scores": SYMMETRIC | {"linear_scores": True, "extra_trees": True},
    "linear leaves": SHARED | {"linear_tree": True, "max_depth": 4},
}
# So few rows cannot tell configurations apart. Without sampled rows, a weight equals repetition.
FEW_ROWS = 100
FOR_FEW_ROWS: dict[str, Configuration] = {
    "shallow": SHARED | {"subsample": 1.0, "max_depth": 3, "min_child_weight": 0.3}
}
