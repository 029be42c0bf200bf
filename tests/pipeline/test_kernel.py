"""The kernel machine, against naive linear algebra and on tables with a known answer."""

from threading import Event

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from pipeline import UserError
from pipeline.models.learners.kernel import cholesky, ridge
from pipeline.models.learners.kernel.geometry import (
    Geometry,
    KernelParams,
    learn_geometry,
    leave_one_out,
)
from pipeline.models.learners.kernel.regions import draw_borders, regions_of
from pipeline.models.learners.kernel.ridge import KernelRows
from pipeline.models.specs import choose_models
from pipeline.models.stage import check_model, train_model


def examples_of(rows, seed=0):
    random = np.random.default_rng(seed)
    parts = random.normal(size=(rows, 3)), random.normal(size=(rows, 2)), random.random(rows) + 0.5
    return KernelRows(*(part.astype(np.float32) for part in parts))


def naive(train, points, roughness, penalty):
    def kernel(a, b):
        return roughness * np.exp(-cdist(a, b)) + (1 - roughness) * np.exp(-(cdist(a, b) ** 2))

    gram = kernel(train.points, train.points) + np.diag(penalty / train.weight.astype(float))
    return kernel(points, train.points) @ np.linalg.solve(gram, train.labels)


def without_each(examples, rows, *shape):
    others = (examples.take(np.arange(len(examples.points)) != row) for row in rows)
    return np.concatenate(
        [naive(rest, examples.points[[n]], *shape) for n, rest in zip(rows, others, strict=True)]
    )


def test_a_fit_and_its_leave_one_out_predictions_are_those_of_plain_algebra():
    examples, new = examples_of(300), examples_of(20, seed=1).points
    coefficients, unseen = ridge.fit(examples, 0.3, 0.1, checked=5)
    predicted = ridge.predict(new, examples.points, coefficients, 0.3)
    np.testing.assert_allclose(predicted, naive(examples, new, 0.3, 0.1), atol=1e-3)
    np.testing.assert_allclose(unseen, without_each(examples, range(295, 300), 0.3, 0.1), atol=1e-3)


def test_ridges_are_raised_until_the_matrix_can_be_factorised():
    gram = np.array([[1, 1.1], [np.nan, 1]], np.float32)
    factor, raised = cholesky.factorised(gram, np.full(2, 0.01)), [[1.16, 1.1], [1.1, 1.16]]
    np.testing.assert_allclose(factor @ factor.T, raised, rtol=1e-5)
    np.testing.assert_allclose(cholesky.inverse(factor), np.linalg.inv(raised), rtol=1e-4)


def test_the_gradient_agrees_with_finite_differences():
    batch, random = examples_of(25), np.random.default_rng(2)
    values = [random.normal(0, 0.3, shape).astype(np.float32) for shape in (3, (3, 3), 2)]

    def loss_at(parts):
        geometry = Geometry(*parts)
        moved = batch._replace(points=geometry.points(batch.points.astype(float)))
        errors = batch.labels - without_each(moved, range(25), geometry.roughness, geometry.ridge)
        return batch.weight @ np.square(errors).sum(axis=1)

    loss, gradient = leave_one_out(Geometry(*values), batch)
    assert loss == pytest.approx(loss_at(values), rel=1e-4)
    for part, slopes in enumerate(gradient):
        for place in np.ndindex(slopes.shape):
            ends = [[each.astype(float) for each in values] for _ in range(2)]
            ends[0][part][place] += 1e-5
            ends[1][part][place] -= 1e-5
            expected = (loss_at(ends[0]) - loss_at(ends[1])) / 2e-5
            assert slopes[place] == pytest.approx(expected, rel=5e-3, abs=5e-3)


def test_an_input_that_does_not_matter_shrinks():
    examples = examples_of(400)
    examples = examples._replace(labels=np.sin(3 * examples.points[:, :1]))
    params = KernelParams(steps=40, batch_size=100, rotation=0)
    scales = learn_geometry(params, examples, np.random.default_rng(0), Event()).log_scales
    assert scales[0] > max(scales[1:]) + 1.5


def test_regions_are_of_one_size_and_equal_rows_do_no_harm():
    points = examples_of(1000).points
    assert set(np.bincount(regions_of(points, draw_borders(points, 130)))) == {125}
    assert len(set(regions_of(points * 0, draw_borders(points * 0, 130)))) == 1


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_it_learns_a_ring_in_several_regions_and_is_stored(toy, task):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(700, 2)), columns=["a", "b"])
    radius = np.hypot(table["a"], table["b"])
    labels = {"binary": radius > 1, "multiclass": np.digitize(radius, [0.8, 1.5])}
    table = table.assign(y=labels.get(task, 1e6 + radius), id=table.index, c="constant")
    competition = {"task": task, "metric": "rmse" if task == "regression" else "logloss"}
    params = {"steps": 20, "batch_size": 64, "region_rows": 200}
    model = {"kernel": {"learner": "kernel", "params": params}}
    experiment = toy(table[:600], table[600:].drop(columns="y"), None, competition, model=model)
    data, spec = experiment.dataset(["columns"]), choose_models(experiment.settings)["kernel"]
    trained = train_model("kernel", spec, data, experiment.cache)
    assert experiment.scorer(trained.predictions).cv < 0.3 * experiment.scorer.naive()
    np.testing.assert_allclose(trained.fitted.predict(data), trained.predictions.test, rtol=1e-6)


@pytest.mark.parametrize(
    ("params", "message"),
    [({"step": 3}, "Did you mean 'steps'"), ({"region_rows": 1}, "whole number from 10")],
)
def test_mistakes(toy, params, message):
    table = pd.DataFrame({"a": [0.5, 2] * 20, "y": [1.0, 2, 4, 3] * 10, "id": range(40)})
    experiment = toy(table, model={"kernel": {"learner": "kernel", "params": params}})
    spec = choose_models(experiment.settings)["kernel"]
    with pytest.raises(UserError, match=message):
        check_model("kernel", spec, experiment.dataset(["columns"]))
