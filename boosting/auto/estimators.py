"""scikit-learn estimators that need no parameters."""

from __future__ import annotations  # Keeps the signatures short in `help`.

import math
import numbers
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from boosting.arrays import Array
from boosting.auto.course import Course
from boosting.auto.ensemble import Ensemble, Entrant, read_ensemble
from boosting.auto.folds import race_rows, weighted_rows
from boosting.auto.portfolio import FEW_ROWS, FOR_FEW_ROWS, PORTFOLIO
from boosting.auto.race import race, refit_params, refit_work
from boosting.data.dataset import Bins
from boosting.metrics import Metric, get_metric
from boosting.metrics.direction import ideal_predictions, maximize_by_trial
from boosting.metrics.names import MetricLike
from boosting.model.model import FilePath
from boosting.objectives.registry import DEFAULT_OBJECTIVES
from boosting.params import Params
from boosting.sklearn_base import TableEstimator, documented, encode_classes
from boosting.table.encoding import Schema, TableLike, take_rows
from boosting.table.labels import Labels, read_labels
from boosting.training.splits import Folds

_MOST_REPEATS = 10  # Weights with a mean from 1 to this count as repeated rows.

_ARGUMENTS = """Args:
    metric: What the blend is chosen and scored by: a name, a function or a `Metric`. By default,
        log loss or RMSE.
    cv: A number of shuffled folds, a scikit-learn splitter, or `(train, valid)` pairs of row
        numbers. By default 5, which are stratified, or keep `groups` whole.
    effort: Multiplies the work that a fit may do.
    random_state: Seeds the folds and the models. None is the same as 0.
    n_jobs: The number of threads, which does not change the result. By default, all cores.

Attributes:
    entrants_: An `Entrant` for each configuration that raced, the heaviest first.
    cv_score_: The blend's CV score, on folds that had no say in how they were predicted. It is NaN
        unless `cv` gives two folds that validate different rows.
    feature_importances_: Each column's share of the models' total gain.
"""


class AutoGBT(TableEstimator):
    """What the two estimators share."""

    def __init__(
        self,
        *,
        metric: MetricLike | None = None,
        cv: Folds | None = None,
        effort: float = 1.0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric, self.cv, self.effort = metric, cv, effort
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Race the configurations, and fit the winners on all rows.

        Args:
            X: An array, a data frame or a sparse matrix. It may have missing values and text.
            y: Each row's label.
            sample_weight: Each row's weight. A row of weight zero is left out.
            groups: Each row's group, such as its customer, if new rows will come from new groups.
                Folds keep a group whole, and target statistics leave out a row's whole group.
        """
        if not (isinstance(self.effort, numbers.Real) and 0 < self.effort < math.inf):
            raise ValueError(f"effort must be a number above 0, not {self.effort!r}")
        X, y = self._fit_input(X, y)
        classes, y, task = self._read_target(y)
        settings = self._settings(task)
        params, bins = Params.parse(settings), Bins(X)
        labels = _read_labels(bins.rows(params), y, sample_weight, groups)
        metric = _metric(self.metric, params, labels)
        rows, folds = race_rows(self.cv, X, labels, classes is not None, params.seed % 2**64)

        def course(rows: Array) -> Course:
            own = bins if len(rows) == len(labels.y) else Bins(take_rows(X, rows))
            return Course(own, labels.take(rows), settings)

        drafted = replace(course(rows), folds=folds)
        whole = drafted if len(rows) == len(every := weighted_rows(labels)) else course(every)
        portfolio, effort = (PORTFOLIO, self.effort) if len(rows) >= FEW_ROWS else (FOR_FEW_ROWS, 1)
        finalists, weights, scores, score, eliminated = race(drafted, portfolio, metric, effort)
        entrants, work = [], refit_work(whole, effort) / weights.sum()
        for (name, draft), weight, own in zip(finalists.items(), weights, scores, strict=True):
            model = (
                whole.fit(refit_params(draft, drafted, whole, weight * work)) if weight else None
            )
            entrants.append(Entrant(name, True, own, float(weight), model))
        entrants = sorted(entrants, key=lambda each: -each.weight) + list(map(Entrant, eliminated))
        return self._adopt(Ensemble(entrants, metric.name, score, None), classes)

    def contributions(self, X: TableLike) -> Array:
        """Each column's SHAP value, and then the bias, as in `Model.contributions`.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
        """
        X = self._predict_input(X)
        return self.ensemble_.contributions(X)

    def summary(self) -> str:
        """A table of what raced, how it scored and what was chosen."""
        return self._fitted().summary()

    @property
    def entrants_(self) -> list[Entrant]:
        """:meta private:"""
        return self._fitted().entrants

    @property
    def cv_score_(self) -> float:
        """:meta private:"""
        return self._fitted().score

    @property
    def feature_importances_(self) -> Array:
        """:meta private:"""
        return self._fitted().importances()

    @property
    def schema_(self) -> Schema:
        """The names and kinds of the columns, and the categories that the heaviest model knows."""
        return self._fitted().first.schema

    def save_model(self, path: FilePath) -> None:
        """Write the models, the classes and the summary to one file, without pickle.

        Args:
            path: The file, which is replaced only once the new one is complete.
        """
        classes = self.classes_.tolist() if hasattr(self, "classes_") else None
        replace(self._fitted(), classes=classes).save(path)

    def load_model(self, path: FilePath) -> Self:
        """Take what `save_model` wrote. No code is run from the file.

        Args:
            path: The file.
        """
        ensemble = read_ensemble(path).on_threads(Params.parse({"n_jobs": self.n_jobs}).nthread)
        if is_classifier(self) != (ensemble.classes is not None):
            kind = "regressor" if ensemble.classes is None else "classifier"
            raise ValueError(f"{path} holds a {kind}, not an {type(self).__name__}")
        return self._adopt(ensemble, ensemble.classes)

    def _read_target(self, y: Array) -> tuple[Array | None, Array, dict[str, Any]]:
        """The classes, if any; `y` as numbers; and the parameters that follow from it."""
        raise NotImplementedError

    def _settings(self, task: dict[str, Any]) -> dict[str, Any]:
        seed = self.random_state
        seed = seed.randint(2**31 - 1) if isinstance(seed, np.random.RandomState) else seed
        return task | {"random_state": seed, "n_jobs": self.n_jobs}

    def _adopt(self, ensemble: Ensemble, classes: ArrayLike | None) -> Self:
        self.ensemble_ = ensemble
        if classes is not None:
            self.classes_ = np.asarray(classes)
        self._set_columns(ensemble.first.schema)
        return self

    def _fitted(self) -> Ensemble:
        check_is_fitted(self)
        return self.ensemble_

    def _predict(self, X: TableLike) -> Array:
        X = self._predict_input(X)
        return self.ensemble_.first.objective.transform(self.ensemble_.margins(X))


@documented(_ARGUMENTS)
class AutoGBTRegressor(RegressorMixin, AutoGBT):
    """Boosted trees for a numeric target, which choose their own parameters and derived columns."""

    def predict(self, X: TableLike) -> Array:
        """Predict a number for each row.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
        """
        return self._predict(X)

    def _read_target(self, y: Array) -> tuple[None, Array, dict[str, Any]]:
        own = None if self.metric is None else get_metric(self.metric).objective
        return None, y, {"objective": own or DEFAULT_OBJECTIVES["regression"]}


@documented(_ARGUMENTS)
class AutoGBTClassifier(ClassifierMixin, AutoGBT):
    """Boosted trees for classes of any type, which choose their own parameters and columns."""

    def predict(self, X: TableLike) -> Array:
        """Each row's likeliest class.

        Args:
            X: As in `predict_proba`.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: TableLike) -> Array:
        """Probabilities shaped (row, class), in the order of `classes_`.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
        """
        shares = self._predict(X)
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])

    def _read_target(self, y: Array) -> tuple[Array, Array, dict[str, Any]]:
        classes, codes = encode_classes(y)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}")
        if len(classes) == 2:
            return classes, codes, {"objective": DEFAULT_OBJECTIVES["binary"]}
        objective = DEFAULT_OBJECTIVES["multiclass"]
        return classes, codes, {"objective": objective, "num_class": len(classes)}


def _read_labels(rows: int, y: Array, weight: Any, groups: Any) -> Labels:
    labels = read_labels(rows, y, weight)
    if labels.weight is not None:
        mean = labels.weight[labels.weight > 0].mean()
        if not 1 <= mean <= _MOST_REPEATS:  # The portfolio's penalties are counted in rows.
            labels = replace(labels, weight=labels.weight / mean)
    try:
        return replace(labels, qid=read_labels(rows, y, qid=groups).qid)
    except (TypeError, ValueError):
        raise ValueError(
            f"groups must name a group for each of the {rows} rows of X, with none missing, "
            "as X['customer'] does"
        ) from None


def _metric(given: MetricLike | None, params: Params, labels: Labels) -> Metric:
    """With its direction, and tried once so that it cannot fail only after the race."""
    metric = params.metrics[-1] if given is None else get_metric(given)
    if metric.task not in (
        None,
        "classification" if params.loss.is_classification else "regression",
    ):
        raise ValueError(f"metric={metric.name!r} is for {metric.task}")
    known = labels.take(slice(None, None, -(-len(labels.y) // 50_000)))
    ideal = ideal_predictions(known.y, params.num_class or 0)
    metric(known.y, ideal, known.weight)
    if metric.has_direction:
        return metric
    if (maximize := maximize_by_trial(metric, known.y, ideal, known.weight)) is None:
        raise ValueError(
            f"It is not clear whether a higher {metric.name} is better. "
            "Pass metric=boosting.metrics.Metric(name, function, maximize)."
        )
    return replace(metric, maximize=maximize)
