"""A column that numbers the rows is no feature, and one that ranks or measures them is."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pipeline.data.row_counters import find_counters, is_counter
from pipeline.settings.competition import Competition
from tests.pipeline.competition_support import auto, lay_out, measurements, predicted_again, written

RANDOM = np.random.default_rng(0)
ROWS = np.arange(300)
GAPS = RANDOM.integers(1, 6, 400).cumsum()
WIDE = RANDOM.integers(1, 5000, 400).cumsum()
IS_TEST = RANDOM.random(400) < 0.25
AMOUNTS = np.sort(RANDOM.lognormal(size=400))


def judged(train, test, name="n"):
    return is_counter(pd.Series(train, name=name), pd.Series(test, name=name))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (ROWS, ROWS[:100]),
        (ROWS, ROWS),
        ([f"row {n}" for n in ROWS], [f"row {n}" for n in ROWS[:100]]),
        (ROWS, 300 + ROWS),
        (ROWS, ROWS[:5]),
        (ROWS, ROWS[:0]),
        (5000 + 10.0 * ROWS, 5000 + 10.0 * ROWS[:80]),
        (0.1 * ROWS, 0.1 * ROWS[:80]),
        (ROWS[::-1], ROWS[:100][::-1]),
        (-ROWS, -300 - ROWS),
        (GAPS[:300], GAPS[300:]),
        (GAPS[:300], GAPS[300:] - GAPS[299]),
        (WIDE[:300], WIDE[300:]),
        (WIDE[:300], WIDE[300:] - WIDE[299]),
        (np.where(ROWS == 7, np.nan, ROWS), ROWS[:100]),
        (np.r_[ROWS[150:], ROWS[:150]], ROWS[:100]),
    ],
)
def test_counters(train, test):
    assert judged(train, test)


@pytest.mark.parametrize(
    ("train", "test", "name"),
    [
        (RANDOM.permutation(300), 300 + ROWS, "n"),
        (np.flatnonzero(~IS_TEST), np.flatnonzero(IS_TEST), "seed"),
        (AMOUNTS[~IS_TEST], AMOUNTS[IS_TEST], "price"),
        (WIDE[~IS_TEST], WIDE[IS_TEST], "price"),
        (np.sort(RANDOM.integers(18, 90, 300)), np.sort(RANDOM.integers(18, 90, 100)), "age"),
        (ROWS % 100, ROWS[:100], "n"),
        (ROWS, 300 + ROWS, "day"),
        (ROWS, ROWS[:0], "rank"),
    ],
)
def test_what_is_no_counter(train, test, name):
    assert not judged(train, test, name)


@pytest.mark.parametrize("run", [auto, written])
def test_a_sorted_file_scores_as_chance(run):
    table = measurements(seed=1).assign(won=np.r_[ROWS // 150, ROWS[:100] % 2])
    lay_out(table.assign(ticket=np.r_[GAPS[:300], GAPS[300:] - GAPS[299]] * 1.0))
    result = run()
    assert result.metrics["cv_score"] < 0.65
    pd.testing.assert_frame_equal(predicted_again(result), result.submission)
    assert run("auc", "competition.counters=[]").metrics["cv_score"] > 0.95


@pytest.mark.parametrize("name", ["seed", "popularity_index"])
def test_a_rank_keeps_its_signal(name):
    ranks = RANDOM.permutation(400)
    truth = lay_out(measurements().assign(**{name: ranks}, won=(ranks > 250).astype(int)))["won"]
    assert roc_auc_score(truth, auto().submission["won"]) > 0.95


def test_a_counter_may_be_the_time():
    lay_out(measurements().assign(step=np.arange(400), tick=np.arange(400)))
    assert auto().settings.competition.time == "step"
    assert auto("auc", "competition.time=tick").settings.cv.scheme == "forward"


@pytest.mark.parametrize("rows_each", [1, 4])
def test_numbers_that_were_given_out_by_class_score_as_chance_in_a_shuffled_file(rows_each):
    order = np.r_[np.random.default_rng(1).permutation(300), 300:400]
    table = measurements(seed=1).assign(won=np.r_[ROWS // 148 > 0, ROWS[:100] % 2].astype(int))
    lay_out(table.assign(mouse=np.arange(400) // rows_each).take(order))
    assert written().metrics["cv_score"] < 0.65


def test_a_side_tables_counter_comes_only_to_a_step_that_names_it():
    table = measurements(seed=1).assign(won=np.r_[ROWS // 150, ROWS[:100] % 2])
    lay_out(
        table, extra=pd.DataFrame({"line": 1 + np.arange(400), "key": range(400), "w": WIDE % 7})
    )
    config = "tables: {extra: {}}\nfeatures: {g: {step: lookup, args: {source: extra, by: key%s}}}"
    result = written(config=config % "")
    assert result.metrics["cv_score"] < 0.65
    pd.testing.assert_frame_equal(predicted_again(result), result.submission)
    assert written(config=config % ", columns: [line]").metrics["cv_score"] > 0.95


def test_batches_that_start_again_in_test_are_counted_but_a_grid_is_not():
    def table(rows, per_step):
        return pd.DataFrame({"batch": ROWS[:rows] // 4, "dose": ROWS[:rows] // per_step})

    competition = Competition("toy", "binary", "y", "id", "auc")
    assert find_counters(competition, table(300, 6), table(100, 2)) == ["batch"]
