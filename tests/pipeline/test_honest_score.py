"""No choice is made on the fold that it is scored on."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import boosting
from boosting.metrics import get_metric
from pipeline.blend.stage import blend_models
from pipeline.data.target import Target
from pipeline.evaluation.comparison import Candidates
from pipeline.evaluation.nested_selection import best, held_out_score, selection_folds, unless_luck
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import Scorer
from pipeline.executors.local import LOCAL
from pipeline.folds.stage import Fold, FoldPlan
from pipeline.models.specs import choose_models
from pipeline.models.stage import train_model
from pipeline.search.ablation import Ablator
from pipeline.settings.search import Ablation


def noise(seed, rows=120, columns=6):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(id=range(rows), y=random.permutation(rows) % 2)


def shuffled_scorer(labels, metric="auc"):
    rows = np.arange(len(labels))
    folds = [Fold(rows[rows % 5 != n], rows[rows % 5 == n]) for n in range(5)]
    return Scorer(get_metric(metric), Target(labels, pd.Index([0, 1])), FoldPlan(folds, rows))


def by_fold(scorer, values):
    return [values[fold.valid] for fold in scorer.plan.validated]


def test_selection_folds_share_no_row_with_their_fold(toy):
    plan = toy(noise(0), cv={"scheme": "plain", "n_folds": 4, "repeats": 3}).plan
    for number, fold in enumerate(plan.folds):
        rows = np.concatenate([plan.folds[n].valid for n in selection_folds(plan, number)])
        assert sorted(rows) == sorted(fold.train)
    lone = toy(noise(0), cv={"scheme": "column", "column": "CASE WHEN x5 > 1 THEN 0 END"}).plan
    assert [lone.validated[n] for n in selection_folds(lone, 0)] == [lone.inner]


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
def test_a_fold_stops_where_the_others_of_its_repeat_would(toy, booster):
    table = noise(1).eval("y = x0 * x1 + 0.3 * x2 + x5")
    gbt = {"booster": booster, "eta": 0.3, "num_round": 30, "early_stopping_rounds": 30}
    cv = {"scheme": "plain", "n_folds": 3, "repeats": 2}
    experiment = toy(table.drop(columns="x5"), table[:9].drop(columns=["y", "x5"]), cv=cv, gbt=gbt)
    spec, folds = choose_models(experiment.settings)["gbt"], experiment.plan.folds
    member = train_model("gbt", spec, experiment.dataset(spec.groups), experiment.cache)

    def engine(splits, **changes):
        return boosting.cv(spec.params | changes, table.iloc[:, :5], table["y"], splits)

    rounds = []
    for number, fold in enumerate(folds):
        others = [folds[n] for n in range(6) if n != number and n // 3 == number // 3]
        rounds.append(engine(others).best_iteration + 1)
        expected = engine([fold], num_round=rounds[-1], early_stopping_rounds=0).fold_predictions
        np.testing.assert_allclose(member.predictions.valid[number], expected[0], atol=1e-6)
    assert len(set(rounds)) > 1
    np.testing.assert_allclose(member.predictions.test, engine(folds).predict(table.iloc[:9, :5]))


@pytest.mark.parametrize("metric", ["auc", "f1", "logloss"])
def test_a_member_that_knows_one_fold_gains_nothing_there(toy, metric):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 500)
    scorer = shuffled_scorer(labels, metric)
    columns = expit(0.4 * (2 * labels - 1) + random.normal(size=(3, 500)))
    columns[2] = np.where(np.arange(500) % 5, random.random(500), 0.01 + 0.98 * labels)
    members = {f"m{n}": Predictions(by_fold(scorer, c), c[:0]) for n, c in enumerate(columns)}
    roles = {"task": "binary", "metric": metric}
    settings = toy(noise(0), competition=roles, blend={"method": "weights"}).settings
    final = blend_models(members, scorer, settings).predictions.valid[0]
    assert roc_auc_score(labels[::5], final) < 0.9


def test_the_first_forward_fold_is_not_left_to_a_useless_member(toy):
    random, rows = np.random.default_rng(0), np.arange(400)
    labels = random.normal(size=400)
    folds = [Fold(rows[:start], rows[start : start + 100]) for start in (100, 200, 300)]
    scorer = Scorer(get_metric("rmse"), Target(labels), FoldPlan(folds, rows, is_ordered=True))
    columns = labels + random.normal(size=(3, 400)) * [[1], [1], [30]]
    members = {f"m{n}": Predictions(by_fold(scorer, c), c[:0]) for n, c in enumerate(columns)}
    settings = toy(noise(0), blend={"method": "auto"}).settings
    assert max(scorer(blend_models(members, scorer, settings).predictions).folds) < 0.9


def test_choosing_among_learners_of_noise_scores_as_chance():
    """Each is linear in its training labels, so a fold shares its luck with the other folds."""
    found = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        scorer = shuffled_scorer(np.arange(100) // 5 % 2)
        signs, valid = 2 * scorer.target.values - 1, []
        for x in random.normal(size=(6, 100, 30)):
            valid.append([x[f.valid] @ (signs[f.train] @ x[f.train]) for f in scorer.plan.folds])
        candidates = Candidates(scorer, valid.__getitem__)

        def choose(splits, candidates=candidates):
            return unless_luck(candidates, best(candidates, range(6), splits), 0, splits, 5)

        scores = [candidates.score(n) for n in range(6)]
        found.append([max(scores), held_out_score(candidates, choose)])
    winner, held_out = np.mean(found, axis=0)
    assert winner > 0.57 and abs(held_out - 0.5) < 0.025


def test_one_wild_prediction_does_not_pass_for_luck():
    random = np.random.default_rng(0)
    labels = random.normal(size=500)
    scorer = replace(shuffled_scorer(labels, "rmse"), target=Target(labels))
    columns = labels + random.normal(size=(2, 500))
    columns[0, 7] = 1e4
    candidates = Candidates(scorer, lambda number: by_fold(scorer, columns[number]))
    assert unless_luck(candidates, 1, 0, scorer.plan.tuning) == 1


@pytest.mark.parametrize("metric", ["auc", "aucpr", "logloss"])
@pytest.mark.parametrize(("signal", "method"), [(0, "mean"), (1, "m0 alone")])
def test_a_slight_lead_counts_only_where_something_was_learnt(toy, metric, signal, method):
    random = np.random.default_rng(0)
    scorer = shuffled_scorer(labels := random.integers(0, 2, 200), metric)
    good = expit(signal * (2 * labels - 1) + random.normal(size=200))
    columns = [good, np.where(np.arange(200) == (good * labels).argmax(), 0.01, good)]
    members = {f"m{n}": Predictions(by_fold(scorer, c), c[:0]) for n, c in enumerate(columns)}
    settings = toy(noise(0), competition={"task": "binary", "metric": metric}).settings
    assert blend_models(members, scorer, settings).method == method


def test_a_real_lead_is_kept():
    random = np.random.default_rng(0)
    scorer = shuffled_scorer(labels := random.integers(0, 2, 600))
    valid = [by_fold(scorer, gain * labels + random.normal(size=600)) for gain in (0.5, 0.2, 1.5)]
    candidates = Candidates(scorer, valid.__getitem__)

    def choose(splits):
        return unless_luck(candidates, best(candidates, range(3), splits), 0, splits, 2)

    assert held_out_score(candidates, choose) == candidates.score(2)


def test_an_ablation_is_not_credited_with_a_gain_that_only_the_scored_fold_shows(toy):
    table = noise(0, rows=400).eval("y = x0")
    cv = {"scheme": "column", "column": "CASE WHEN x5 > 0.5 THEN 0 END"}
    features = {"extra": {"step": "derive", "args": {"columns": {"z": "x1"}}}}
    experiment = toy(table, cv=cv, features=features)
    errors = np.random.default_rng(0).normal(size=400)

    def validate(data, *_):
        sizes = [1, 1] if "extra" in data.features.blocks else [0.1, 2]  # the fold; the inner split
        pairs = zip(data.plan.validated, sizes, strict=True)
        return [(table["y"].to_numpy() + size * errors)[split.valid] for split, size in pairs]

    data = experiment.dataset(["columns", "extra"])
    ablator, asked = (
        Ablator(data, experiment.scorer, validate, 0, LOCAL),
        Ablation(keep=["columns"]),
    )
    assert ablator.select(asked).without == ["extra"]
    assert ablator.held_out_score(asked) == ablator.score(ablator.everything) > 0.8


def test_the_stored_predictions_give_the_reported_score(run_shop, edit):
    edit("train", lambda table: table.assign(size=np.arange(len(table)) * 7 % 11 % 2))
    keys = ["competition.task=binary", "competition.metric=auc", "competition.files.sample=null"]
    result = run_shop(*keys, "model=[gbt,linear,decision_tree]")
    oof = result.oof.assign(y=np.arange(180) * 7 % 11 % 2)
    scores = [roc_auc_score(rows["y"], rows["size"]) for _, rows in oof.groupby("fold")]
    assert result.metrics["fold_scores"] == pytest.approx(scores)


@pytest.mark.parametrize("command", ["tune", "ablate"])
def test_searches_show_their_held_out_estimate(run_shop, capsys, command):
    tune = {"method": "grid", "space": {"eta": [0.2, 0.6]}}
    result = run_shop("gbt.eta=0.02", command=command, tune=tune)
    page = next(result.output_dir.glob("*.md")).read_text("utf-8").replace("\\", "")
    for text in (capsys.readouterr().out, page):
        assert re.search(rf"held-out estimate\W+{result.held_out_score:.5f}", text)
    assert result.held_out_score == pytest.approx(result.best_score)  # The gain is plain.
    assert command == "ablate" or result.best_score < result.current_score / 2
