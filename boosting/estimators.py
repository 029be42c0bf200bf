"""scikit-learn estimators with the parameters and methods of XGBoost's."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from boosting import storage
from boosting.arrays import Array
from boosting.data.dataset import read_labels
from boosting.linear import Linear
from boosting.model.model import Curves, Model
from boosting.objectives.base import LOGIT, OBJECTIVES, SOFTMAX
from boosting.params import ALIASES, Params, idle_keys
from boosting.sklearn_base import TableEstimator, class_codes, encode_classes
from boosting.training.loop import Callback, checked_callbacks, print_every
from boosting.training.single_fit import EvalSet, named_eval_sets, train
from boosting.training.state import metrics_of


class GBTModel(TableEstimator):
    """See docs/parameters.md, all of whose names are accepted as keywords.

    `learning_rate` and `reg_lambda` default to 0.3 and 1, or for gblinear to 0.5 and 0.
    """

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        learning_rate: float | None = None,
        max_depth: int = 6,
        max_leaves: int = 0,
        max_bin: int = 256,
        grow_policy: str = "depthwise",
        objective: str | Callable[..., Any] | None = None,
        booster: str = "gbtree",
        tree_method: str = "hist",
        gamma: float = 0.0,
        min_child_weight: float = 1.0,
        max_delta_step: float | None = None,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        colsample_bylevel: float = 1.0,
        colsample_bynode: float = 1.0,
        reg_alpha: float = 0.0,
        reg_lambda: float | None = None,
        scale_pos_weight: float = 1.0,
        base_score: float | None = None,
        missing: float = np.nan,
        monotone_constraints: Any = None,
        max_cat_to_onehot: int = 4,
        max_cat_threshold: int = 64,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[Callback] | None = None,
        importance_type: str = "gain",
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
        **kwargs: Any,
    ) -> None:
        given = locals()
        self.__dict__.update({name: given[name] for name in _DEFAULTS})
        self._kwargs = kwargs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _DEFAULTS} | self._kwargs

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            (self.__dict__ if name in _DEFAULTS else self._kwargs)[name] = value
        return self

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        verbose: int = False,
        xgb_model: Any = None,
    ) -> Self:
        """`verbose=n` prints the scores every n rounds. `xgb_model` is a model to continue."""
        sets = _eval_sets(eval_set, weight=sample_weight_eval_set, base_margin=base_margin_eval_set)
        return self._fit(
            X, y, sets, verbose, xgb_model, weight=sample_weight, base_margin=base_margin
        )

    def predict(self, X: Any, **options: Any) -> Array:
        """Options are those of `Model.predict`."""
        return self.get_booster().predict(self._predict_input(X), **options)

    def get_booster(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def evals_result(self) -> Curves:
        return self.get_booster().evals_result

    evals_result_ = property(evals_result)

    @property
    def best_iteration(self) -> int:
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float | None:
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> Array:
        """Of the kind `importance_type`, adding up to 1."""
        model = self.get_booster()
        if isinstance(model.body, Linear):
            sizes, starts = np.abs(model.body.weights).sum(axis=1), model.body.column_starts
            values = np.array([part.sum() for part in np.split(sizes, starts[1:-1])])
        else:
            values = np.array(
                [*model.importance(self.get_params()["importance_type"] or "gain").values()]
            )
        return np.asarray(values / (values.sum() or 1.0))

    @property
    def coef_(self) -> Array:
        weights = self._linear().weights
        return weights[:, 0] if weights.shape[1] == 1 else weights.T

    @property
    def intercept_(self) -> Array:
        return np.asarray(self.model_.start + self._linear().bias)

    def save_model(self, path: str | os.PathLike[str]) -> None:
        classes = {"classes": self.classes_.tolist()} if hasattr(self, "classes_") else None
        storage.save(self.get_booster(), path, classes)

    def load_model(self, path: str | os.PathLike[str]) -> Self:
        """Take the model in a file, and its parameters."""
        model, extra = storage.read(path)
        self._adopt_labels(model, (extra or {}).get("classes"))
        named = {ALIASES.get(name, name): name for name in _DEFAULTS}
        usual, stored = asdict(Params()), asdict(model.params)
        for name, value in (stored | {name: usual[name] for name in idle_keys(stored)}).items():
            if name in named or (value != usual[name] and name != "num_class"):
                self.set_params(**{named.get(name, name): value})
        return self._adopt(model)

    def _fit(
        self, X: Any, y: Any, sets: list[EvalSet], verbose: int, earlier: Any, **rows: Any
    ) -> Self:
        # Only what differs from the defaults, so that an alias among the keywords is no conflict.
        params = {
            name: value
            for name, value in self.get_params().items()
            if not (name in _DEFAULTS and np.isscalar(value) and value == _DEFAULTS[name])
        }
        callbacks = [
            *checked_callbacks(params.pop("callbacks") or ()),
            *([print_every(verbose)] if verbose else []),
        ]
        kind = params.pop("importance_type", None)
        if params.get("booster") == "gblinear" and kind not in (None, "weight"):
            raise ValueError(f"importance_type={kind!r} needs trees: gblinear has only weights")
        if isinstance(params["random_state"], np.random.RandomState):
            params["random_state"] = params["random_state"].randint(2**31 - 1)
        if callable(params["objective"]):
            Params.restore(params)  # It refuses a second function under `obj`.
            params["obj"], params["objective"] = params["objective"], None
        if isinstance(earlier, str | os.PathLike):
            earlier = type(self)().load_model(earlier)
        X, y = self._fit_input(X, y)
        y, sets = self._prepare(params, y, sets, earlier)
        init_model = earlier.get_booster() if isinstance(earlier, GBTModel) else earlier
        model = train(
            params, X, y, eval_set=sets, callbacks=callbacks, init_model=init_model, **rows
        )
        return self._adopt(model)

    def _prepare(
        self, params: dict[str, Any], y: Array, sets: list[EvalSet], earlier: Any
    ) -> tuple[Array, list[EvalSet]]:
        """Settle the objective in `params`, and return all labels as numbers."""
        return y, sets

    def _adopt_labels(self, model: Model, classes: list[Any] | None) -> None:
        if classes is not None:
            raise ValueError(f"This file holds a GBTClassifier, not a {type(self).__name__}")

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        self._set_schema(model.schema)
        return self

    def _linear(self) -> Linear:
        if not isinstance(body := self.get_booster().body, Linear):
            raise AttributeError("Only booster='gblinear' has coefficients")
        return body


_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(GBTModel).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}


class GBTRegressor(RegressorMixin, GBTModel):
    """Boosted trees for numbers; the objective defaults to reg:squarederror."""


class GBTClassifier(ClassifierMixin, GBTModel):
    """Boosted trees for labels of any type, with binary:logistic or multi:softprob."""

    def predict(self, X: Any, output_margin: bool = False, **options: Any) -> Array:
        if output_margin:
            return super().predict(X, output_margin=True, **options)
        likeliest = self.predict_proba(X, **options).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: Any, **options: Any) -> Array:
        """(row, class), in the order of `classes_`."""
        margins = super().predict(X, output_margin=True, **options)
        shares = self.model_.objective.transform(np.atleast_2d(margins.T))
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])

    def _prepare(
        self, params: dict[str, Any], y: Array, sets: list[EvalSet], earlier: Any
    ) -> tuple[Array, list[EvalSet]]:
        if isinstance(earlier, GBTClassifier):
            classes, codes = earlier.classes_, class_codes(earlier.classes_, y)
        else:
            classes, codes = encode_classes(y)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}")
        objective = Params.parse({"objective": params["objective"] or "binary:logistic"}).objective
        if OBJECTIVES[objective].link not in (LOGIT, SOFTMAX):
            raise ValueError(f"A classifier needs an objective for classes, not {objective}")
        if len(classes) > 2 or OBJECTIVES[objective].link == SOFTMAX:
            objective = "multi:softprob"
            if (params.get("num_class") or len(classes)) != len(classes):
                raise ValueError(
                    f"num_class is {params['num_class']}, but y has {len(classes)} classes"
                )
            params["num_class"] = len(classes)
        params["objective"] = objective
        sets = [each._replace(y=class_codes(classes, each.y)) for each in sets]
        self._new_classes = classes
        return codes, sets

    def _adopt_labels(self, model: Model, classes: list[Any] | None) -> None:
        if model.objective.link not in (LOGIT, SOFTMAX):
            raise ValueError(f"This file holds a {model.params.objective} model, not a classifier")
        self._new_classes = np.array(classes or range(max(2, len(model.start))))

    def _adopt(self, model: Model) -> Self:
        # Only now, so that a failed fit leaves the former model with its own classes.
        self.classes_ = self.__dict__.pop("_new_classes")
        self.n_classes_ = len(self.classes_)
        return super()._adopt(model)


class GBTRanker(GBTModel):
    """Boosted trees that order the rows of each query; the objective defaults to rank:ndcg.

    Queries come as `qid`, as `group` sizes, or as a column of `X` named "qid".
    """

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        group: Any = None,
        qid: Any = None,
        base_margin: Any = None,
        eval_set: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        verbose: int = False,
        xgb_model: Any = None,
    ) -> Self:
        extras = {"weight": sample_weight_eval_set, "base_margin": base_margin_eval_set}
        sets = map(_with_queries, _eval_sets(eval_set, group=eval_group, qid=eval_qid, **extras))
        rows = _with_queries(EvalSet(X, y, sample_weight, group, qid, base_margin))._asdict()
        return self._fit(rows.pop("X"), rows.pop("y"), list(sets), verbose, xgb_model, **rows)

    def score(self, X: Any, y: Any, qid: Any = None, group: Any = None) -> float:
        """The last `eval_metric`, or else NDCG."""
        rows = _with_queries(EvalSet(X, y, None, group, qid))
        prediction = self.predict(rows.X)
        labels = read_labels(len(prediction), *rows[1:])
        params = self.model_.params
        metric = metrics_of(replace(params, eval_metric=params.eval_metric or ("ndcg",)))[-1]
        return metric(labels.y, prediction, None, labels.qid)

    def _prepare(
        self, params: dict[str, Any], y: Array, sets: list[EvalSet], earlier: Any
    ) -> tuple[Array, list[EvalSet]]:
        params["objective"] = params["objective"] or "rank:ndcg"
        return y, sets


def _with_queries(rows: EvalSet) -> EvalSet:
    if "qid" not in getattr(rows.X, "columns", ()):
        return rows
    qid = rows.X["qid"] if rows.qid is None and rows.group is None else rows.qid
    return rows._replace(X=rows.X.drop(columns="qid"), qid=qid)


def _eval_sets(given: Any, **extras: Any) -> list[EvalSet]:
    """XGBoost passes each further part of the sets as a list of its own."""
    sets = list(named_eval_sets(given).values())
    for part, values in extras.items():
        if values is not None:
            if len(values) != len(sets):
                raise ValueError(
                    f"There are {len(sets)} eval sets, but {len(values)} of their {part}"
                )
            sets = [
                each._replace(**{part: value}) for each, value in zip(sets, values, strict=True)
            ]
    return sets
