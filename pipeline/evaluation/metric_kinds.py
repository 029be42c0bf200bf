"""What the built-in metrics judge in a prediction."""

KAPPA = ["kappa", "qwk", "quadratic_kappa"]

_KINDS = {
    "logloss": ["logloss", "mlogloss"],
    "squared": ["rmse", "r2"],
    "rmsle": ["rmsle"],
    "order": ["auc", "aucpr", "ndcg", "ndcg_linear", "map"],
    "decision": ["accuracy", "error", "merror", "f1", "mcc", *KAPPA],
}


def metric_kind(name: str) -> str:
    """A key of `_KINDS`, or "other", for a name as `competition.metric` holds it."""
    stem = name.removesuffix("-").partition("@")[0]
    return next((kind for kind, names in _KINDS.items() if stem in names), "other")
