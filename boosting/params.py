"""Training parameters under XGBoost's names, validated once."""

import difflib
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from boosting.booster_traits import BOOSTERS, BoosterTraits
from boosting.metrics import Metric, get_metric
from boosting.metrics.domain import Domain
from boosting.metrics.names import MetricLike
from boosting.objectives.objective import Objective, UserObjective
from boosting.objectives.registry import DEFAULT_OBJECTIVES, OBJECTIVES
from boosting.scopes import DERIVATIONS, Choices, unmet_needs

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
_SYNONYMS = {alias: name for name, each in OBJECTIVES.items() for alias in each.aliases}
# XGBoost's switches for what is always on here, and its parameters that must keep their default.
_WITHOUT_EFFECT = {"enable_categorical", "validate_parameters", "use_label_encoder"}
_FIXED = {
    "num_parallel_tree": 1,
    "sampling_method": "uniform",
    "lambdarank_pair_method": "topk",
    "interaction_constraints": "",
    "feature_types": None,
    "feature_weights": None,
}
_MOST_SYMMETRIC_DEPTH = 16  # A level keeps a histogram for each of its nodes.

Check = Callable[[Any], Any]  # Returns the value to keep, or raises ValueError with what is wanted.


def _setting(default: Any, check: Check) -> Any:
    return field(default=default, metadata={"check": check})


def _within(default: Any, domain: Domain, kind: type) -> Any:
    def check(value: Any) -> Any:
        if isinstance(value, numbers.Real) and not isinstance(value, bool) and domain.holds(value):
            return kind(value)
        raise ValueError(domain.wanted)

    return _setting(default, check)


def _real(default: Any, low: float = 0, high: float = math.inf, ends: str = "[)") -> Any:
    wanted = f"a number in {ends[0]}{low}, {high}{ends[1]}"
    return _within(default, Domain(wanted, low, high, ends), float)


def _whole(default: Any, low: int = 0, high: int = 2**31 - 1) -> Any:
    wanted = f"a whole number from {low} to {high}"
    return _within(default, Domain(wanted, low, high, "[]", is_whole=True), int)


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


def _metrics(value: Any) -> tuple[MetricLike, ...]:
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
    """The checked parameters of a model, under XGBoost's names. Build one with `parse`.

    Attributes:
        booster: "gbtree", "dart", "gblinear" or "additive". DART's parameters imply "dart".
        objective: The loss to minimise, such as "reg:squarederror" or "binary:logistic", or a
            function `f(y, margin)` that returns gradients and hessians.
        obj: Such a function, beside a named objective whose link and metric it keeps.
        num_class: The number of classes of a multiclass objective. By default the labels tell.
        base_score: The first prediction. By default, the constant that minimises the loss.
        missing: A number that means a missing value, as NaN always does.
        num_round: The number of boosting rounds.
        eta: The learning rate, which scales each round's step: 0.3, or 0.5 for "gblinear" and 1
            for "additive".
        seed: Seeds the sampling of rows, columns and dropped trees.
        nthread: The number of threads. By default, all cores.
        device: "cuda" trains on a GPU. "auto" and "cpu" both use the CPU.
        verbosity: From 2, each round's scores are printed.
        eval_metric: A metric's name, a function or a `Metric`, or a list of them. The last one
            decides early stopping. By default, the objective's own.
        early_stopping_rounds: Stop after this many rounds without a better score.
        refit: Whether `cv` ends by fitting each model's leaves again, on its validation rows too.
        maximize: Whether a higher score is better. By default, the metric's direction.
        tree_method: "hist" (or "auto") cuts bins once, "approx" for each tree and "local" in each
            node. "exact" tries every threshold.
        grow_policy: "depthwise"; "lossguide", which splits the leaf of highest gain first; "prune",
            which grows to `max_depth` and then undoes poor splits; or "symmetric", in which the
            nodes of a level share one split.
        multi_strategy: "one_output_per_tree", or "multi_output_tree" to make the classes' trees of
            a round share their splits.
        extra_trees: Whether each numeric column offers one random threshold, not its best.
        max_depth: The most splits above a leaf. 0 is unlimited.
        max_leaves: The most leaves in a tree. 0 is unlimited.
        max_bin: The most bins for a numeric column, up to 65,536.
        min_child_weight: The least sum of hessians on each side of a split.
        min_child_samples: The least number of rows on each side, as estimated from hessians.
        gamma: The least gain of a split.
        reg_lambda: The L2 penalty on leaves or weights: 1, or 0 for "gblinear".
        reg_alpha: The L1 penalty on leaves or weights.
        max_delta_step: If above 0, the largest value of a leaf before the learning rate: 0, or
            0.7 for "count:poisson".
        path_smooth: Each node's value leans towards its parent's, as if by so many rows.
        subsample: Each row's chance to be used for a tree.
        colsample_bytree: The share of the columns that each tree may use.
        colsample_bylevel: The share of the tree's columns that each level may use.
        colsample_bynode: The share of the level's columns that each node may use.
        monotone_constraints: -1, 0 or 1 for each column, in a sequence or in a dict by name.
        max_cat_to_onehot: With fewer categories than this, a split sets one against the rest.
        max_cat_threshold: The most categories that any other split lists.
        cat_smooth: Restrains splits on categories, as if by so many rows with no gradient.
        linear_tree: Whether each leaf holds a linear model of the numeric columns on its path.
        linear_lambda: The L2 penalty on their slopes, with each column standardised in the leaf.
        min_category_count: From 1, a missing value is a category of its own, and categories with
            fewer rows than this count as unseen ones.
        target_statistics: Whether to derive columns of each category's mean label and count.
        target_crosses: How many combinations of columns get derived columns of the same kind.
        arithmetic_columns: How many sums, differences, products and ratios of numbers to derive.
        linear_scores: Whether to derive a column that is a linear fit of the label on the numbers.
        rate_drop: DART: each tree's chance to be left out while the next is fitted.
        skip_drop: DART: the chance that a round drops no tree.
        one_drop: DART: whether a round that is not skipped drops at least one tree.
        sample_type: DART: "uniform", or "weighted" to drop trees in proportion to their weights.
        normalize_type: DART: whether a new tree weighs as one dropped "tree", or as their "forest".
        updater: For "gblinear": "coord_descent". "shotgun" means the same.
        feature_selector: For "gblinear": "cyclic", or "shuffle" for a new order each round.
        smoothing: For "additive": the penalty on roughness. By default each column finds its own.
        scale_pos_weight: Multiplies the weight of rows with label 1, under a logistic objective.
        huber_slope: The slope of "reg:pseudohubererror". By default, the labels' spread.
        quantile_alpha: The quantile that "reg:quantileerror" predicts.
        tweedie_variance_power: The power of "reg:tweedie", from 1 to below 2.
        lambdarank_num_pair_per_sample: How many of a query's top rows are paired with those below.
        ndcg_exp_gain: Whether NDCG's gain is 2^label - 1, or else the label itself.
    """

    booster: str = _choice(*BOOSTERS)
    objective: str = _choice(*OBJECTIVES)
    obj: UserObjective | None = _setting(None, _function)
    num_class: int | None = _whole(None, 2)
    base_score: float | None = _real(None, -math.inf, ends="()")
    missing: float | None = _setting(None, _marker)
    num_round: int = _whole(100)
    eta: float = _real(0.3)
    seed: int = _whole(0, -(2**63), 2**63 - 1)
    nthread: int = _whole(0, -1)
    device: str = _choice("auto", "cpu", "cuda")
    verbosity: int = _whole(1, 0, 3)

    eval_metric: tuple[MetricLike, ...] = _setting((), _metrics)
    early_stopping_rounds: int = _whole(0)
    refit: bool = _choice(False, True)
    maximize: bool | None = _setting(None, _choice(False, True).metadata["check"])

    tree_method: str = _choice("hist", "auto", "approx", "exact", "local")
    grow_policy: str = _choice("depthwise", "lossguide", "prune", "symmetric")
    multi_strategy: str = _choice("one_output_per_tree", "multi_output_tree")
    extra_trees: bool = _choice(False, True)
    max_depth: int = _whole(6)
    max_leaves: int = _whole(0)
    max_bin: int = _whole(256, 2, 2**16)
    min_child_weight: float = _real(1.0)
    min_child_samples: int = _whole(0)
    gamma: float = _real(0.0)
    reg_lambda: float = _real(1.0)
    reg_alpha: float = _real(0.0)
    max_delta_step: float = _real(0.0)
    path_smooth: float = _real(0.0)
    subsample: float = _real(1.0, 0, 1, "(]")
    colsample_bytree: float = _real(1.0, 0, 1, "(]")
    colsample_bylevel: float = _real(1.0, 0, 1, "(]")
    colsample_bynode: float = _real(1.0, 0, 1, "(]")
    monotone_constraints: tuple[int, ...] | dict[str, int] = _setting((), _constraints)
    max_cat_to_onehot: int = _whole(4, 1)
    max_cat_threshold: int = _whole(64, 1, 2**16 - 1)
    cat_smooth: float = _real(0.0)
    linear_tree: bool = _choice(False, True)
    linear_lambda: float = _real(1.0)

    min_category_count: int = _whole(0)
    target_statistics: bool = _choice(False, True)
    target_crosses: int = _whole(0)
    arithmetic_columns: int = _whole(0)
    linear_scores: bool = _choice(False, True)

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
    def traits(self) -> BoosterTraits:
        """:meta private:"""
        return BOOSTERS[self.booster]

    @property
    def grows_trees(self) -> bool:
        """Whether the booster is "gbtree" or "dart"."""
        return self.traits.grows_trees

    @property
    def derivations(self) -> list[str]:
        """The names of the parameters that are set to derive columns."""
        return [name for name in DERIVATIONS if getattr(self, name)]

    @property
    def loss(self) -> Objective:
        """The objective, with the values of its parameters."""
        kind = OBJECTIVES[self.objective]
        return kind(**{each.name: getattr(self, each.name) for each in fields(kind)})

    @property
    def metrics(self) -> list[Metric]:
        """The metrics to report. A bare name follows the parameters that bear on it."""
        loss = self.loss

        def as_configured(given: MetricLike) -> Metric:
            metric = loss.default_metric() if given == loss.metric else get_metric(given)
            if self.ndcg_exp_gain or not (isinstance(given, str) and metric.with_linear_gain):
                return metric
            return get_metric(metric.with_linear_gain + given.removeprefix(metric.stem))

        return [as_configured(given) for given in self.eval_metric or (loss.metric,)]

    @classmethod
    def parse(cls, given: Mapping[str, Any], **overrides: Any) -> "Params":
        """Check parameters, and fill in the defaults.

        Args:
            given: Values by name or by alias. None stands for the default.
            **overrides: Further ones, which take the place of those in `given`.

        Raises:
            ValueError: If a parameter is unknown, out of range, or could have no effect.
        """
        if not isinstance(given, Mapping):
            raise ValueError(f"params must be a dict, not a {type(given).__name__}")
        replaced = {ALIASES.get(key, key) for key in overrides}
        given = {
            key: given[key] for key in given if ALIASES.get(key, key) not in replaced
        } | overrides
        if idle := idle_keys(given):
            reasons = (f"{key}={given[key]!r} needs {need}" for key, need in idle.items())
            raise ValueError(f"Some parameters would have no effect: {'; '.join(reasons)}")
        params = cls.restore(given)
        _check_shared_splits(params)
        return params

    @classmethod
    def restore(cls, given: Mapping[str, Any]) -> "Params":
        """As `parse`, but for a stored model, which may hold parameters that had no effect.

        :meta private:
        """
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
        if any(
            values.get(name, _USUAL[name]) != _USUAL[name] for name in BOOSTERS["dart"].parameters
        ):
            values.setdefault("booster", "dart")
        of_loss = OBJECTIVES[values.get("objective", cls.objective)].defaults
        of_booster = BOOSTERS[values.get("booster", cls.booster)].defaults
        return cls(**{**of_loss, **of_booster, **values})


_CHECKS: dict[str, Check] = {each.name: each.metadata["check"] for each in fields(Params)}
_USUAL = {each.name: each.default for each in fields(Params)}


def idle_keys(given: Mapping[str, Any]) -> dict[str, str]:
    """The keys whose values would be ignored beside the others, and what each needs to act.
    To state a default is harmless, and estimators state them all."""
    params, usual = Params.restore(given), _USUAL | {"huber_slope": 1.0}  # As XGBoost has it.
    keys = {ALIASES.get(key, key): key for key in given if given[key] is not None}
    chosen = Choices(*(getattr(params, name) for name in Choices._fields))
    needs = unmet_needs(chosen, keys)
    return {
        keys[name]: need for name, need in needs.items() if getattr(params, name) != usual[name]
    }


def _check_shared_splits(params: Params) -> None:
    """Refuse the settings that go against nodes sharing their splits."""
    rules = {
        ("grow_policy", "symmetric"): {
            "tree_method": params.tree_method not in ("exact", "local"),
            "max_depth": 0 < params.max_depth <= _MOST_SYMMETRIC_DEPTH,
        },
        ("multi_strategy", "multi_output_tree"): {
            "tree_method": params.tree_method in ("hist", "auto"),
            "grow_policy": params.grow_policy in ("depthwise", "symmetric"),
        },
    }
    for (name, value), suits in rules.items():
        for other, is_suitable in (suits | {"max_leaves": not params.max_leaves}).items():
            if getattr(params, name) == value and not is_suitable:
                hint = f" Use 1 to {_MOST_SYMMETRIC_DEPTH}." if other == "max_depth" else ""
                setting = f"{other}={getattr(params, other)}"
                raise ValueError(f"{name}={value} cannot be combined with {setting}.{hint}")


def _with_objective_named(given: Mapping[str, Any]) -> Mapping[str, Any]:
    objective = given.get("objective")
    if callable(objective):
        if given.get("obj") not in (None, objective):
            raise ValueError("objective and obj are two different functions: give one")
        name = DEFAULT_OBJECTIVES["multiclass"] if given.get("num_class") else None
        return {**given, "objective": name, "obj": objective}
    if isinstance(objective, str) and objective in _SYNONYMS:
        return {**given, "objective": _SYNONYMS[objective]}
    return given
