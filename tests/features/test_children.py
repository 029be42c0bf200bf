import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from features import Labels, Source, target_encode_children
from tests.features.worlds import DAY, eligible, world

STATISTICS = ["mean", "max", "min", "excess", "top2", "bottom1"]


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("classes", [None, [0, 1], [0, 1, 2]])
@pytest.mark.parametrize("column", [["code"], ["code", "large"]])
def test_agrees_with_a_loop_over_parents(dated, classes, column):
    table, source = world(0, parents=30, children=120, keys=15)
    source = source.dropna(subset="code").assign(large=lambda rows: rows["y"] > 0)
    target = np.random.default_rng(0).integers(len(classes or range(9)), size=30).astype(float)
    target[-5:] = np.nan
    times = {"known": table["at"] + 3 * DAY, "cutoff": table["at"]} if dated else {}
    labels = Labels.of(target, classes=classes, **times)
    result = target_encode_children(
        table,
        labels,
        Source(source, "at"),
        "key",
        [column],
        STATISTICS,
        3,
        cutoff="at",
        detrend=False,
    )
    bags = [set(map(tuple, eligible(source, row)[column].values)) for row in table.itertuples()]
    outputs = {"": target}
    if len(classes or []) > 2:
        outputs = {f"_{each}": target == each for each in classes}
    for suffix, values in outputs.items():
        for row, bag in enumerate(bags):
            others = (labels.inner_folds != labels.inner_folds[row]) | np.isnan(target[row])
            allowed = labels.visible & (labels.known < labels.cutoff[row] if dated else others)
            seen = [
                (code, values[other]) for other in np.flatnonzero(allowed) for code in bags[other]
            ]
            expected = [np.nan, np.nan, np.nan, 0, np.nan, np.nan]
            if seen and bag:
                prior = np.mean([label for _, label in seen])
                own = ([label for code, label in seen if code == mine] for mine in bag)
                means = np.sort([(sum(each) + 3 * prior) / (len(each) + 3) for each in own])
                expected = [means.mean(), means[-1], means[0], (means - prior).sum()]
                expected += [means[-2:].mean(), means[0]]
            names = [f"{'_x_'.join(column)}_target{suffix}_{name}" for name in STATISTICS]
            np.testing.assert_allclose(result[names].iloc[row], expected, atol=1e-5)


def test_noise_scores_as_chance_and_signal_is_found():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"key": range(4000)})
    source = pd.DataFrame(
        random.integers([4000, 10_000], size=(40_000, 2)), columns=["key", "code"]
    )
    source["common"] = source["code"] % 300
    noise, signal = (
        random.integers(2, size=4000),
        table["key"].isin(source.query("common < 15")["key"]),
    )
    encoded = target_encode_children(table, noise, source, "key", "code", "excess")
    assert abs(roc_auc_score(noise, encoded.iloc[:, 0]) - 0.5) < 0.04
    encoded = target_encode_children(table, signal.astype(int), source, "key", "common", "max")
    assert roc_auc_score(signal, encoded.iloc[:, 0].fillna(0)) > 0.99
