"""From the layers of the config to the checked parameters of one boosted model."""

import boosting
from boosting.metrics.metric import BuiltIn
from boosting.objectives.base import LOGIT, OBJECTIVES, SOFTMAX, Objective
from boosting.params import ALIASES, idle_keys
from boosting.scopes import SCOPED, TREE_SHAPE
from boosting.training.state import metrics_of
from pipeline.errors import UserError, blaming
from pipeline.evaluation.direction import check_direction, stops_on
from pipeline.models.params import ModelParams, layered
from pipeline.settings import Settings
from pipeline.user_code.functions import name_or_function

_DEFAULT_OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
    "ranking": "rank:ndcg",
}
# None keeps a metric.
_ON_RESIDUALS = {
    "rmsle": "rmse",
    "mape": "mae",
    "smape": "mae",
    **dict.fromkeys(["mae", "quantile", "mphe"]),
}


def model_params(settings: Settings, name: str, own: ModelParams) -> ModelParams:
    """A model's own parameters, over `gbt`, over the run's."""
    task, threads = settings.competition.task, settings.n_jobs if settings.n_jobs > 0 else None
    device = {} if settings.device == "auto" else {"device": settings.device}
    shared = {"seed": settings.seed, "n_jobs": threads, **device}
    # A direction under `gbt` is that of the metric there.
    unbound = {"maximize": None} if "eval_metric" in own else {}
    params = layered(shared, settings.gbt, unbound, own)
    if settings.competition.transform or settings.competition.baseline:
        params = _for_residuals(params, settings.competition.metric)
    is_judged_alike = stops_on(params, settings.competition.metric)
    for key in {"objective", "obj", "eval_metric"} & set(params):
        params[key] = name_or_function(f"Model {name}: {key}", params[key])
    if callable(params.get("objective")):
        # Beside the task's objective, whose link turns the function's margins into predictions.
        params["obj"] = params.pop("objective")
    params.setdefault("objective", _DEFAULT_OBJECTIVES[task])
    try:
        params = _without_idle(params, own)
        parsed = boosting.Params.parse(params)
        objective, metric = parsed.objective, metrics_of(parsed)[-1]
    except ValueError as error:
        raise UserError(str(error), key=f"Model {name}") from error
    key = f"model.{name}.params.maximize" if "maximize" in own else "gbt.maximize"
    if isinstance(metric, BuiltIn):
        check_direction(key, parsed.maximize, metric.name, metric.maximize)
    elif is_judged_alike and (settled := settings.competition.maximize) is not None:
        check_direction(key, parsed.maximize, settings.competition.metric, settled)
        params["maximize"] = settled
    suitable = [key for key, each in OBJECTIVES.items() if _suits(each, task)]
    if objective not in suitable:
        raise UserError(
            f"Model {name}: objective {objective} does not suit competition.task={task}. "
            f"Choose from {', '.join(suitable)}."
        )
    return params


def _without_idle(params: ModelParams, own: ModelParams) -> ModelParams:
    """`gbt` serves models of several kinds, so each takes only what can act on it. A model's own
    keys stay, for the engine to refuse, unless it was `gbt.booster` that took its trees away."""
    idle = idle_keys(params)
    kept = set(own) if "booster" in own else {key for key in own if not _is_for_trees(key)}
    return {key: value for key, value in params.items() if key not in idle or key in kept}


def check_shared(shared: ModelParams, boosted: list[ModelParams]) -> None:
    """Refuse a key of `gbt` that none of these models can use. Those for trees are let through,
    since every competition sets some, whichever model is then asked for."""
    for key, value in shared.items():
        if ALIASES.get(key, key) not in SCOPED or _is_for_trees(key):
            continue
        with blaming("gbt"):
            needs = [idle_keys(layered(params, {key: value})).get(key) for params in boosted]
        if all(needs):
            raise UserError(f"gbt.{key}={value} would have no effect: it needs {needs[0]}.")


def _is_for_trees(key: str) -> bool:
    return ALIASES.get(key, key) in (*TREE_SHAPE, "max_bin", "max_delta_step")


def _for_residuals(params: ModelParams, scored_by: str) -> ModelParams:
    """What is learnt is no longer the target, so only a metric of the error itself can judge it."""
    if (given := params.get("eval_metric")) is None:
        return params
    metrics = given if isinstance(given, list) else [given]
    fitting = [
        _ON_RESIDUALS.get(str(each).partition("@")[0], "rmse" if each == scored_by else None)
        or each
        for each in metrics
    ]
    direction = {} if fitting[-1] == metrics[-1] else {"maximize": None}
    return layered(params, {"eval_metric": fitting, **direction})


def _suits(objective: Objective, task: str) -> bool:
    """Whether it predicts what the task submits. Any single score can rank."""
    return {
        "binary": objective.link == LOGIT,
        "multiclass": objective.link == SOFTMAX,
        "regression": objective.link != SOFTMAX and not objective.is_ranking,
        "ranking": objective.link != SOFTMAX,
    }[task]
