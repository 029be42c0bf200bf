"""All that differs between XGBoost, LightGBM and CatBoost when they stop early.

Each predicts the watched rows after every round, and shows the result to a function that it takes
for a metric. That metric always improves, so that the library's own rules never stop it.
"""

import copy
import inspect
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from pipeline.settings.models import ModelParams

PATIENCE = "early_stopping_rounds"

_RATE = {"low": 0.01, "high": 0.3, "log": True}
_PENALTY = {"low": 0.01, "high": 100.0, "log": True}
_SHARE = {"low": 0.2, "high": 1.0}


class Round(NamedTuple):
    outputs: np.ndarray  # For the watched rows: numbers, or the probabilities of classes.
    size: int  # At which to cut the model, to get it back as it is now.


class Watched(NamedTuple):
    inputs: np.ndarray | pd.DataFrame
    labels: np.ndarray  # Stand-ins: a library is never handed a held-out label.
    go_on: Callable[[Round], bool]


class Library(ABC):
    classes: ClassVar[tuple[str, str]]
    round_names: ClassVar[tuple[str, ...]]  # of the limit; the first yields to the others
    default_rounds: ClassVar[int] = 100
    space: ClassVar[Mapping[str, object]]  # for `command=tune`

    @abstractmethod
    def can_stop(self, params: ModelParams) -> bool:
        """Whether it reports each round, and later rounds leave the earlier ones as they were."""

    @abstractmethod
    def fit(self, model: Any, arguments: dict[str, Any], watched: Watched) -> None:
        """`model.fit(**arguments)`, for as long as `watched.go_on` says."""

    @abstractmethod
    def cut(self, model: Any, size: int) -> Any:
        """A copy with its first rounds alone, and with nothing left of the watching."""

    def most_rounds(self, params: ModelParams) -> Any:
        given = [params[name] for name in self.round_names if name in params]
        return given[-1] if given else self.default_rounds

    def limited_to(self, rounds: int) -> ModelParams:
        """A layer of parameters."""
        return dict.fromkeys(self.round_names) | {self.round_names[0]: rounds}


class XGBoost(Library):
    classes = "XGBClassifier", "XGBRegressor"
    round_names = ("n_estimators",)
    space: ClassVar = {
        "learning_rate": _RATE,
        "max_depth": {"low": 2, "high": 12},
        "min_child_weight": {"low": 0.1, "high": 100.0, "log": True},
        "reg_lambda": _PENALTY,
        "subsample": _SHARE,
        "colsample_bynode": _SHARE,
    }

    def can_stop(self, params: ModelParams) -> bool:
        return bool(params.get("booster", "gbtree") == "gbtree")

    def fit(self, model: Any, arguments: dict[str, Any], watched: Watched) -> None:
        from xgboost.callback import TrainingCallback

        latest = _Latest()

        def metric(_: np.ndarray, outputs: np.ndarray) -> float:
            return latest.keep(outputs)

        class Callback(TrainingCallback):
            def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
                return not watched.go_on(Round(latest.outputs, epoch + 1))

        if model.objective == "multi:softmax":  # The same trees, but a metric is given classes.
            model.set_params(objective="multi:softprob")
        model.set_params(eval_metric=metric, disable_default_eval_metric=1, callbacks=[Callback()])
        model.fit(**arguments, eval_set=[(watched.inputs, watched.labels)], verbose=False)

    def cut(self, model: Any, size: int) -> Any:
        short = type(model)(**model.get_params() | {"eval_metric": None, "callbacks": None})
        short.load_model(model.get_booster()[:size].save_raw())
        return short


class LightGBM(Library):
    classes = "LGBMClassifier", "LGBMRegressor"
    round_names = (
        *("n_estimators", "num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees"),
        *("num_round", "num_rounds", "nrounds", "num_boost_round", "max_iter"),
    )
    space: ClassVar = {
        "learning_rate": _RATE,
        "num_leaves": {"low": 4, "high": 256, "log": True},
        "min_child_samples": {"low": 2, "high": 200, "log": True},
        "reg_lambda": _PENALTY,
        "colsample_bytree": _SHARE,
    }

    def can_stop(self, params: ModelParams) -> bool:
        return "dart" not in map(params.get, ("boosting_type", "boosting", "boost"))

    def fit(self, model: Any, arguments: dict[str, Any], watched: Watched) -> None:
        from lightgbm.callback import EarlyStopException

        latest = _Latest()

        def metric(_: np.ndarray, outputs: np.ndarray) -> tuple[str, float, bool]:
            return "watched", latest.keep(outputs), False

        def callback(state: Any) -> None:
            # A round that finds no split adds no tree, though a later one may.
            if not watched.go_on(Round(latest.outputs, state.model.current_iteration())):
                raise EarlyStopException(-1, [])  # With no best round, it keeps them all.

        rows: dict[str, object] = {"eval_X": watched.inputs, "eval_y": watched.labels}
        if "eval_X" not in inspect.signature(model.fit).parameters:  # before 4.7
            rows = {"eval_set": [(watched.inputs, watched.labels)]}
        model.set_params(metric="None")
        model.fit(**arguments, **rows, eval_metric=metric, callbacks=[callback])

    def cut(self, model: Any, size: int) -> Any:
        short = copy.deepcopy(model)
        short.booster_.model_from_string(model.booster_.model_to_string(num_iteration=size))
        short.evals_result_.clear()
        return short


class CatBoost(Library):
    classes = "CatBoostClassifier", "CatBoostRegressor"
    round_names = "iterations", "n_estimators", "num_boost_round", "num_trees"
    default_rounds = 1000
    space: ClassVar = {
        "learning_rate": _RATE,
        "depth": {"low": 3, "high": 9},
        "l2_leaf_reg": {"low": 0.1, "high": 100.0, "log": True},
        "random_strength": {"low": 0.1, "high": 10.0, "log": True},
    }

    def can_stop(self, params: ModelParams) -> bool:
        shrinking = "model_shrink_rate", "monotone_constraints", "langevin", "posterior_sampling"
        return params.get("task_type") != "GPU" and not any(map(params.get, shrinking))

    def fit(self, model: Any, arguments: dict[str, Any], watched: Watched) -> None:
        latest, link = _Latest(), self._link(model)

        class Hooks:
            no_jit = True  # or else it tries to compile `evaluate`, and warns

            def evaluate(self, margins: Any, *_: object) -> tuple[float, float]:
                """Called for the training rows, and then for the watched ones."""
                return latest.keep(np.transpose(margins)), 1.0

            def get_final_error(self, error: float, _: float) -> float:
                return error

            def is_max_optimal(self) -> bool:
                return False

            def after_iteration(self, state: Any) -> bool:
                return watched.go_on(Round(link(latest.outputs), state.iteration))

        model.set_params(eval_metric=Hooks(), metric_period=1, use_best_model=False)
        model.fit(**arguments, eval_set=(watched.inputs, watched.labels), callbacks=[Hooks()])

    def cut(self, model: Any, size: int) -> Any:
        short = model.copy()
        short.shrink(size)
        del short.get_metadata()["training"]  # every round's scores
        with tempfile.TemporaryDirectory() as folder:  # A file leaves out the watched rows.
            short.save_model(path := str(Path(folder, "model")))
            short = type(model)().load_model(path)
        short.get_feature_importance(thread_count=1)  # which fills `feature_importances_`
        return short

    def _link(self, model: Any) -> Callable[[np.ndarray], np.ndarray]:
        """From the margins that its metrics are given, (rows, outputs), to its predictions."""
        from scipy.special import expit, softmax

        params = model.get_params()
        loss = str(params.get("objective") or params.get("loss_function"))
        if not hasattr(model, "predict_proba"):
            return np.exp if loss.startswith(("Poisson", "Tweedie")) else np.asarray
        is_separate = loss.startswith("MultiClassOneVsAll")
        return lambda raw: expit(raw) if is_separate or raw.shape[1] == 1 else softmax(raw, axis=1)


class _Latest:
    """What a library last showed to its metric."""

    def __init__(self) -> None:
        self.outputs, self._calls = np.empty(0), 0

    def keep(self, outputs: np.ndarray) -> float:
        """Returns a loss that is lower each time."""
        self.outputs, self._calls = np.array(outputs, np.float64), self._calls + 1
        return -float(self._calls)


_LIBRARIES = {"xgboost": XGBoost(), "lightgbm": LightGBM(), "catboost": CatBoost()}


def find_library(estimator: str | None) -> Library | None:
    """By the name of a class, which need not be imported."""
    words = str(estimator).split(".")
    library = _LIBRARIES.get(words[0])
    return library if library and words[-1] in library.classes else None
