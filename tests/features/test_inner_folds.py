"""On noise, no model may read a training row's label from that row's features."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import features as f

ROWS = 3000


def decoded(table, encoded, target):
    """The AUC on half of the training rows, of a tree that has seen the other half."""
    inputs, half = np.c_[table, encoded], ROWS // 2
    tree = DecisionTreeClassifier(min_samples_leaf=5, random_state=0)
    tree.fit(inputs[:half], target[:half])
    return roc_auc_score(target[half:], tree.predict_proba(inputs[half:])[:, 1])


@f.cross_fitted
def own_mean(table, train, target):
    return table["shop"].map(target.groupby(train["shop"]).mean()).to_frame()


STEPS = {
    "target_encode": lambda table, labels: f.target_encode(table, labels, "shop"),
    "children": lambda table, labels: f.target_encode_children(
        table, labels, table.drop_duplicates(), "shop", "shop"
    ),
    "transformer": lambda table, labels: f.transform_with_target(
        table, labels, DecisionTreeClassifier()
    ),
    "own": own_mean,
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("n_parts", [200, 100_000])
def test_no_number_of_parts_gives_a_label_away(step, n_parts):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"shop": random.integers(15, size=ROWS)})
    target = random.integers(2, size=ROWS)
    labels = f.Labels.of(target, classes=[0, 1], n_parts=n_parts)
    assert decoded(table, STEPS[step](table, labels), target) < 0.56


@pytest.mark.parametrize("shape", [(20, 1), (5, 2)])
def test_neighbours_among_ties_do_not_give_a_label_away(shape):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(shape[0], size=(ROWS, shape[1])))
    target = random.integers(2, size=ROWS)
    labels, asked = f.Labels.of(target, classes=[0, 1]), {"neighbours": 200, "shares": True}
    assert decoded(table, f.class_distances(table, labels, **asked), target) < 0.56
    assert decoded(table, f.class_distances(table, labels, leave_out="row", **asked), target) > 0.9


def test_neighbours_in_many_dimensions_spare_only_the_row():
    random = np.random.default_rng(0)
    table, target = pd.DataFrame(random.random((500, 12))), random.choice(["a", "b"], 500)
    assert f.class_distances(table, target).equals(
        f.class_distances(table, target, leave_out="row")
    )
