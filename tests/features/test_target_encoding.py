import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import TargetEncoder

from features import Labels, target_encode
from features.encoders.target_encoding import Items, encode_items


def naive(codes, owners, labels, smoothing):
    values = labels.values[owners]
    wide = labels.classes is not None and len(labels.classes) > 2
    targets = values[:, None] == np.arange(len(labels.classes)) if wide else values[:, None]
    encoded, prior = np.full((2, *targets.shape), np.nan)
    for item, row in enumerate(owners):
        allowed = labels.visible
        if labels.visible[row] and (labels.known is None or labels.groups is not None):
            allowed &= labels.inner_folds != labels.inner_folds[row]
        if labels.known is not None:
            allowed &= labels.known < labels.cutoff[row]
        if (allowed := allowed[owners]).any():
            encoded[item] = prior[item] = targets[allowed].mean(axis=0)
            if len(same := targets[allowed & (codes == codes[item])]):
                encoded[item] = (same.sum(0) + smoothing * prior[item]) / (len(same) + smoothing)
    return encoded, prior


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("smoothing", [0, 2.5])
def test_items_agree_with_the_rule(classes, grouped, dated, smoothing):
    random = np.random.default_rng(classes)
    target = random.integers(classes, size=80) * 1.0 if classes else random.normal(size=80)
    target[random.random(80) < 0.2] = np.nan
    cutoff = random.choice([*range(9), np.nan], 80)
    times = {"cutoff": cutoff, "known": cutoff + random.choice([0, 0, 2, np.nan], 80)}
    groups = random.integers(15, size=80) if grouped else None
    labels = Labels.of(
        target, classes=range(classes) or None, groups=groups, **(times if dated else {})
    )
    codes, owners = random.integers(25, size=200), np.sort(random.integers(80, size=200))
    spans = (np.searchsorted(owners, np.arange(80), side) for side in ("left", "right"))
    encoded = np.empty((len(labels.output_names), 200), np.float32)
    prior = encode_items(
        Items(codes.astype(np.int32), 25, *spans), labels, smoothing, encoded, False
    )
    found = encoded.T, prior.T[owners]
    np.testing.assert_allclose(found, naive(codes, owners, labels, smoothing), atol=1e-6)
    found = target_encode(pd.DataFrame({"a": codes[:80]}), labels, "a", smoothing, detrend=False)
    assert list(found) == [f"a_{suffix}" for suffix in labels.output_names]
    expected, _ = naive(codes[:80], np.arange(80), labels, smoothing)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float", "str", "category"])
def test_unlabelled_rows_agree_with_scikit_learn(dtype):
    random = np.random.default_rng(0)
    numbers = pd.DataFrame({"a": random.choice([*range(60), np.nan, np.nan], 300)})
    target = pd.Series(random.choice(list("xyz"), 200))
    expected = TargetEncoder(smooth=10).fit(numbers[:200], target).transform(numbers[200:])
    found = target_encode(numbers.astype(dtype), target.reindex(range(300)), ["a"])
    assert list(found) == ["a_target_x", "a_target_y", "a_target_z"]
    np.testing.assert_allclose(found[200:], expected, rtol=1e-6)


def test_crosses_encode_the_combined_value():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.choice(list("pqr"), (90, 3)), columns=list("abc")).assign(n=1)
    target = random.normal(size=90)
    found = target_encode(table, target, crosses=2)
    names = ["a", "b", "c", "a_x_b", "a_x_c", "b_x_c"]
    assert list(found) == [f"{name}_target" for name in names]
    joined = target_encode(pd.DataFrame({"ac": table["a"] + table["c"]}), target)
    np.testing.assert_array_equal(found["a_x_c_target"], joined["ac_target"])
    assert target_encode(table, target, [["a", "c"]]).equals(found[["a_x_c_target"]])


def test_noise_scores_as_chance_and_does_not_fool_training():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(10_000, size=(30_000, 2)), columns=["a", "b"])
    target, train = random.integers(2, size=30_000), np.arange(30_000) < 20_000
    features = target_encode(table, Labels.of(target).only(train), ["a", "b"], crosses=2).to_numpy()
    model = HistGradientBoostingClassifier(max_iter=20, max_depth=4, early_stopping=False)
    predicted = model.fit(features[train], target[train]).predict_proba(features)[:, 1]
    assert roc_auc_score(target[~train], predicted[~train]) == pytest.approx(0.5, abs=0.02)
    assert log_loss(target[train], predicted[train]) > np.log(2) - 0.01


def test_mistakes():
    table = pd.DataFrame({"shop": [1, 2]})
    with pytest.raises(ValueError, match="no text or category columns"):
        target_encode(table, [0, 1])
    with pytest.raises(ValueError, match="did you mean 'shop'"):
        target_encode(table, [0, 1], ["shops"])
    with pytest.raises(ValueError, match="smoothing"):
        target_encode(table, [0, 1], "shop", smoothing=-1)
    with pytest.raises(ValueError, match="between 0 and 1"):
        encode_items(Items(np.array([0, 2]), 2, [], []), Labels.of([0, 1]), 1, np.empty((1, 2)))
    wide = pd.DataFrame(np.zeros((100, 60)), columns=[f"c{place}" for place in range(60)])
    with pytest.raises(ValueError, match="over the limit of 4 GiB"):
        target_encode(wide, np.zeros(100), list(wide), crosses=30)
