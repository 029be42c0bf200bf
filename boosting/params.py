"""Training parameters under XGBoost's names, validated once."""

import difflib
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from boosting.metrics import get_metric
from boosting.objectives.base import OBJECTIVES
from boosting.scopes import DROPOUT, unmet_needs

ALIASES = {
    "learning_rate": "eta",
    "n_estimators": "num_round",
    "num_boost_round": "num_round",
    "min_split_loss": "gamma",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "random_state": "seed",
    "n_jobs": "nthread",
}
# Arguments of XGBoost's `train` and `cv` that have another name here.
_RENAMED = {
    "evals": "eval_set",
    "nfold": "folds",
    "verbose_eval": "callbacks=[print_every(n)]",
    "xgb_model": "init_model",
    "custom_metric": "eval_metric",
}
_SYNONYMS = {"reg:linear": "reg:squarederror"}
# XGBoost's switches for what is always on here, and its parameters that must keep their default.
_WITHOUT_EFFECT = {"enable_categorical", "validate_parameters", "use_label_encoder"}
_FIXED = {
    "num_parallel_tree": 1,
    "sampling_method": "uniform",
    "multi_strategy": "one_output_per_tree",
    "lambdarank_pair_method": "topk",
    "interaction_constraints": "",
    "feature_types": None,
    "feature_weights": None,
}
# XGBoost's defaults that depend on another parameter.
_LINEAR_DEFAULTS = {"eta": 0.5, "reg_lambda": 0.0}
_POISSON_DEFAULTS = {"max_delta_step": 0.7}
# An additive model takes whole Newton steps, and shortens those that overshoot.
_ADDITIVE_DEFAULTS = {"eta": 1.0, "max_delta_step": 0.0}

Check = Callable[[Any], Any]  # Returns the value to keep, or raises ValueError with what is wanted.


def _setting(default: Any, check: Check) -> Any:
    return field(default=default, metadata={"check": check})


def _real(default: Any, low: float = 0, high: float = math.inf, ends: str = "[)") -> Any:
    def check(value: Any) -> float:
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            number = float(value)
            on_end = (number == low and ends[0] == "[") or (number == high and ends[1] == "]")
            if low < number < high or on_end:
                return number
        raise ValueError(f"a number in {ends[0]}{low}, {high}{ends[1]}")

    return _setting(default, check)


def _whole(default: Any, low: int = 0, high: int = 2**31 - 1) -> Any:
    def check(value: Any) -> int:
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if is_number and low <= value <= high and value == int(value):
            return int(value)
        raise ValueError(f"a whole number from {low} to {high}")

    return _setting(default, check)


def _choice(*options: Any) -> Any:
    def check(value: Any) -> Any:
        if np.isscalar(value) and value in options:
            return options[options.index(value)]
        raise ValueError("one of " + ", ".join(map(str, options)))

    return _setting(options[0], check)


def _function(value: Any) -> Any:
    if callable(value):
        return value
    raise ValueError("a function")


def _marker(value: Any) -> float | None:
    if isinstance(value, numbers.Real):
        return None if math.isnan(value) else float(value)
    raise ValueError("a number")


def _metrics(value: Any) -> tuple[Any, ...]:
    metrics = tuple(value) if isinstance(value, list | tuple) else (value,)
    for metric in metrics:
        try:
            get_metric(metric)
        except ValueError as error:
            raise ValueError(f"a metric or a list of them ({error})") from None
    return metrics


def _constraints(value: Any) -> tuple[int, ...] | dict[str, int]:
    if isinstance(value, str):
        parts = [part.strip() for part in value.strip("()[] ").split(",") if part.strip()]
        value = [int(part) if part in ("-1", "0", "1") else part for part in parts]
    if isinstance(value, Mapping) and set(value.values()) <= {-1, 0, 1}:
        return {str(name): int(sign) for name, sign in value.items()}
    if isinstance(value, list | tuple | np.ndarray) and set(value) <= {-1, 0, 1}:
        return tuple(map(int, value))
    raise ValueError("-1, 0 or 1 for each column, in a sequence or by column name")


@dataclass(frozen=True)
class Params:
    """See docs/parameters.md. Build one with `parse`."""

    booster: str = _choice("gbtree", "dart", "gblinear", "additive")
    objective: str = _choice(*OBJECTIVES)
    obj: Callable[..., Any] | None = _setting(None, _function)
    num_class: int | None = _whole(None, 2)
    base_score: float | None = _real(None, -math.inf, ends="()")
    missing: float | None = _setting(None, _marker)
    num_round: int = _whole(100)
    eta: float = _real(0.3)
    seed: int = _whole(0, -(2**63), 2**63 - 1)
    nthread: int = _whole(0, -1)
    device: str = _choice("auto", "cpu", "cuda")
    verbosity: int = _whole(1, 0, 3)

    eval_metric: tuple[Any, ...] = _setting((), _metrics)
    early_stopping_rounds: int = _whole(0)
    maximize: bool | None = _setting(None, _choice(False, True).metadata["check"])

    tree_method: str = _choice("hist", "auto", "approx", "exact", "local")
    grow_policy: str = _choice("depthwise", "lossguide", "prune")
    max_depth: int = _whole(6)
    max_leaves: int = _whole(0)
    max_bin: int = _whole(256, 2, 2**16)
    min_child_weight: float = _real(1.0)
    gamma: float = _real(0.0)
    reg_lambda: float = _real(1.0)
    reg_alpha: float = _real(0.0)
    max_delta_step: float = _real(0.0)
    subsample: float = _real(1.0, 0, 1, "(]")
    colsample_bytree: float = _real(1.0, 0, 1, "(]")
    colsample_bylevel: float = _real(1.0, 0, 1, "(]")
    colsample_bynode: float = _real(1.0, 0, 1, "(]")
    monotone_constraints: tuple[int, ...] | dict[str, int] = _setting((), _constraints)
    max_cat_to_onehot: int = _whole(4, 1)
    max_cat_threshold: int = _whole(64, 1, 2**16 - 1)

    rate_drop: float = _real(0.0, 0, 1, "[]")
    skip_drop: float = _real(0.0, 0, 1, "[]")
    one_drop: bool = _choice(False, True)
    sample_type: str = _choice("uniform", "weighted")
    normalize_type: str = _choice("tree", "forest")

    updater: str = _choice("coord_descent", "shotgun")
    feature_selector: str = _choice("cyclic", "shuffle")
    smoothing: float | None = _real(None, ends="()")

    scale_pos_weight: float = _real(1.0, ends="()")
    huber_slope: float | None = _real(None, ends="()")
    quantile_alpha: float = _real(0.5, 0, 1, "()")
    tweedie_variance_power: float = _real(1.5, 1, 2)
    lambdarank_num_pair_per_sample: int = _whole(32, 1)
    ndcg_exp_gain: bool = _choice(True, False)

    @property
    def grows_trees(self) -> bool:
        return self.booster in ("gbtree", "dart")

    @classmethod
    def parse(cls, given: Mapping[str, Any], **overrides: Any) -> "Params":
        """Validate a mapping of names or aliases. None stands for the default."""
        if not isinstance(given, Mapping):
            raise ValueError(f"params must be a dict, not a {type(given).__name__}")
        replaced = {ALIASES.get(key, key) for key in overrides}
        given = {
            key: given[key] for key in given if ALIASES.get(key, key) not in replaced
        } | overrides
        if idle := idle_keys(given):
            reasons = (f"{key}={given[key]!r} needs {need}" for key, need in idle.items())
            raise ValueError(f"Some parameters would have no effect: {'; '.join(reasons)}")
        return cls.restore(given)

    @classmethod
    def restore(cls, given: Mapping[str, Any]) -> "Params":
        """As `parse`, but for a stored model, which may hold parameters that had no effect."""
        values: dict[str, Any] = {}
        for key, value in _with_objective_named(given).items():
            name = ALIASES.get(key, key)
            if name in _FIXED and not (
                value is None or (np.isscalar(value) and value == _FIXED[name])
            ):
                raise ValueError(f"XGBoost's {key}={value!r} is not supported")
            if name in _FIXED or name in _WITHOUT_EFFECT:
                continue
            if name not in _CHECKS:
                close = difflib.get_close_matches(str(key), [*_CHECKS, *ALIASES], n=1)
                close = [_RENAMED[key]] if key in _RENAMED else close
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise ValueError(f"Unknown parameter {key!r}.{hint}")
            if value is None:
                continue
            try:
                checked = _CHECKS[name](value)
            except ValueError as wanted:
                raise ValueError(f"{key} must be {wanted}, not {value!r}") from None
            if values.setdefault(name, checked) != checked:
                raise ValueError(f"{key}={value!r} contradicts its alias, set to {values[name]!r}")
        if any(values.get(name, _USUAL[name]) != _USUAL[name] for name in DROPOUT):
            values.setdefault("booster", "dart")
        linear = _LINEAR_DEFAULTS if values.get("booster") == "gblinear" else {}
        poisson = _POISSON_DEFAULTS if values.get("objective") == "count:poisson" else {}
        additive = _ADDITIVE_DEFAULTS if values.get("booster") == "additive" else {}
        return cls(**{**linear, **poisson, **additive, **values})


_CHECKS: dict[str, Check] = {each.name: each.metadata["check"] for each in fields(Params)}
_USUAL = {each.name: each.default for each in fields(Params)}


def idle_keys(given: Mapping[str, Any]) -> dict[str, str]:
    """The keys whose values would be ignored beside the others, and what each needs to act.
    To state a default is harmless, and estimators state them all."""
    params, usual = Params.restore(given), _USUAL | {"huber_slope": 1.0}  # As XGBoost has it.
    keys = {ALIASES.get(key, key): key for key in given if given[key] is not None}
    needs = unmet_needs(params, keys)
    return {
        keys[name]: need for name, need in needs.items() if getattr(params, name) != usual[name]
    }


def _with_objective_named(given: Mapping[str, Any]) -> Mapping[str, Any]:
    objective = given.get("objective")
    if callable(objective):
        if given.get("obj") not in (None, objective):
            raise ValueError("objective and obj are two different functions: give one")
        name = "multi:softprob" if given.get("num_class") else None
        return {**given, "objective": name, "obj": objective}
    if isinstance(objective, str) and objective in _SYNONYMS:
        return {**given, "objective": _SYNONYMS[objective]}
    return given
