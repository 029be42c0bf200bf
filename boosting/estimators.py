"""scikit-learn estimators with the parameters and methods of XGBoost's."""

from __future__ import annotations  # Keeps the signatures short in `help`.

import inspect
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from boosting import storage
from boosting.arrays import Array
from boosting.linear import Linear
from boosting.metrics.names import MetricLike
from boosting.model.data import Curves
from boosting.model.model import FilePath, Model
from boosting.objectives.objective import UserObjective
from boosting.objectives.registry import DEFAULT_OBJECTIVES, OBJECTIVES
from boosting.params import ALIASES, Params, idle_keys
from boosting.sklearn_base import TableEstimator, class_codes, documented, encode_classes
from boosting.table.encoding import Schema, TableLike
from boosting.table.labels import read_labels
from boosting.training.callbacks import Callback, checked_callbacks, print_every
from boosting.training.single_fit import EvalSet, EvalSets, named_eval_sets, train

ForEachSet = Sequence[ArrayLike | None] | None


class MoreParams(TypedDict, total=False):
    """The fields of `Params` that XGBoost's estimators do not list, and some aliases."""

    obj: UserObjective
    num_class: int
    verbosity: int
    maximize: bool
    multi_strategy: str
    extra_trees: bool
    min_child_samples: int
    path_smooth: float
    cat_smooth: float
    linear_tree: bool
    linear_lambda: float
    min_category_count: int
    target_statistics: bool
    target_crosses: int
    arithmetic_columns: int
    linear_scores: bool
    rate_drop: float
    skip_drop: float
    one_drop: bool
    sample_type: str
    normalize_type: str
    updater: str
    feature_selector: str
    smoothing: float
    huber_slope: float
    quantile_alpha: float
    tweedie_variance_power: float
    lambdarank_num_pair_per_sample: int
    ndcg_exp_gain: bool
    num_round: int
    eta: float
    alpha: float
    min_split_loss: float
    seed: int
    nthread: int
    enable_categorical: bool


class PredictOptions(TypedDict, total=False):
    base_margin: ArrayLike | None
    iteration_range: tuple[int, int] | None
    device: str


class GBTModel(TableEstimator):
    """What the boosted estimators share. `Params` describes their parameters."""

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        learning_rate: float | None = None,
        max_depth: int = 6,
        max_leaves: int = 0,
        max_bin: int = 256,
        grow_policy: str = "depthwise",
        objective: str | UserObjective | None = None,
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
        monotone_constraints: Sequence[int] | Mapping[str, int] | str | None = None,
        max_cat_to_onehot: int = 4,
        max_cat_threshold: int = 64,
        eval_metric: MetricLike | Sequence[MetricLike] | None = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[Callback] | None = None,
        importance_type: str = "gain",
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
        **kwargs: Unpack[MoreParams],
    ) -> None:
        given = locals()
        self.__dict__.update({name: given[name] for name in _DEFAULTS})
        self._kwargs: dict[str, Any] = dict(kwargs)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name.

        Args:
            deep: Has no effect, since no parameter is an estimator.
        """
        return {name: getattr(self, name) for name in _DEFAULTS} | self._kwargs

    def set_params(self, **params: Any) -> Self:
        """Change parameters. The next `fit` checks them.

        Args:
            **params: Any that the constructor takes.
        """
        for name, value in params.items():
            (self.__dict__ if name in _DEFAULTS else self._kwargs)[name] = value
        return self

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        base_margin: ArrayLike | None = None,
        eval_set: EvalSets | None = None,
        sample_weight_eval_set: ForEachSet = None,
        base_margin_eval_set: ForEachSet = None,
        verbose: int = False,
        xgb_model: GBTModel | Model | FilePath | None = None,
    ) -> Self:
        """Train.

        Args:
            X: An array, a data frame or a sparse matrix. It may have missing values and text.
            y: Each row's label.
            sample_weight: Each row's weight. A row of weight zero is left out.
            base_margin: Each row's starting margin (for each class), in place of `base_score`.
            eval_set: Pairs `(X, y)` to score after each round. Early stopping follows the last.
            sample_weight_eval_set, base_margin_eval_set: An entry for each of those pairs.
            verbose: Print the scores every this many rounds.
            xgb_model: An estimator, a `Model` or a file to continue. It is left as it is.
        """
        sets = _eval_sets(eval_set, weight=sample_weight_eval_set, base_margin=base_margin_eval_set)
        return self._fit(
            X, y, sets, verbose, xgb_model, weight=sample_weight, base_margin=base_margin
        )

    def predict(
        self, X: TableLike, output_margin: bool = False, **options: Unpack[PredictOptions]
    ) -> Array:
        """Predict a number for each row.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
            output_margin: Whether to return the margins, before the objective's link.
            **options: `base_margin`, `iteration_range` and `device`, as in `Model.predict`.
        """
        X = self._predict_input(X)
        return self.model_.predict(X, output_margin=output_margin, **options)

    def get_booster(self) -> Model:
        """The trained model, which can also explain and export itself."""
        check_is_fitted(self)
        return self.model_

    def evals_result(self) -> Curves:
        """The score after each round, by eval set and then by metric."""
        return self.get_booster().evals_result

    evals_result_ = property(evals_result)

    @property
    def schema_(self) -> Schema:
        """The names and kinds of the columns, and their categories."""
        return self.get_booster().schema

    @property
    def best_iteration(self) -> int:
        """The last round that the model holds, counted from 0."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float | None:
        """The deciding metric's score after that round."""
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> Array:
        """Of the kind `importance_type`, adding up to 1."""
        model = self.get_booster()
        if isinstance(model.body, Linear):
            sizes, starts = np.abs(model.body.weights).sum(axis=1), model.body.column_starts
            values = np.array([part.sum() for part in np.split(sizes, starts[1:-1])])
        else:
            kind = self.get_params()["importance_type"] or "gain"
            values = np.array([*model.importance(kind).values()])
        return np.asarray(values / (values.sum() or 1.0))

    @property
    def coef_(self) -> Array:
        """The weights of "gblinear", with a row for each class if there are several."""
        weights = self._linear().weights
        return weights[:, 0] if weights.shape[1] == 1 else weights.T

    @property
    def intercept_(self) -> Array:
        """The constant of "gblinear", for each output."""
        return np.asarray(self.model_.start + self._linear().bias)

    def save_model(self, path: FilePath) -> None:
        """Write the model, and a classifier's classes.

        Args:
            path: The file, which is replaced only once the new one is complete.
        """
        classes = {"classes": self.classes_.tolist()} if hasattr(self, "classes_") else None
        storage.save(self.get_booster(), path, classes)

    def load_model(self, path: FilePath) -> Self:
        """Take the model in a file, and its parameters.

        Args:
            path: A file that `save_model` or `Model.save` wrote.
        """
        model, extra = storage.read(path)
        self._adopt(model, extra.get("classes"))
        named = {ALIASES.get(name, name): name for name in _DEFAULTS}
        usual, stored = asdict(Params()), asdict(model.params)
        for name, value in (stored | {name: usual[name] for name in idle_keys(stored)}).items():
            if name in named or (value != usual[name] and name != "num_class"):
                self.set_params(**{named.get(name, name): value})
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        state.pop("schema_", None)  # 0.2.0 kept it beside the model.
        super().__setstate__(state)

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
        booster = Params.parse({"booster": params.get("booster")}).traits
        if booster.has_weights and kind not in (None, "weight"):
            raise ValueError(f"importance_type={kind!r} needs trees: gblinear has only weights")
        if isinstance(params["random_state"], np.random.RandomState):
            params["random_state"] = params["random_state"].randint(2**31 - 1)
        if callable(params["objective"]):
            Params.restore(params)  # It refuses a second function under `obj`.
            params["obj"], params["objective"] = params["objective"], None
        if isinstance(earlier, str | os.PathLike):
            earlier = type(self)().load_model(earlier)
        X, y = self._fit_input(X, y)
        classes, y = self._prepare(params, y, earlier)
        if classes is not None:
            sets = [each._replace(y=class_codes(classes, each.y)) for each in sets]
        init_model = earlier.get_booster() if isinstance(earlier, GBTModel) else earlier
        model = train(
            params, X, y, eval_set=sets, callbacks=callbacks, init_model=init_model, **rows
        )
        return self._adopt(model, classes)

    def _prepare(self, params: dict[str, Any], y: Array, earlier: Any) -> tuple[Any, Array]:
        """Settle the objective in `params`. Returns the classes, if any, and `y` as numbers."""
        return None, y

    def _adopt(self, model: Model, classes: ArrayLike | None) -> Self:
        if classes is not None:
            raise ValueError(f"This file holds a GBTClassifier, not a {type(self).__name__}")
        self.model_ = model
        self._set_columns(model.schema)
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


def _arguments() -> str:
    """The parameters' texts in `Params`, under the names that the estimators give them."""
    texts = (inspect.getdoc(Params) or "").partition("Attributes:\n")[2]
    named = {ALIASES[name]: name for name in _DEFAULTS if name in ALIASES}
    return f"""Args:
{re.sub(r"(?m)(?<=^    )[a-z_]+(?=:)", lambda found: named.get(found[0], found[0]), texts)}
    callbacks: Functions of a `Progress`, called after each round. One that returns True ends it.
    importance_type: The kind of `feature_importances_`, as in `Model.importance`.
    **kwargs: The parameters above that the signature does not list, and XGBoost's aliases.
"""


@documented(_arguments())
class GBTRegressor(RegressorMixin, GBTModel):
    """Boosted trees for a numeric target, in place of `XGBRegressor`.

    The objective defaults to "reg:squarederror".
    """


@documented(_arguments())
class GBTClassifier(ClassifierMixin, GBTModel):
    """Boosted trees for classes of any type, in place of `XGBClassifier`.

    The objective is "binary:logistic" for two classes, and "multi:softprob" for more.
    """

    def predict(
        self, X: TableLike, output_margin: bool = False, **options: Unpack[PredictOptions]
    ) -> Array:
        """Each row's likeliest class.

        Args:
            X: As in `predict_proba`.
            output_margin: Whether to return the margins instead.
            **options: As in `predict_proba`.
        """
        if output_margin:
            return super().predict(X, output_margin=True, **options)
        likeliest = self.predict_proba(X, **options).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: TableLike, **options: Unpack[PredictOptions]) -> Array:
        """Probabilities shaped (row, class), in the order of `classes_`.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
            **options: `base_margin`, `iteration_range` and `device`, as in `Model.predict`.
        """
        margins = super().predict(X, output_margin=True, **options)
        shares = self.model_.objective.transform(np.atleast_2d(margins.T))
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])

    def _prepare(self, params: dict[str, Any], y: Array, earlier: Any) -> tuple[Any, Array]:
        if isinstance(earlier, GBTClassifier):
            classes, codes = earlier.classes_, class_codes(earlier.classes_, y)
        else:
            classes, codes = encode_classes(y)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}")
        objective = params["objective"] or DEFAULT_OBJECTIVES["binary"]
        if not (loss := Params.parse({"objective": objective}).loss).is_classification:
            raise ValueError(f"A classifier needs an objective for classes, not {loss.name}")
        if len(classes) > 2 or loss.is_multiclass:
            objective = DEFAULT_OBJECTIVES["multiclass"]
            if (params.get("num_class") or len(classes)) != len(classes):
                raise ValueError(
                    f"num_class is {params['num_class']}, but y has {len(classes)} classes"
                )
            params["num_class"] = len(classes)
        params["objective"] = objective
        return classes, codes

    def _adopt(self, model: Model, classes: ArrayLike | None) -> Self:
        if not model.objective.is_classification:
            raise ValueError(f"This file holds a {model.params.objective} model, not a classifier")
        self.classes_ = np.asarray(range(max(2, len(model.start))) if classes is None else classes)
        self.n_classes_ = len(self.classes_)
        return super()._adopt(model, None)


@documented(_arguments())
class GBTRanker(GBTModel):
    """Boosted trees that order the rows of each query, in place of `XGBRanker`.

    The objective defaults to "rank:ndcg".
    """

    def fit(  # type: ignore[override]
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        group: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        eval_set: EvalSets | None = None,
        eval_group: ForEachSet = None,
        eval_qid: ForEachSet = None,
        sample_weight_eval_set: ForEachSet = None,
        base_margin_eval_set: ForEachSet = None,
        verbose: int = False,
        xgb_model: GBTModel | Model | FilePath | None = None,
    ) -> Self:
        """Train. Queries come as `qid`, as `group`, or as a column of `X` named "qid".

        Args:
            X, base_margin, eval_set, verbose, xgb_model: As in `GBTRegressor.fit`.
            y: Each row's relevance.
            sample_weight: A weight for each row, or for each query.
            group: The sizes of consecutive queries.
            qid: Each row's query, in any order.
            eval_group, eval_qid, sample_weight_eval_set, base_margin_eval_set: An entry for each
                pair of `eval_set`.
        """
        extras = {"weight": sample_weight_eval_set, "base_margin": base_margin_eval_set}
        sets = map(_with_queries, _eval_sets(eval_set, group=eval_group, qid=eval_qid, **extras))
        rows = _with_queries(EvalSet(X, y, sample_weight, group, qid, base_margin))._asdict()
        return self._fit(rows.pop("X"), rows.pop("y"), list(sets), verbose, xgb_model, **rows)

    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        qid: ArrayLike | None = None,
        group: ArrayLike | None = None,
    ) -> float:
        """The last `eval_metric`, or else NDCG.

        Args:
            X, y, qid, group: As in `fit`.
        """
        rows = _with_queries(EvalSet(X, y, None, group, qid))
        prediction = self.predict(rows.X)
        labels = read_labels(len(prediction), *rows[1:])
        params = self.model_.params
        own = OBJECTIVES[DEFAULT_OBJECTIVES["ranking"]].metric
        metric = replace(params, eval_metric=params.eval_metric or (own,)).metrics[-1]
        return metric(labels.y, prediction, None, labels.qid)

    def _prepare(self, params: dict[str, Any], y: Array, earlier: Any) -> tuple[Any, Array]:
        params["objective"] = params["objective"] or DEFAULT_OBJECTIVES["ranking"]
        return None, y


def _with_queries(rows: EvalSet) -> EvalSet:
    X: Any = rows.X
    if "qid" not in getattr(X, "columns", ()):
        return rows
    qid = X["qid"] if rows.qid is None and rows.group is None else rows.qid
    return rows._replace(X=X.drop(columns="qid"), qid=qid)


def _eval_sets(given: Any, **extras: Any) -> list[EvalSet]:
    """XGBoost passes each further part of the sets as a list of its own."""
    sets = list(named_eval_sets(given).values())
    for part, values in extras.items():
        if values is None:
            continue
        if len(values) != len(sets):
            raise ValueError(f"There are {len(sets)} eval sets, but {len(values)} of their {part}")
        sets = [each._replace(**{part: value}) for each, value in zip(sets, values, strict=True)]
    return sets
