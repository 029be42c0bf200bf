"""Training one model whose rows lie in other processes."""

from boosting.backends.base import Backend
from boosting.growers.params import is_hist, varied_settings
from boosting.params import Params


class ClusterBackend(Backend):
    """`distributed.driver` makes the rounds. This part needs no Dask."""

    name, fallback = "A cluster", "boosting.train"

    @staticmethod
    def supports(params: Params) -> dict[str, bool]:
        name = f"objective={params.objective}"
        return {
            f"booster={params.booster} (it grows no trees from histograms)": params.grows_trees,
            f"tree_method={params.tree_method} (unlike hist, it sorts all rows)": is_hist(params),
            "device=cuda (it trains on one machine's GPU)": params.device != "cuda",
            **dict.fromkeys(varied_settings(params), False),
            "linear_tree": not params.linear_tree,
            "refit": not params.refit,
            "min_category_count": not params.min_category_count,
            **dict.fromkeys(params.derivations, False),
            "a function as the objective (it expects all rows at once)": not params.obj,
            f"{name} (a query may span partitions)": not params.loss.is_ranking,
            f"{name} (unlike reg:pseudohubererror, it needs a quantile of each leaf's rows)": (
                not params.loss.searches_leaves
            ),
        }
