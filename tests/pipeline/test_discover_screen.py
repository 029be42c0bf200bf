"""The kernels of the feature search, against NumPy and against the steps that it writes."""

import json

import numpy as np
import pandas as pd
import pytest

import features
from pipeline.discovery import kernels
from pipeline.discovery.candidates import Formula, Grouped, columns_of, numbers_of
from pipeline.discovery.proposals import FAMILIES, Proposer, find_points
from pipeline.discovery.recipes import as_steps, from_plain, to_plain
from pipeline.discovery.screening import Screen

ROWS = 400


@pytest.fixture(scope="module")
def table():
    """With gaps, zeros, whole numbers that overflow when multiplied, and awkward names."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(ROWS, 2)).round(2), columns=["lat", "lon"])
    table['a "b" - c'] = random.integers(-3, 4, size=ROWS).astype("float32")
    table["end"] = random.integers(10**12, size=ROWS)
    table["shop"] = random.choice([*"abcdefghijklmnopqrstuvwxyz", None], ROWS)
    table["open"] = random.random(ROWS) < 0.5
    return table.assign(lat=table["lat"].mask(random.random(ROWS) < 0.1))


@pytest.fixture(scope="module")
def proposed(table):
    """Some candidates of every kind, and some that grew from those."""
    random, proposer = (
        np.random.default_rng(0),
        Proposer(table, [*table], FAMILIES, [["lat", "lon"]]),
    )

    def of_each_kind(proposals):
        proposals = random.permutation(proposals)
        kinds = proposals["kind"]
        return np.concatenate([proposals[kinds == kind][:4] for kind in np.unique(kinds)])

    first = of_each_kind(proposer.restart())
    assert set(first["kind"]) == set(range(kernels.MAX + 1)) - {kernels.ROUNDED, kernels.OFFER}
    return proposer, np.r_[first, of_each_kind(proposer.grow(list(first[::3])))]


def screened(proposer, proposal, residuals):
    cells, values, evidence = np.empty(ROWS, np.int32), np.empty(ROWS), np.empty(1)
    moments = np.hstack([residuals, residuals**2]).astype(np.float32)
    kernels.score(np.array([proposal]), proposer.operands, moments, cells, values, evidence)
    return cells, values, evidence[0]


def test_the_written_steps_give_the_values_that_were_screened(table, proposed):
    proposer, proposals = proposed
    found = {proposer.candidate(each).name: each for each in proposals}
    labels = features.Labels.of(np.random.default_rng(0).normal(size=ROWS))
    made = table
    for step in as_steps([proposer.candidate(each) for each in found.values()], table, "new_"):
        given = [made, labels] if step["step"].startswith("target") else [made]
        columns = getattr(features, step["step"])(*given, **step["args"])
        made = made.join(columns.add_prefix(step.get("prefix", "")))
    for name, proposal in found.items():
        candidate, written = proposer.candidate(proposal), made[f"new_{name}"]
        cells, values, _ = screened(proposer, proposal, np.zeros((ROWS, 1)))
        if isinstance(candidate, Formula):
            np.testing.assert_array_equal(written, values, name)
            written = written.astype(np.float32)
        elif proposal["kind"] == kernels.TARGET:
            keys = [table[n] if isinstance(n, str) else numbers_of(n, table) for n in candidate.by]
            groups = table.groupby(keys, dropna=False, sort=False).ngroup()
            np.testing.assert_array_equal(pd.factorize(cells)[0], pd.factorize(groups)[0], name)
        else:
            np.testing.assert_allclose(written, values, 1e-6, 1e-9, err_msg=name)
        judged = columns_of(candidate, table, np.ones(ROWS, bool), labels)[name]
        pd.testing.assert_series_equal(
            pd.Series(judged), written, check_names=False, rtol=0, atol=0
        )


@pytest.mark.parametrize("outputs", [1, 3])
def test_evidence_is_that_of_each_row_scored_by_the_others(proposed, outputs):
    def bound(excess, freedom):
        positive = (excess - freedom * np.log1p(max(excess, 0) / (freedom or 1))) / 2
        return positive if excess > 0 else excess / np.sqrt(freedom + 1)

    proposer, proposals = proposed
    residuals = np.random.default_rng(1).normal(size=(ROWS, outputs))
    for proposal in proposals:
        cells, values, evidence = screened(proposer, proposal, residuals)
        totals, squares = ((cells[:, None] == cells) @ each for each in (residuals, residuals**2))
        shrink = 1 / (squares + kernels.PRIOR_ROWS)
        excess = (residuals * (totals - residuals) * shrink).sum()
        expected = [bound(excess, (residuals**2 * squares * shrink**2).sum())]
        if proposal["kind"] != kernels.TARGET:
            assert (np.diff(cells[np.argsort(values)]) >= 0).all()
            for below in (cells <= cut for cut in range(16)):
                share = (residuals[below] ** 2).sum(axis=0) / (residuals**2).sum(axis=0)
                total = residuals[below].sum(axis=0) - share * residuals.sum(axis=0)
                spread = share * (1 - share) * (residuals**2).sum(axis=0)
                scale = spread + kernels.PRIOR_ROWS
                excess, freedom = ((total**2 - spread) / scale).sum(), ((spread / scale) ** 2).sum()
                expected.append(bound(excess, freedom) - 1.5)
        assert evidence == pytest.approx(max(expected), abs=1e-3)


def test_halving_finds_a_weak_signal_and_no_many_valued_noise():
    random, rows = np.random.default_rng(0), 12_000
    table = pd.DataFrame(random.normal(size=(rows, 20))).add_prefix("x")
    table["code"] = random.integers(3000, size=rows).astype(str)
    residuals = 0.25 * table["x17"] * table["x19"] + random.normal(size=rows)
    proposer = Proposer(table, ["code", *table.columns[:20]], FAMILIES, [])
    screen = Screen(proposer.operands, residuals.to_numpy()[:, None], np.ones((rows, 1)))
    picks = screen.pick(screen.halve(proposer.restart(), np.inf), 10, least_merit=3)
    assert screen.screened > 5000
    assert [proposer.candidate(each).name for each in picks] == ["x17*x19"]


def test_winners_are_stored_as_plain_values(proposed):
    proposer, proposals = proposed
    for candidate in map(proposer.candidate, proposals):
        assert from_plain(json.loads(json.dumps(to_plain(candidate)))) == candidate
    rounded = {"formula": "rounded", "left": "a", "right": "a", "p": 5.0, "q": 0.0}
    stored = {"step": "count", "statistic": None, "by": ["shop", rounded], "column": None}
    assert from_plain(stored) == Grouped("count", ("shop", Formula(kernels.ROUNDED, "a", "a", 5)))


def test_points_are_known_by_their_names():
    names = ["pickupLat", "pickupLng", "Latitude", "Longitude", "x", "y", "flat", "flon", "to_lat"]
    assert find_points(names) == [("pickupLat", "pickupLng"), ("Latitude", "Longitude"), ("x", "y")]
