import numpy as np
import pytest
import xgboost

import boosting
from boosting.arrays import padded
from boosting.jit.team import assemble
from boosting.metrics import get_metric
from boosting.objectives.lambdamart import PairwiseDerivatives
from boosting.table.labels import Labels

OBJECTIVES = ["rank:pairwise", "rank:ndcg"]


def derive(params, y, qid, scores, training=None, threads=1):
    training = np.ones(len(y), bool) if training is None else training
    derivatives = PairwiseDerivatives(params.loss, Labels(y, None, qid), training)
    with assemble(threads) as team:
        derivatives(team, padded(scores[None, ::-1]))  # Nothing of an earlier call may linger.
        return np.array(derivatives(team, padded(scores[None])))[:, 0]


def naive_query(params, y, scores):
    order, top = np.argsort(-scores, kind="stable"), params.lambdarank_num_pair_per_sample
    gains = 2**y - 1 if params.ndcg_exp_gain else y
    discounts = 1 / np.log2(np.arange(len(y)) + 2)
    ideal = (np.sort(gains)[::-1] * discounts)[:top].sum()
    result, total = np.zeros((2, len(y))), 0.0
    for i in range(min(top, len(y))):
        for j in range(i + 1, len(y)):
            if y[order[i]] == y[order[j]]:
                continue
            worse, better = sorted(order[[i, j]], key=y.__getitem__)
            weight, gap = 1.0, scores[better] - scores[worse]
            if params.objective == "rank:ndcg":
                weight = (gains[better] - gains[worse]) * (discounts[i] - discounts[j]) / ideal
            if scores.min() != scores.max():
                weight /= abs(gap) + 0.01
            wrong = np.exp(-np.logaddexp(0, gap))
            curvature = 2 * max(wrong * (1 - wrong), 1e-16) * weight
            result[:, better] += -wrong * weight, curvature
            result[:, worse] += wrong * weight, curvature
            total += 2 * wrong * weight
    return result * (np.log1p(total) / np.log(2) / total if total else 1)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    ("top", "exp_gain", "spread", "decimals"),
    [(32, True, 1, 9), (32, True, 0, 0), (3, False, 1, 0), (500, True, 2, 1), (32, True, 300, 0)],
)
def test_derivatives_match_a_loop_over_pairs(objective, top, exp_gain, spread, decimals):
    rng = np.random.default_rng(top)
    sizes = [1, 2, 3, 8, 15, 16, 17, 33, 48, 70, 140]
    qid = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    y = np.where(qid == 4, 0.0, rng.integers(0, 4, len(qid)))
    scores = 1000 + (spread * rng.normal(size=len(y))).round(decimals)
    training = (rng.random(len(y)) < 0.8) | (qid < 7)
    params = boosting.Params.parse(
        {"objective": objective, "lambdarank_num_pair_per_sample": top, "ndcg_exp_gain": exp_gain}
    )
    found = derive(params, y, qid, scores, training)
    expected = np.zeros_like(found)
    for query in range(len(sizes)):
        rows = np.flatnonzero((qid == query) & training)
        expected[:, rows] = naive_query(params, y[rows], scores[rows])
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=1e-6)
    assert not found[:, np.flatnonzero(~training)].any()


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_threads_do_not_change_a_bit(objective):
    rng = np.random.default_rng(0)
    qid = (rng.random(30_000) ** 3 * 400).astype(int)
    given = rng.integers(0, 5, len(qid)).astype(float), qid, rng.normal(size=len(qid))
    params = boosting.Params.parse({"objective": objective})
    np.testing.assert_array_equal(derive(params, *given), derive(params, *given, threads=3))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_queries_of_one_label_have_no_derivatives(objective):
    qid = np.arange(20) // 5
    params = boosting.Params.parse({"objective": objective})
    assert not derive(params, qid.astype(float), qid, np.arange(20.0)).any()


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    ("extra", "weighted"),
    [
        ({}, False),
        ({}, True),
        ({"lambdarank_num_pair_per_sample": 4, "ndcg_exp_gain": False}, False),
    ],
)
def test_training_matches_xgboost(objective, extra, weighted):
    rng = np.random.default_rng(1)
    group = np.append(rng.integers(1, 90, 60), [700, 1500])
    X = rng.integers(0, 6, (group.sum(), 5)).astype(float)
    y = np.clip((X[:, 0] + X[:, 1] * X[:, 2] / 4 + 2 * rng.normal(size=len(X))) // 3, 0, 3)
    weight = rng.uniform(1, 9, len(group)) if weighted else None
    params = {"objective": objective, "max_depth": 3, "base_score": 0, "nthread": 1, **extra}
    matrix = xgboost.DMatrix(X, y, group=group, weight=weight, nthread=1)
    expected = xgboost.train(params, matrix, 8).predict(matrix)
    model = boosting.train(params, X, y, group=group, weight=weight, num_round=8)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-4)


def test_a_fold_learns_what_its_training_rows_alone_would():
    rng = np.random.default_rng(2)
    X, qid = rng.integers(0, 6, (900, 4)).astype(float), rng.integers(0, 30, 900)
    y = (X[:, 0] + rng.integers(0, 4, 900)) // 3
    train, valid = np.flatnonzero(qid % 3), np.flatnonzero(qid % 3 == 0)
    params = {"objective": "rank:ndcg", "num_round": 5, "max_depth": 2, "eval_metric": "ndcg@5"}
    result = boosting.cv(params, X, y, [(train, valid)], qid=qid)
    alone = boosting.train(params, X[train], y[train], qid=qid[train]).predict(X[valid])
    np.testing.assert_allclose(result.oof[valid], alone, atol=1e-5)
    score = get_metric("ndcg@5")(y[valid], alone, qid=qid[valid])
    assert result.curves["ndcg@5"][-1] == pytest.approx(score)
