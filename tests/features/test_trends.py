"""What is learnt from past labels must mean the same early and late."""

import numpy as np
import pandas as pd
import pytest

from features import Labels, class_distances, target_encode, target_encode_children
from features.encoders.target_encoding import Items, _eras, encode_items

ROWS = 6000
TIME = np.arange(ROWS) / ROWS


def naive(codes, owners, labels, smoothing):
    times = np.sort(labels.known[labels.visible])
    eras = np.searchsorted(times[_eras(times)[:-1]], labels.known, side="right")[owners]
    values = labels.values[owners, None]
    if len(labels.classes or ()) > 2:
        values = 1.0 * (values == np.arange(len(labels.classes)))
    encoded = np.full(values.shape, np.nan)
    for item, row in enumerate(owners):
        allowed = labels.visible & (labels.known < labels.cutoff[row])
        if labels.visible[row] and labels.groups is not None:
            allowed &= labels.inner_folds != labels.inner_folds[row]
        allowed, scores = allowed[owners], np.zeros(values.shape)
        for era in np.unique(eras[allowed]):
            own = values[chosen := allowed & (eras == era)]
            scores[chosen] = (own - own.mean(0)) / np.where(np.ptp(own, axis=0), own.std(0), np.inf)
        if allowed.any():
            same = scores[allowed & (codes == codes[item])]
            encoded[item] = same.sum(0) / (len(same) + smoothing) if len(same) else 0
    return encoded


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(("grouped", "smoothing"), [(False, 0), (True, 2.5)])
def test_eras_agree_with_the_rule(classes, grouped, smoothing):
    random = np.random.default_rng(classes)
    target = random.integers(classes, size=300) * 1.0 if classes else 1e9 + random.normal(size=300)
    target[random.random(300) < 0.2] = np.nan
    cutoff = random.integers(40, size=300)
    labels = Labels.of(
        target,
        classes=range(classes) or None,
        groups=random.integers(30, size=300) if grouped else None,
        cutoff=cutoff,
        known=cutoff + random.choice([0, 2], 300),
    )
    codes, owners = random.integers(25, size=500), np.sort(random.integers(300, size=500))
    spans = (np.searchsorted(owners, np.arange(300), side) for side in ("left", "right"))
    encoded = np.empty((len(labels.output_names), 500), np.float32)
    encode_items(Items(codes.astype(np.int32), 25, *spans), labels, smoothing, encoded)
    np.testing.assert_allclose(encoded.T, naive(codes, owners, labels, smoothing), atol=1e-5)


def trending(shape, effect, random):
    signal = effect + random.normal(size=ROWS)
    return {
        "rising": signal + 20 * TIME,
        "compounding": np.exp(0.3 * signal + 5 * TIME),
        "jumping": signal - 10 * (TIME > 0.4),
        "rate": 1.0 * (signal + 2 * TIME > 1),
    }[shape]


def assert_steady(encoded, effect):
    early, late = slice(ROWS // 5, 2 * ROWS // 5), slice(4 * ROWS // 5, None)
    assert abs(encoded[late].mean() - encoded[early].mean()) < 0.4 * encoded[early].std()
    assert 0.6 < encoded[late].std() / encoded[early].std() < 1.7
    assert np.corrcoef(encoded[early.start :], effect[early.start :])[0, 1] > 0.7


@pytest.mark.parametrize("shape", ["rising", "compounding", "jumping", "rate"])
@pytest.mark.parametrize("turnover", [0, 500])
def test_target_means_ignore_a_trend(shape, turnover):
    random = np.random.default_rng(0)
    shop = random.integers(50, size=ROWS) + (turnover * TIME).astype(int)
    effect = np.tile([-1.0, 1.0], 300)[shop]
    labels = Labels.of(trending(shape, effect, random), known=TIME)
    table = pd.DataFrame({"shop": shop, "row": range(ROWS)})
    assert_steady(target_encode(table, labels, "shop", 2).to_numpy()[:, 0], effect)
    children = target_encode_children(table, labels, table, "row", "shop", "excess", 2)
    assert_steady(children.to_numpy()[:, 0], effect)


def test_a_new_category_reads_the_same_at_any_time():
    labels = Labels.of(100 * TIME, known=TIME)
    assert not target_encode(pd.DataFrame({"new": range(ROWS)}), labels, "new")[1:].any(axis=None)


def test_neighbours_do_not_close_in_as_history_grows():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((ROWS, 2)))
    labels = Labels.of(trending("rising", 0, random), known=TIME)
    found = class_distances(table, labels, neighbours=8, space="raw", shares=True)
    early, late = found[ROWS // 10 : ROWS // 5].mean(), found[-ROWS // 10 :].mean()
    np.testing.assert_allclose([early, late], [[1, 0], [1, 0]], atol=0.1)
