"""Run folders hold pickled estimators, so those of every release must load in all later ones."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boosting
from boosting.metrics import get_metric

FIXTURE = Path(__file__).parent / "fixtures" / "pickles-0.2.0.pickle"  # Never rewrite it.
EXPECTED = json.loads(FIXTURE.with_suffix(".json").read_text())
ROWS = pd.DataFrame(EXPECTED["rows"])
# All that a new pickle may name. These must stay importable.
LASTING = {
    "boosting.model.unpickle",
    "boosting.auto.ensemble.unpickle",
    *(f"boosting.auto.estimators.AutoGBT{kind}" for kind in ("Classifier", "Regressor")),
    "boosting.metrics.get_metric",
    "boosting.metrics.metric.Metric",
    *(f"boosting.estimators.GBT{kind}" for kind in ("Classifier", "Regressor", "Ranker")),
    *(f"boosting.decision_tree.DecisionTree{kind}" for kind in ("Classifier", "Regressor")),
}


class OnlyLasting(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("boosting") or f"{module}.{name}" in LASTING
        return super().find_class(module, name)


def predict(model):
    return getattr(model, "predict_proba", model.predict)(ROWS)


@pytest.fixture
def earlier():
    return pickle.loads(FIXTURE.read_bytes())


@pytest.mark.parametrize("name", EXPECTED["predictions"])
def test_pickles_of_earlier_releases_predict_the_same(earlier, name):
    np.testing.assert_allclose(predict(earlier[name]), EXPECTED["predictions"][name], rtol=1e-12)


def test_an_earlier_estimator_scores_and_fits_again(earlier):
    y = np.arange(len(ROWS)) % 2
    expected = get_metric("ndcg@5")(y, predict(earlier["ranker"]))
    assert earlier["ranker"].score(ROWS, y, qid=np.zeros(len(y))) == expected
    model = earlier["dart"].fit(ROWS, y, eval_set=[(ROWS, y)])
    assert model.best_score == pytest.approx(np.mean(model.predict(ROWS) == y))


def test_new_pickles_name_no_internal_class(earlier):
    y = np.arange(len(ROWS)) % 2
    metrics = {"eval_metric": [get_metric("error@0.3"), get_metric("map@2-")], "n_jobs": 1}
    new = boosting.GBTClassifier(n_estimators=2, **metrics).fit(ROWS, y, eval_set=[(ROWS, y)])
    olds = earlier["linear"], earlier["tree_classifier"], earlier["tree_regressor"]
    for model in new, boosting.AutoGBTClassifier().fit(ROWS, y), *olds:
        again = OnlyLasting(io.BytesIO(pickle.dumps(model))).load()
        assert np.array_equal(predict(again), predict(model))
        assert again.schema_ == model.schema_
    again = pickle.loads(pickle.dumps(new.get_booster()))
    assert (again.params, again.evals_result) == (new.model_.params, new.evals_result())
