from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from boosting.metrics import get_metric
from pipeline.data.target import Target
from pipeline.evaluation.comparison import Difference, fold_difference, paired_difference
from pipeline.evaluation.scores import Scorer
from pipeline.folds.plan import Fold, FoldPlan


def scorer_for(y, n_folds, repeats=1, metric="mae", query=None, is_ordered=False):
    rows, folds = np.arange(len(y)), []
    for repeat in range(repeats):
        order = np.random.default_rng(repeat).permutation(rows) if repeat else rows
        parts = np.array_split(order, max(n_folds, 2))[:n_folds]
        folds += [Fold(np.setdiff1d(rows, part), np.sort(part)) for part in parts]
    plan = FoldPlan(folds, rows, repeats, is_ordered)
    return Scorer(get_metric(metric), Target(y, query=query), plan)


def by_fold(scorer, predictions):
    return [predictions[fold.valid] for fold in scorer.plan.folds]


def least_squares(scorer, x):
    y = scorer.target.values
    return [x[f.valid] @ np.linalg.lstsq(x[f.train], y[f.train])[0] for f in scorer.plan.folds]


@pytest.mark.parametrize(("n_folds", "repeats"), [(1, 1), (2, 1), (5, 1), (3, 3)])
def test_a_noise_feature_does_not_help_and_a_real_one_does(n_folds, repeats):
    noise, signal = Counter(), Counter()
    for seed in range(40):
        random = np.random.default_rng(seed)
        x = random.normal(size=(600, 3))
        scorer = scorer_for(x @ [1, 0.6, 0] + random.normal(size=600), n_folds, repeats, "rmse")
        base = least_squares(scorer, x[:, :1])
        for verdicts, columns in ((noise, [0, 2]), (signal, [0, 1])):
            more = least_squares(scorer, x[:, columns])
            verdicts[paired_difference(scorer, more, base).verdict(maximize=False)] += 1
    assert noise["helps"] <= 2
    assert signal["helps"] >= 32


@pytest.mark.parametrize("kind", ["rows", "repeats", "queries", "time", "training"])
def test_the_interval_covers_a_true_zero_though_errors_come_in_clusters(kind):
    misses, cluster = 0, np.arange(800) // (10 if kind in ("queries", "time") else 1)
    if kind == "training":
        cluster = np.arange(800) // 160  # Each fold's model is off by an amount of its own.
    query = cluster if kind == "queries" else None
    n_folds = {"training": 5, "repeats": 2}.get(kind, 1)
    repeats = 4 if kind == "repeats" else 1
    scorer = scorer_for(np.zeros(800), n_folds, repeats, "mae", query, kind == "time")
    for seed in range(150):
        a, b = np.random.default_rng(seed).random((2, 800))[:, cluster]
        difference = paired_difference(scorer, by_fold(scorer, a), by_fold(scorer, b))
        misses += difference.verdict(maximize=False) != "noise"
    assert misses <= 12


def test_fold_scores_alone_give_students_interval():
    differences = np.array([0.3, 0.1, 0.25, -0.05])
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert fold_difference(differences)[1:] == pytest.approx(tuple(expected))
    assert fold_difference(differences[:1]).verdict(maximize=True) == "noise"


def test_equal_predictions_and_a_lone_positive():
    y = np.zeros(60)
    y[[3, 40]] = 1
    scorer = scorer_for(y, 2, metric="auc")
    a, b = (by_fold(scorer, each) for each in np.random.default_rng(0).random((2, 60)))
    assert paired_difference(scorer, a, a) == (0, 0, 0)
    assert np.isfinite(paired_difference(scorer, a, b)).all()


def test_the_verdict_follows_the_metrics_direction():
    assert [Difference(2, 1, 3).verdict(maximize) for maximize in (True, False)] == [
        "helps",
        "hurts",
    ]


def test_copies_of_a_row_within_its_group_do_not_narrow_the_interval():
    y, a, b = np.random.default_rng(0).normal(size=(3, 120))

    def interval(copies):
        scorer = scorer_for(y.repeat(copies), 1)
        plan = replace(scorer.plan, groups=np.arange(120).repeat(copies))
        valid = (by_fold(scorer, each.repeat(copies)) for each in (a, b))
        return paired_difference(replace(scorer, plan=plan), *valid)

    assert interval(50) == pytest.approx(interval(1))
