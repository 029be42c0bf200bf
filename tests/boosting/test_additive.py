import io

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse

import boosting
from boosting import threads
from boosting.boosters.additive.smoother import TENSION
from boosting.shapes import plot_shapes, shape_functions
from boosting.trees.forest import LEAF

ADDITIVE = {"booster": "additive"}
EFFECTS = {"a": -1.0, "b": 0.0, "c": 1.0}


def sample(rows=3000, seed=0):
    """A frame, and its true margin."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (rows, 3)), columns=["wave", "step", "noise"])
    X["level"] = random.choice(list(EFFECTS), rows)
    X.loc[random.random(rows) < 0.1, "wave"] = np.nan
    margin = np.sin(4 * X.wave).fillna(0.7) + (X.step > 0) + X.level.map(EFFECTS)
    return X, margin.to_numpy(float)


def labels(objective, margin, seed=1):
    random = np.random.default_rng(seed)
    if objective == "binary:logistic":
        return margin + random.logistic(size=len(margin)) > 0
    if objective == "multi:softprob":
        return (np.outer(margin, [0, 1, -1]) + random.gumbel(size=(len(margin), 3))).argmax(1)
    if objective in ("count:poisson", "reg:tweedie"):
        return random.poisson(np.exp(margin))
    if objective == "reg:gamma":
        return random.gamma(4, np.exp(margin) / 4)
    return margin + random.normal(0, 0.3, len(margin))


def bins_of(shape, column):
    if shape.levels is None:
        found = np.searchsorted(shape.edges, column, "right")
    else:
        found = pd.Index(shape.levels).get_indexer(column)
    return np.where(pd.isna(column), 0, found + 1)


def effects_of(model, X):
    return {
        label: np.concatenate([[shape.missing], shape.values])[bins_of(shape, X[label])]
        for label, shape in shape_functions(model).items()
    }


@pytest.mark.parametrize("max_bin", [2, 20, 300])
def test_solves_penalised_least_squares(max_bin):
    X, margin = sample(600)
    y, weight = labels("", margin), np.random.default_rng(2).uniform(0.5, 4, 600)
    model = boosting.train(
        ADDITIVE, X, y, weight=weight, max_bin=max_bin, smoothing=0.05, reg_lambda=3
    )
    designs, penalties = [], []
    for label, shape in shape_functions(model).items():
        identity = np.eye(len(shape.values) + 1)
        designs.append(identity[bins_of(shape, X[label])])
        if shape.levels is None:
            gaps, covers = len(shape.edges), (weight @ designs[-1])[1:]
            first, second = np.diff(identity[1:], 1, axis=0), np.diff(identity[1:], 2, axis=0)
            apart = np.append(1, -covers / covers.sum())
            roughness = TENSION * gaps * first.T @ first + gaps**3 * second.T @ second
            penalties.append(0.05 * roughness + 3 * np.outer(apart, apart))
        else:
            penalties.append(3 * (identity - 1 / len(identity)))
    design, penalty = np.hstack(designs), weight.mean() * linalg.block_diag(*penalties)
    weighted = design.T * weight
    solution = np.linalg.lstsq(weighted @ design + penalty, weighted @ y, rcond=1e-13)[0]
    np.testing.assert_allclose(model.predict(X), design @ solution, atol=1e-3)


def test_recovers_each_shape_with_its_own_smoothness():
    X, margin = sample()
    found = effects_of(boosting.train(ADDITIVE, X, labels("", margin)), X)
    known = {
        "wave": (np.sin(4 * X.wave).fillna(0.7), 0.03),
        "step": (X.step > 0, 0.07),
        "noise": (0 * X.noise, 0.01),
        "level": (X.level.map(EFFECTS), 0.02),
    }
    for label, (truth, tolerance) in known.items():
        assert found[label].mean() == pytest.approx(0, abs=1e-9)
        assert np.std(found[label] - truth.to_numpy(float)) < tolerance


@pytest.mark.parametrize(
    "objective",
    [
        "reg:squarederror",
        "reg:pseudohubererror",
        "reg:absoluteerror",
        "reg:gamma",
        "reg:tweedie",
        "count:poisson",
        "binary:logistic",
        "multi:softprob",
    ],
)
def test_converges_near_the_truth(objective):
    X, margin = sample()
    y = labels(objective, margin)
    model, longer = (
        boosting.train(ADDITIVE, X, y, objective=objective, num_round=count) for count in (100, 999)
    )
    found = model.predict(X, output_margin=True)
    np.testing.assert_array_equal(found, longer.predict(X, output_margin=True))
    found = found if found.ndim == 1 else (found[:, 1] - found[:, 2]) / 2
    assert np.sqrt(np.mean((found - margin) ** 2)) < 0.25


def test_rounds_after_convergence_do_no_work():
    X, margin = sample(500)
    calls = []

    def squared(y, found):
        calls.append(1)
        return found - y, np.ones(len(y))

    boosting.train(ADDITIVE, X, labels("", margin), objective=squared, num_round=500)
    assert 1 < len(calls) < 40


def test_steep_counts_and_separable_classes_stay_finite():
    x = np.repeat(np.linspace(0, 1, 200), 10)[:, None]
    counts = np.where(x[:, 0] > 0.995, 1e6, 1.0)
    found = boosting.train(ADDITIVE, x, counts, objective="count:poisson").predict(x)
    assert found.sum() == pytest.approx(counts.sum(), rel=1e-3)
    assert np.median(found) == pytest.approx(1, rel=0.05)
    found = boosting.train(ADDITIVE, x, x > 0.5, objective="binary:logistic").predict(x)
    assert np.mean((found > 0.5) == (x[:, 0] > 0.5)) > 0.995


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob", "count:poisson"])
def test_converges_on_correlated_features(objective):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 1)) + random.normal(0, 0.3, (2000, 8))
    y = labels(objective, X @ np.tile([1.0, -0.8], 4))
    model, longer = (
        boosting.train(ADDITIVE, X, y, objective=objective, num_round=count) for count in (100, 999)
    )
    np.testing.assert_array_equal(model.predict(X), longer.predict(X))


def test_the_scale_of_labels_and_weights_is_no_matter():
    X, margin = sample(500)
    y = labels("", margin)
    scaled = boosting.train(ADDITIVE, X, 1e9 + 1e3 * y, weight=np.full(500, 1e-4)).predict(X)
    plain = boosting.train(ADDITIVE, X, y).predict(X)
    np.testing.assert_allclose((scaled - 1e9) / 1e3, plain, atol=1e-4)


def test_sparse_columns_fit_like_dense_ones():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 5)) * (random.random((2000, 5)) < [0.02, 0.5, 0.01, 0, 0.02])
    X[:9, 0] = np.nan
    y, rows = labels("", np.nansum(X, axis=1)), sparse.csr_array(X)
    model = boosting.train(ADDITIVE, rows, y, eval_set=[(rows, y)])
    np.testing.assert_allclose(
        model.predict(X), boosting.train(ADDITIVE, X, y).predict(X), atol=1e-5
    )
    assert model.best_score == pytest.approx(np.sqrt(np.mean((model.predict(X) - y) ** 2)))


def test_degenerate_columns_have_no_effect():
    X, margin = sample(500)
    y = labels("", margin)
    odd = X.assign(constant=1.0, empty=np.nan, lone="x", none=pd.Categorical([None] * 500))
    odd.loc[:1, "noise"] = X.loc[:1, "noise"] = [np.inf, -np.inf]
    model = boosting.train(ADDITIVE, odd, y)
    np.testing.assert_allclose(
        model.predict(odd), boosting.train(ADDITIVE, X, y).predict(X), atol=1e-3
    )
    plot_shapes(model).savefig(io.BytesIO(), dpi=20)


def test_many_rare_levels_are_shrunk():
    X, margin = sample()
    X["code"] = np.random.default_rng(3).integers(1000, size=len(X)).astype(str)
    assert effects_of(boosting.train(ADDITIVE, X, labels("", margin)), X)["code"].std() < 0.04


def test_trees_are_balanced_with_true_covers():
    X, margin = sample(500)
    y = labels("multi:softprob", margin)
    forest = boosting.train(ADDITIVE, X, y, objective="multi:softprob", max_bin=15).body
    assert forest.tree_count == 3 * (1 + 4)
    np.testing.assert_allclose(forest.nodes["cover"][forest.node_starts[:-1]], 500)
    nodes = forest.slice(3, 4).nodes
    leaves = nodes[nodes["feature"] == LEAF]
    np.testing.assert_array_equal(leaves, nodes[15:])
    assert leaves["cover"][0] == X.wave.isna().sum()
    assert nodes["gain"].sum() == pytest.approx(leaves["cover"] @ leaves["value"] ** 2)


def test_continuing_penalises_the_whole_shape():
    X, margin = sample(500)
    y, params = labels("", margin), ADDITIVE | {"smoothing": 1.0}
    first = boosting.train(params, X, y, num_round=1)
    continued = boosting.train(params, X, y, init_model=first)
    np.testing.assert_allclose(
        continued.predict(X), boosting.train(params, X, y).predict(X), atol=1e-3
    )


def test_shapes_add_up_after_continuing_on_other_rows():
    X, margin = sample(500)
    first = boosting.train(ADDITIVE, X[X.level != "a"], margin[X.level != "a"])
    X, margin = sample(500, seed=4)
    model = boosting.train(ADDITIVE, X, margin, init_model=first)
    assert np.ptp(model.predict(X) - sum(effects_of(model, X).values())) < 1e-9
    assert np.std(model.predict(X) - margin) < 0.1


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob"])
def test_threads_change_nothing(objective, monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)
    X, margin = sample(50_000)
    params, y = ADDITIVE | {"objective": objective, "num_round": 3}, labels(objective, margin)
    one, three = (boosting.train(params, X, y, nthread=count).body for count in (1, 3))
    np.testing.assert_array_equal(one.nodes, three.nodes)


@pytest.mark.parametrize("objective", ["reg:squarederror", "multi:softprob"])
def test_plot_keeps_names_as_text(objective):
    X, margin = sample(500)
    X["level"] = "$\\nonsense{" + X.level + "$"
    X = X.rename(columns={"wave": "$\\cost{$"})
    model = boosting.train(ADDITIVE, X, labels(objective, margin), objective=objective)
    figure = plot_shapes(model)
    figure.savefig(io.BytesIO(), dpi=20)
    titles = [axes.get_title() for axes in figure.axes]
    assert sorted(titles) == sorted(X.columns) and titles[-1] == "noise"
    assert len(plot_shapes(model, "step").axes) == 1
    with pytest.raises(ValueError, match="no columns named"):
        plot_shapes(model, ["absent"])


def test_only_additive_models_have_shapes():
    with pytest.raises(ValueError, match="additive"):
        shape_functions(boosting.train({"booster": "gblinear"}, *sample(100)))
