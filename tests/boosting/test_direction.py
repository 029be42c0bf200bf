"""Early stopping follows a user's metric the right way without being told."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics as sk

import boosting

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
SIGNAL = X[:, 0] + 0.5 * RNG.normal(size=400)
LABELS = {
    "reg:squarederror": SIGNAL,
    "count:poisson": np.floor(np.exp(SIGNAL)),
    "binary:logistic": (SIGNAL > 1) * 1,
    "multi:softprob": np.digitize(SIGNAL, [-0.5, 0.5]),
}
CASES = [
    ("reg:squarederror", lambda y, p: spearmanr(y, p)[0], True),
    ("reg:squarederror", lambda y, p: np.corrcoef(y, p)[0, 1], True),
    ("reg:squarederror", lambda y, p: -np.abs(y - p).mean(), True),
    ("reg:squarederror", lambda y, p: np.abs(y - p).max(), False),
    ("reg:squarederror", lambda y, p: abs((y - p).mean()), False),
    ("count:poisson", lambda y, p: sk.mean_poisson_deviance(y, p), False),
    ("binary:logistic", lambda y, p: 2 * sk.roc_auc_score(y, p) - 1, True),
    ("binary:logistic", lambda y, p: sk.recall_score(y, p > 0.3), True),
    ("binary:logistic", lambda y, p: -np.log(np.where(y, p, 1 - p)).mean(), False),
    ("multi:softprob", lambda y, p: sk.f1_score(y, p.argmax(axis=1), average="macro"), True),
    ("multi:softprob", lambda y, p: sk.log_loss(y, p), False),
]


@pytest.mark.parametrize(("objective", "metric", "maximize"), CASES)
def test_the_best_round_is_kept(objective, metric, maximize):
    y, best = LABELS[objective], max if maximize else min
    params = {"objective": objective, "eval_metric": metric, "early_stopping_rounds": 3}
    params |= {"max_depth": 4, "num_round": 8}
    model = boosting.train(params, X[:200], y[:200], eval_set=[(X[200:], y[200:])])
    (curve,) = model.evals_result["validation_0"].values()
    assert model.best_score == best(curve) and min(curve) < max(curve)
    result = boosting.cv(params, X, y, 2)
    assert result.best_score == best(*result.curves.values())


def test_a_metric_without_a_direction_needs_maximize():
    model = boosting.GBTRegressor(eval_metric=lambda y, p: (p - y).mean(), early_stopping_rounds=2)
    with pytest.raises(ValueError, match="Set maximize"):
        model.fit(X, SIGNAL, eval_set=[(X, SIGNAL)])
    model.set_params(maximize=True).fit(X, SIGNAL, eval_set=[(X, SIGNAL)])
    assert model.best_score == max(*model.evals_result()["validation_0"].values())
