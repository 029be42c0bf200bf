from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from scipy.special import expit, logit, softmax
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import pipeline.blend.stage
from boosting.metrics import get_metric
from pipeline import UserError
from pipeline.blend.options import checked_blend
from pipeline.blend.stage import blend_models
from pipeline.config import compose
from pipeline.data.target import Target
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import Scorer
from pipeline.folds.stage import Fold, FoldPlan
from pipeline.settings.blend import METHODS, Blend

ROWS, TEST_ROWS = 900, 200
TASKS = {"binary": "logloss", "multiclass": "logloss", "regression": "rmsle", "ranking": "ndcg@5"}
base_settings = cache(lambda: compose(["competition=otto", "model=gbt", "cache_gb=0"]))


def make_plan(kind="plain", count=ROWS):
    """Runs of ten rows are queries, and stay whole."""
    rows = np.arange(count)
    if kind == "ordered":
        parts = np.array_split(rows, 5)
        return FoldPlan([Fold(rows[: part[0]], part) for part in parts[1:]], rows, is_ordered=True)
    if kind == "lone":
        inner = Fold(rows[:300], rows[300:600])
        return FoldPlan([Fold(rows[:600], rows[600:])], rows, inner=inner)
    numberings = [rows // 10 % 3, rows // 30 % 3][: 1 + (kind == "repeated")]
    folds = [Fold(rows[each != n], rows[each == n]) for each in numberings for n in range(3)]
    return FoldPlan(folds, rows, len(numberings))


class World:
    """Members that see one signal through independent noise."""

    def __init__(self, task, metric=None, plan="plain", noises=(1, 1, 3), count=ROWS, signal=2):
        random, total = np.random.default_rng(0), count + TEST_ROWS
        self.task, self.metric = task, metric or TASKS[task]
        self.plan, self.count = make_plan(plan, count), count
        shape = (total, 3) if task == "multiclass" else (total,)
        truth = signal * random.normal(size=shape)
        link, labels, classes = np.asarray, np.digitize(truth, [1, 2]).astype(float), None
        if task == "binary":
            link, classes = expit, pd.Index([0, 1])
            labels = (random.random(total) < expit(truth)).astype(int)
        elif task == "multiclass":
            link, classes = lambda margins: softmax(margins, axis=1), pd.Index([0, 1, 2])
            labels = (truth + random.gumbel(size=shape)).argmax(axis=1)
        elif task == "regression":
            link, labels = lambda values: np.exp(values / 2), np.exp(truth / 2)
        query = np.arange(count) // 10 if task == "ranking" else None
        self.target = Target(labels[:count], classes, query=query)
        self.columns = [link(truth + noise * random.normal(size=shape)) for noise in noises]

    @property
    def scorer(self):
        return Scorer(get_metric(self.metric), self.target, self.plan)

    def members(self, test=slice(None)):
        splits = self.plan.validated
        return {
            f"m{n}": Predictions([column[f.valid] for f in splits], column[self.count :][test])
            for n, column in enumerate(self.columns)
        }

    def blend(self, method="auto", test=slice(None), cache_gb=0, **options):
        base, name = base_settings(), self.metric if isinstance(self.metric, str) else "mine.py:f"
        query = "q" if self.task == "ranking" else None
        competition = replace(base.competition, task=self.task, metric=name, query=query)
        changes = {"competition": competition, "cache_gb": cache_gb, "presets": {}}
        settings = replace(base, blend=Blend(method, **options), **changes)
        return blend_models(self.members(test), self.scorer.settled(settings), settings)

    def score(self, *args, **options):
        return self.scorer(self.blend(*args, **options).predictions).cv

    def member_scores(self):
        return [self.scorer(member).cv for member in self.members().values()]

    def shuffle_labels(self, rows):
        values = self.target.values.copy()
        values[rows] = np.random.default_rng(1).permutation(values[rows])
        self.target = replace(self.target, values=values)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", METHODS)
def test_blends_beat_their_members_and_treat_test_rows_apart(task, method):
    world = World(task, noises=(1, 1, 1.2))
    if (task, method) == ("ranking", "geometric"):
        with pytest.raises(UserError, match="need positive predictions"):
            world.blend(method)
        return
    whole = world.blend(method)
    sign = -1 if world.scorer.metric.maximize else 1
    assert sign * world.scorer(whole.predictions).cv < min(sign * s for s in world.member_scores())
    assert sum(whole.weights.values()) == pytest.approx(1)
    for rows in (slice(3), slice(0)):
        part = world.blend(method, test=rows).predictions.test
        assert part.shape == whole.predictions.test[rows].shape
        np.testing.assert_allclose(part, whole.predictions.test[rows], rtol=1e-12)
    if task == "multiclass":
        np.testing.assert_allclose(whole.predictions.test.sum(axis=1), 1)


@pytest.mark.parametrize("plan", ["plain", "repeated", "ordered", "lone"])
@pytest.mark.parametrize(
    ("task", "method", "options"),
    [
        ("binary", "hill_climb", {"calibrate": "isotonic", "threshold": "fit"}),
        ("multiclass", "stack", {"levels": [["linear", "weights"]], "calibrate": "platt"}),
        ("regression", "stack", {"levels": ["gbt"], "clip": "target"}),
        ("ranking", "weights", {}),
    ],
)
def test_no_fold_is_shaped_by_its_own_labels(plan, task, method, options):
    world = World(task, plan=plan)
    before = world.blend(method, fallback=False, **options).predictions
    scored = 0 if plan == "lone" else 1
    rows = world.plan.folds[scored].valid
    world.shuffle_labels(np.arange(rows[0], ROWS) if plan == "ordered" else rows)  # Later ones too.
    after = world.blend(method, fallback=False, **options).predictions
    np.testing.assert_array_equal(before.valid[scored], after.valid[scored])
    assert np.array_equal(before.test, after.test) == (plan == "lone")


def test_the_first_forward_fold_gets_a_threshold_from_other_labels_than_its_own():
    world = World("binary", "f1", "ordered", noises=[0.3])
    world.columns = [expit(logit(world.columns[0]) - 6)]
    before = world.blend(threshold="fit").predictions
    assert world.scorer(before).folds[0] > 0.7
    world.shuffle_labels(world.plan.folds[0].valid)
    np.testing.assert_array_equal(
        before.valid[0], world.blend(threshold="fit").predictions.valid[0]
    )


def test_labels_within_a_gap_are_not_used():
    world = World("binary", plan="ordered")
    folds = [Fold(fold.train[:-100], fold.valid) for fold in world.plan.folds]
    world.plan = replace(world.plan, folds=folds)
    before = world.blend("weights", fallback=False).predictions.valid[-1]
    world.shuffle_labels(folds[-2].valid[-100:])
    np.testing.assert_array_equal(
        before, world.blend("weights", fallback=False).predictions.valid[-1]
    )


def test_a_lone_fold_has_no_say_in_the_choice():
    world = World("binary", plan="lone", noises=(0.1, 9, 9))
    world.columns[1][600:ROWS] = world.target.values[600:]
    assert world.blend("mean").method == "m0 alone"


@pytest.mark.parametrize("method", ["auto", "weights", "hill_climb", "stack"])
def test_noise_scores_as_chance(method):
    world = World("binary", "auc", noises=[1] * 12, signal=0)
    error = np.sqrt(1 / (3 * ROWS))  # of an AUC by chance
    assert world.score(method, fallback=False) < 0.5 + 2 * error
    world.metric = "logloss"
    assert world.score(method, fallback=False) > np.log(2) - 0.002


def test_unfitted_blends_match_their_definitions():
    world = World("binary", "auc")
    columns = np.array(world.columns)
    seen, test = columns[:, :ROWS], columns[:, ROWS:]
    blend = lambda method: world.blend(method, fallback=False).predictions.test  # noqa: E731
    np.testing.assert_allclose(blend("mean"), test.mean(axis=0))
    np.testing.assert_allclose(blend("geometric"), expit(logit(test).mean(axis=0)))
    ranks = [[rankdata([value, *s])[0] for value in t] for s, t in zip(seen, test, strict=True)]
    np.testing.assert_allclose(blend("rank"), np.mean(ranks, axis=0) / ROWS, atol=2 / ROWS)


@pytest.mark.parametrize(("metric", "curve"), [("rmse", np.asarray), ("rmsle", np.log1p)])
@pytest.mark.parametrize(("method", "tolerance"), [("weights", 2e-3), ("hill_climb", 0.03)])
def test_weights_match_weighted_least_squares(metric, curve, method, tolerance):
    world = World("regression", metric, noises=(0.5, 1, 1))
    weight = np.random.default_rng(0).choice([0, 1, 20.0], ROWS)
    world.target = replace(world.target, weight=weight)
    inputs = (curve(world.columns)[:, :ROWS] * np.sqrt(weight)).T
    actual = curve(world.target.values) * np.sqrt(weight)
    expected = nnls(np.vstack([inputs, [1e6] * 3]), np.append(actual, 1e6))[0]
    found = world.blend(method, fallback=False).weights
    np.testing.assert_allclose(list(found.values()), expected, atol=tolerance)


def test_logit_weights_and_platt_match_logistic_regression():
    world = World("binary", noises=(1, 1.5))
    margins, labels = logit(world.columns).T, world.target.values
    model = LogisticRegression(C=1e9, fit_intercept=False).fit(margins[:ROWS], labels)
    expected = model.predict_proba(margins[ROWS:])[:, 1]
    np.testing.assert_allclose(world.blend("weights").predictions.test, expected, atol=2e-3)
    world.columns, margins = world.columns[:1], margins[:, :1]
    expected = LogisticRegression().fit(margins[:ROWS], labels).predict_proba(margins[ROWS:])[:, 1]
    np.testing.assert_allclose(world.blend(calibrate="platt").predictions.test, expected, atol=5e-3)


@pytest.mark.parametrize("levels", [[], ["gbt"], [["linear", "gbt"], "mean"], [{"like": "linear"}]])
def test_a_stack_uses_a_member_that_confuses_classes(levels):
    world = World("multiclass", noises=(2, 0.5))
    world.columns[1] = np.roll(world.columns[1], 1, axis=1)
    assert world.score("stack", levels=levels) < world.score("weights") - 0.05


def test_the_best_member_is_used_where_the_blend_is_worse():
    world = World("binary", noises=(5, 0.1, 5))
    blended = world.blend("mean")
    assert (blended.method, blended.weights) == ("m1 alone", {"m0": 0, "m1": 1, "m2": 0})
    np.testing.assert_array_equal(blended.predictions.test, world.columns[1][ROWS:])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_users_metric_may_point_either_way(sign):
    world = World("regression", lambda y, p: sign * np.abs(y - p).mean(), noises=(4, 0.2, 0.2))
    weights = world.blend().weights
    assert weights["m0"] < 0.05 < 0.3 < weights["m1"]


def test_the_score_is_that_of_the_decisions():
    world = World("binary", "f1", noises=[0.3])
    world.columns = [expit(logit(world.columns[0]) - 3)]
    blended = world.blend()
    assert blended.method == "m0 alone, thresholded"
    assert 0.01 < blended.threshold < 0.1
    decided = blended.predictions.test > 0.5
    np.testing.assert_array_equal(decided, world.columns[0][ROWS:] > blended.threshold)
    pairs = zip(world.plan.folds, blended.predictions.valid, strict=True)
    scores = [metrics.f1_score(world.target.values[f.valid], p > 0.5) for f, p in pairs]
    assert world.score() == pytest.approx(np.mean(scores))
    assert world.score() > world.score(threshold="none") + 0.3
    decided = world.blend(threshold=0.2).predictions.test > 0.5
    np.testing.assert_array_equal(decided, world.columns[0][ROWS:] > 0.2)


def test_class_offsets_and_ratings_undo_a_bias():
    world = World("multiclass", "f1", noises=[0.3])
    world.columns = [softmax(np.log(world.columns[0]) + np.array([3, 0, 0]), axis=1)]
    assert world.score() > world.score(threshold="none") + 0.1
    world = World("regression", "kappa", noises=[0.3])
    world.target = Target(np.digitize(np.log(world.target.values), [-0.5, 0, 0.5]).astype(float))
    world.columns = [1.5 + 0.4 * np.log(world.columns[0])]
    assert world.score() > world.score(threshold="none") + 0.2
    assert set(world.blend().predictions.test) == {0, 1, 2, 3}


def test_clipping():
    world = World("regression", noises=[1])
    world.columns[0] -= 0.5
    test = world.columns[0][ROWS:]
    np.testing.assert_array_equal(world.blend().predictions.test, test.clip(0))
    np.testing.assert_array_equal(world.blend(clip=[1, 2]).predictions.test, test.clip(1, 2))
    world.metric = "rmse"
    np.testing.assert_array_equal(world.blend().predictions.test, test)


def test_threads_change_nothing():
    world, results = World("multiclass", noises=[1] * 4, count=6000), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(world.blend("stack").predictions.test)
    np.testing.assert_array_equal(*results)


def test_only_an_unchanged_blend_comes_from_the_cache(monkeypatch):
    world = World("binary")
    first = world.blend(cache_gb=1).predictions.test
    monkeypatch.setattr(pipeline.blend.stage._Blender, "blend", lambda *_: "computed")
    np.testing.assert_array_equal(world.blend(cache_gb=1).predictions.test, first)
    assert world.blend("rank", cache_gb=1) == "computed"
    assert world.blend(test=slice(5), cache_gb=1) == "computed"
    world.shuffle_labels(np.arange(50))
    assert world.blend(cache_gb=1) == "computed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "stak"}, "Did you mean 'stack'"),
        ({"levels": ["linear"]}, "is for blend=stack"),
        ({"method": "stack", "levels": ["boostng"]}, "blend.levels"),
        ({"method": "stack", "levels": [[]]}, "at least one"),
        ({"calibrate": "platt"}, "for classification"),
        ({"threshold": 0.3}, "for a binary task"),
        ({"clip": [2, 1]}, "blend.clip must be"),
        ({"train": False}, "needs blend.runs"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(UserError, match=message):
        World("regression").blend(**options)


def test_a_model_that_is_also_stored_counts_once():
    world = World("binary")
    world.columns[2] = world.columns[0]
    assert world.blend("mean", runs="all").weights == {"m0": 0.5, "m1": 0.5}


@pytest.mark.parametrize("plan", ["plain", "ordered", "lone"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_constant_perfect_and_repeated_members(task, plan):
    world = World(task, plan=plan)
    labels = np.resize(world.target.values, ROWS + TEST_ROWS)
    perfect = np.eye(3)[labels] if task == "multiclass" else labels.astype(float)
    constant = np.full_like(perfect, 1 / 3)
    for world.columns in ([constant, constant], [perfect, perfect, constant]):
        for method in METHODS:
            blended = world.blend(method, fallback=False, calibrate="isotonic").predictions
            assert all(np.isfinite(each).all() for each in (*blended.valid, blended.test))


def test_a_presets_blend_yields_to_the_users():
    base = base_settings()
    own = {"blend": {"method": "stack", "levels": ["weights"], "clip": [0.1, 0.9]}}
    settings = replace(base, model={}, presets={base.preset.name: own})
    merged = checked_blend(replace(settings, blend=Blend(clip="none")))
    assert merged == Blend("stack", levels=["weights"], clip="none")
    assert checked_blend(replace(settings, blend=Blend("mean"))) == Blend("mean")
