"""Only the ratios of weights matter."""

import numpy as np
import pytest

from tests.pipeline.competition_support import lay_out, measurements, written


@pytest.mark.parametrize("key", ["weight", "train_weight"])
def test_the_weights_unit_does_not_matter(key):
    table, results = measurements(), []
    weight = np.random.default_rng(1).integers(0, 5, len(table))
    for unit in (1 / weight.sum(), 3e6):
        lay_out(table.assign(mass=weight * unit), hidden=["won", "mass"])
        run = written("logloss", f"competition.{key}=mass", model="[gbt,linear]")
        results.append(run)
    small, large = results
    assert small.metrics["models"] == pytest.approx(large.metrics["models"], rel=1e-6)
    assert max(small.metrics["models"].values()) < 0.4
    np.testing.assert_allclose(small.submission["won"], large.submission["won"], atol=1e-5)
