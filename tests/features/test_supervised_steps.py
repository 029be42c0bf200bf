"""What every step that learns from labels promises, to the bit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from features import Labels, class_distances, target_encode, transform_with_target
from features._core.threads import limit_threads

ROWS = 120
STEPS = {
    "target_encode": (target_encode, {"columns": ["shop", "kind"], "crosses": 2}),
    "distances": (class_distances, {"shares": True, "neighbours": [1, 3]}),
    "scaled distances": (
        class_distances,
        {"space": "standard", "metric": "cosine", "shares": True},
    ),
    "predictor": (transform_with_target, {}),
}
every_step = pytest.mark.parametrize("step", STEPS)
every_task = pytest.mark.parametrize("classes", [0, 2, 3])


def example(classes, rule):
    random = np.random.default_rng(classes)
    table = pd.DataFrame(
        random.poisson(1, (ROWS, 3)), columns=list("xyz"), index=range(ROWS, 0, -1)
    )
    table["shop"], table["kind"] = random.choice(list("abcdef"), (2, ROWS))
    target = random.integers(classes, size=ROWS) * 1.0 if classes else random.normal(size=ROWS)
    target[-20:] = np.nan
    cutoff = random.integers(4, size=ROWS)
    labels = Labels.of(
        target,
        classes=range(classes) or None,
        groups=random.integers(30, size=ROWS) if "grouped" in rule else None,
        n_parts=3,
        **({"cutoff": cutoff, "known": cutoff + (table["x"] > 1)} if "dated" in rule else {}),
    )
    return table, labels


def run(step, table, views):
    function, arguments = STEPS[step]
    if function is transform_with_target:
        kind = "Regressor" if views[0].classes is None else "Classifier"
        arguments = {"transformer": f"sklearn.tree.DecisionTree{kind}"}
    frames = list(function.for_each(table, views, **arguments))
    assert all(frame.index.equals(table.index) for frame in frames)
    return [frame.to_numpy().view(np.int32) for frame in frames]


def changed(labels, rows):
    values = labels.values.copy()
    values[rows] = (
        (values[rows] + 1) % len(labels.classes) if labels.classes else values[rows] + 1e9
    )
    return replace(labels, values=values)


@every_step
@every_task
@pytest.mark.parametrize("rule", ["plain", "grouped", "dated grouped"])
def test_a_row_does_not_see_its_own_label_or_its_groups(step, classes, rule):
    table, labels = example(classes, rule)
    row = (
        0
        if labels.cutoff is None
        else np.flatnonzero((labels.cutoff == 1) & (labels.known == 1))[0]
    )
    rows = [row] if labels.groups is None else labels.groups == labels.groups[row]
    rows = np.intersect1d(np.arange(ROWS)[rows], np.flatnonzero(labels.visible))
    [before], [after] = (run(step, table, [each]) for each in (labels, changed(labels, rows)))
    np.testing.assert_array_equal(before[rows], after[rows])
    assert (before != after).any()


@every_step
@every_task
def test_a_fold_does_not_see_its_held_out_labels(step, classes):
    table, labels = example(classes, "plain")
    fold = np.arange(ROWS) % 2
    before, after = (
        run(step, table, [each.only(fold != 0), each.only(fold != 1)])
        for each in (labels, changed(labels, fold == 0))
    )
    np.testing.assert_array_equal(before[0], after[0])
    assert (before[1] != after[1]).any()


@every_step
@every_task
def test_a_row_sees_nothing_known_at_or_after_its_cutoff(step, classes):
    table, labels = example(classes, "dated")
    other = table.copy()
    other.loc[labels.cutoff > 2, "y"] += 50
    [before] = run(step, table, [labels])
    [after] = run(step, other, [changed(labels, labels.known >= 2)])
    np.testing.assert_array_equal(before[labels.cutoff <= 2], after[labels.cutoff <= 2])
    assert (before != after).any()


@every_step
def test_neither_threads_nor_other_unlabelled_rows_matter(step):
    table, labels = example(3, "plain")
    with limit_threads(1):
        [before] = run(step, table, [labels])
    extra = pd.concat([table.assign(x=table["x"] * 1000, shop="new")] * 5)
    target = np.r_[labels.values, np.full(len(extra), np.nan)]
    with limit_threads(3):
        longer = Labels.of(target, classes=range(3), n_parts=3)
        [after] = run(step, pd.concat([table, extra]), [longer])
    np.testing.assert_array_equal(before, after[:ROWS])
