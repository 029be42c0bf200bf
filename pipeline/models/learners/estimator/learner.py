"""How an estimator is built, checked, fitted and read back."""

import copy
import inspect
import io
import logging
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from pipeline.cache.fingerprints import named_files, version
from pipeline.errors import UserError
from pipeline.featurize.dataset import Dataset
from pipeline.models.archive import unpack
from pipeline.models.learner import ModelSpec, TrainingJob
from pipeline.models.learners.boosting.early_stopping import TUNING_PATIENCE, with_stopping_metric
from pipeline.models.learners.boosting.lockstep import each_seed
from pipeline.models.learners.estimator.libraries import PATIENCE, Library, find_library
from pipeline.models.learners.estimator.model import EstimatorModel, Unfitted, refusals
from pipeline.models.learners.estimator.stopping import (
    WATCHED_METRIC,
    stopping_params,
    train_seed,
    watched_metric,
)
from pipeline.models.params import layered
from pipeline.models.per_split import PerSplitLearner, TrainingRows
from pipeline.models.preprocessing import Preprocessor, find_bounds
from pipeline.models.results import SeedResult
from pipeline.settings import Settings
from pipeline.settings.models import INPUTS, ModelParams
from pipeline.user_code.functions import find_function

logger = logging.getLogger(__name__)

_LIBRARIES = ["sklearn", "xgboost", "lightgbm", "catboost"]
_AS_GIVEN = (0.0, 1.0)
_SLIGHT = 1e-4


@dataclass(frozen=True)
class Estimator(PerSplitLearner):
    inputs = tuple(INPUTS)
    takes_estimator = True
    kind: Callable[..., Any] | None = None  # The class, once `prepared`: so it reaches workers.

    def prepared(self, spec: ModelSpec) -> Self:
        return replace(self, kind=_find_class(str(spec.estimator)))

    def resolve_params(self, settings: Settings, name: str, own: ModelParams) -> ModelParams:
        if not own.get(PATIENCE):
            return layered(own)
        return layered(own, {WATCHED_METRIC: watched_metric(settings, name, own)})

    def train(self, job: TrainingJob) -> list[SeedResult]:
        if library := _stopping_library(job.spec):
            return each_seed(job, partial(train_seed, library, self._unfitted))
        return super().train(job)

    def fit(self, spec: ModelSpec, rows: TrainingRows) -> EstimatorModel:
        fitted, inputs, labels, extras = self._unfitted(spec, rows)
        if fitted.model is not None:
            with refusals():
                fitted.model.fit(inputs, labels, **extras)
        return fitted

    def _unfitted(self, spec: ModelSpec, rows: TrainingRows) -> Unfitted:
        preprocessor, target = Preprocessor.fit(rows.table, spec.inputs), rows.target
        model, inputs = self._build(spec, rows.seed), preprocessor(rows.table)
        extras: dict[str, object] = {}
        if target.weight is not None:
            extras["sample_weight"] = target.weight
        if spec.inputs == "native" and _fit_takes(model, "cat_features"):
            extras["cat_features"] = list(preprocessor.schema.levels)
        labels, classes, unseen, scale = target.values, 0, [], _AS_GIVEN
        if target.classes is not None:  # Some libraries need the classes numbered from 0 up.
            seen, labels = np.unique(labels, return_inverse=True)
            classes = len(target.classes)
            unseen = np.setdiff1d(np.arange(classes), seen).tolist()
        elif _is_tree_of_squares(model) and 0 < labels.std() < _SLIGHT * max(1, abs(labels.mean())):
            scale = float(labels.mean()), float(labels.std())
            labels = (labels - scale[0]) / scale[1]
        if classes - len(unseen) == 1:  # Nothing to tell apart, and most would refuse to try.
            model = None
        bounds = find_bounds(target) if spec.bounded else None
        name = str(spec.estimator)
        whole = EstimatorModel(
            name, model, preprocessor, classes, bounds, unseen, len(labels), scale
        )
        return Unfitted(whole, inputs, labels, extras)

    def decode(self, content: bytes) -> EstimatorModel:
        document, arrays = unpack(content)
        kind = _find_class(document["estimator"])

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                # A user's file is a module named after its path, and may have moved since.
                is_moved = module == document["module"] and module not in sys.modules
                return super().find_class(kind.__module__ if is_moved else module, name)

        with refusals():
            model = Unpickler(io.BytesIO(arrays["pickle"].tobytes())).load()
        preprocessor = Preprocessor.read(document["design"])
        name, classes, bounds = (document[key] for key in ("estimator", "classes", "bounds"))
        unseen, rows = document.get("unseen", []), document.get("rows", 0)
        scale = tuple(document.get("scale", _AS_GIVEN))
        return EstimatorModel(name, model, preprocessor, classes, bounds, unseen, rows, scale)

    def check(self, spec: ModelSpec, data: Dataset) -> None:
        if spec.is_shipped and _library(spec) == "sklearn" and data.target.weight is None:
            return  # Nothing could be wrong, and a rerun from the cache is spared the import.
        model = self._build(spec, spec.seed)
        for method in ("fit", "predict" if data.target.classes is None else "predict_proba"):
            if not hasattr(model, method):
                raise UserError(f"{spec.estimator} has no {method}, which this task needs.")
        if data.target.classes is None and hasattr(model, "predict_proba"):
            raise UserError(f"{spec.estimator} is a classifier, but the target holds numbers.")
        if data.target.weight is not None and not _fit_takes(model, "sample_weight"):
            raise UserError(f"the rows have weights, but {spec.estimator} takes no sample_weight.")
        if library := _stopping_library(spec):
            with_stopping_metric(params := stopping_params(library, spec), data)
            if not params["num_round"]:
                raise UserError(f"{library.round_names[0]} must be 1 or more.")
        elif (library := find_library(spec.estimator)) and spec.params.get(PATIENCE):
            message = "%s cannot stop early with these parameters, so it trains all %s rounds."
            logger.warning(message, spec.estimator, library.most_rounds(spec.params))

    def suits(self, spec: ModelSpec, data: Dataset) -> bool:
        """Whether it can take these weights, and has the rows that it needs."""
        if spec.params.get("n_neighbors", 0) > min(len(split.train) for split in data.plan.splits):
            return False
        is_weighted = data.target.weight is not None
        return not is_weighted or _fit_takes(self._build(spec, spec.seed), "sample_weight")

    def outside_code(self, spec: ModelSpec) -> object:
        """A known library is slow to import, and need not be."""
        library, files = _library(spec), named_files(spec.params)
        if library in _LIBRARIES and (found := find_spec(library)) and found.origin:
            return version(library), Path(found.origin).stat().st_mtime_ns, files
        return _find_class(str(spec.estimator)), version(library), files

    def default_space(self, spec: ModelSpec) -> Mapping[str, object]:
        return library.space if (library := find_library(spec.estimator)) else {}

    def round_limit(self, spec: ModelSpec, rounds: int) -> ModelParams:
        if not (library := find_library(spec.estimator)) or not library.can_stop(spec.params):
            return {}
        # Only the names in use, since the winner of a search is written as a config.
        names = [name for name in library.round_names if name in spec.params]
        patience = max(spec.params.get(PATIENCE, 0), TUNING_PATIENCE)
        return {**dict.fromkeys(names or library.round_names[:1], rounds), PATIENCE: patience}

    def maximizes(self, spec: ModelSpec, data: Dataset) -> bool:
        if not (library := _stopping_library(spec)):
            return False
        return bool(with_stopping_metric(stopping_params(library, spec), data).get("maximize"))

    def _build(self, spec: ModelSpec, seed: int) -> Any:
        """Seeded, and on one thread, unless the parameters say otherwise."""
        kind = self.kind or _find_class(str(spec.estimator))
        ours = [WATCHED_METRIC, PATIENCE] if find_library(spec.estimator) else [WATCHED_METRIC]
        params = {key: value for key, value in spec.params.items() if key not in ours}
        with refusals():
            model = kind(**copy.deepcopy(params))
            known = model.get_params() if hasattr(model, "get_params") else {}
            # A function that builds an estimator takes only what it lists.
            taken = {*inspect.signature(kind).parameters, *(known if inspect.isclass(kind) else ())}
            usual: ModelParams = {"random_state": seed, "thread_count": 1}
            if not kind.__module__.startswith("sklearn."):  # where one thread is the default
                usual["n_jobs"] = 1
            if spec.inputs == "native":
                usual["enable_categorical"] = True  # XGBoost's switch
            if "random_seed" in params:  # CatBoost's other name for it
                del usual["random_state"]
            direct = {key: value for key, value in usual.items() if key in taken}
            model = kind(**direct | copy.deepcopy(params))
            unseeded = [key for key in known if key.endswith("random_state") and known[key] is None]
            if nested := dict.fromkeys(set(unseeded) - set(direct), seed):
                model.set_params(**nested)
            return model


def _library(spec: ModelSpec) -> str:
    return str(spec.estimator).partition(".")[0]


def _stopping_library(spec: ModelSpec) -> Library | None:
    """That of a model which stops early."""
    library = find_library(spec.estimator)
    stops = library and spec.params.get(PATIENCE) and library.can_stop(spec.params)
    return library if stops else None


def _is_tree_of_squares(model: Any) -> bool:
    """scikit-learn's take a tiny variance, or one that is lost beside the mean, for none."""
    is_theirs = type(model).__module__.startswith(("sklearn.tree.", "sklearn.ensemble._forest"))
    return is_theirs and model.criterion == "squared_error"


def _fit_takes(model: Any, name: str) -> bool:
    return hasattr(model, "fit") and name in inspect.signature(model.fit).parameters


def _find_class(name: str) -> Any:
    if (library := name.partition(".")[0]) in _LIBRARIES and find_spec(library) is None:
        raise UserError(f"{library} is not installed. Run: pip install {library}")
    return find_function("estimator", name)
