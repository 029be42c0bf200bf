"""From the layers of the config to the checked parameters of one boosted model."""

import boosting
from boosting.metrics import find_built_in
from boosting.objectives.registry import DEFAULT_OBJECTIVES, OBJECTIVES
from boosting.params import ALIASES, idle_keys
from boosting.scopes import SCOPED, TREE_SHAPE
from pipeline.errors import UserError, blaming
from pipeline.evaluation.direction import check_direction, stops_on
from pipeline.models.params import layered
from pipeline.settings import Settings
from pipeline.settings.models import ModelParams
from pipeline.user_code.functions import name_or_function


def model_params(settings: Settings, name: str, own: ModelParams) -> ModelParams:
    """A model's own parameters, over `gbt`, over the run's."""
    task, threads = settings.competition.task, settings.n_jobs if settings.n_jobs > 0 else None
    device = {} if settings.device == "auto" else {"device": settings.device}
    shared = {"seed": settings.seed, "n_jobs": threads, **device}
    # A direction under `gbt` is that of the metric there.
    unbound = {"maximize": None} if "eval_metric" in own else {}
    params = layered(shared, settings.gbt, unbound, own)
    if settings.competition.transform or settings.competition.baseline:
        with blaming(f"Model {name}"):
            params = _for_residuals(params, settings.competition.metric)
    is_judged_alike = stops_on(params, settings.competition.metric)
    for key in {"objective", "obj", "eval_metric"} & set(params):
        params[key] = name_or_function(f"Model {name}: {key}", params[key])
    if callable(params.get("objective")):
        # Beside the task's objective, whose link turns the function's margins into predictions.
        params["obj"] = params.pop("objective")
    params.setdefault("objective", DEFAULT_OBJECTIVES[task])
    with blaming(f"Model {name}"):
        parsed = boosting.Params.parse(params := _without_idle(params, own))
        objective, metric = parsed.objective, parsed.metrics[-1]
    key = f"model.{name}.params.maximize" if "maximize" in own else "gbt.maximize"
    if metric.is_built_in:
        check_direction(key, parsed.maximize, metric.name, metric.maximize)
    elif is_judged_alike and (settled := settings.competition.maximize) is not None:
        check_direction(key, parsed.maximize, settings.competition.metric, settled)
        params["maximize"] = settled
    suitable = [key for key, each in OBJECTIVES.items() if each.suits(task)]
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
        (known and known.on_residuals) or ("rmse" if each == scored_by else each)
        for each, known in ((each, find_built_in(str(each))) for each in metrics)
    ]
    direction = {} if fitting[-1] == metrics[-1] else {"maximize": None}
    return layered(params, {"eval_metric": fitting, **direction})
