"""Words and sentinels among numbers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pipeline import UserError
from pipeline.models.preprocessing import Preprocessor
from tests.pipeline.competition_support import auto, lay_out, measurements, predicted_again, written
from tests.pipeline.reading_support import read
from tests.pipeline.test_reading_kinds import text_of

NUMBERS = [f"{number / 4}" for number in range(60)]


@pytest.mark.parametrize(
    "words",
    [
        ["unknown"],
        ["<0.5", ">100", "not done", "#DIV/0!", "-", "see note 3"] * 5,
        ["not asked"] * 500,
        [f"<0.{limit}" for limit in range(11, 36)],
        ["-1.7e308", "3.4e38", "1e30", "inf", "-Infinity"],
        ["1e20"] * 90,
        ["9.96921e36", "refused"],
    ],
)
def test_they_stand_apart_from_the_numbers(words):
    cells = [*words, *NUMBERS, "NA", *words]
    table = read(text_of(cells))
    assert table["x"].dropna().tolist() == list(map(float, NUMBERS))
    assert table["x (word)"].dropna().tolist() == words * 2


@pytest.mark.parametrize("gap", [[], [""]])
def test_the_largest_integer_is_a_sentinel(gap):
    assert read(text_of([3, 2**63 - 1, -(2**63), 5, *gap]))["x"].dropna().tolist() == [3, 5]


def test_huge_measurements_stay():
    masses = 10 ** np.random.default_rng(0).uniform(15, 33, 200)
    np.testing.assert_array_equal(read(text_of(masses))["x"], masses)
    assert read(text_of([1, 2, 1e30]), numbers=["x"])["x"].max() == 1e30


@pytest.mark.parametrize("odd", ["12O", "5 kg", "X"])
def test_a_slip_a_unit_or_a_second_header_is_named(odd):
    with pytest.raises(UserError, match=f"line 63: .*'{odd}'"):
        read(text_of(["none given", *NUMBERS, odd]))


@pytest.mark.parametrize("run", [auto, written])
def test_both_the_number_and_the_word_keep_their_signal(run):
    table = measurements()
    words = np.random.default_rng(0).choice(["", "", "", ">LOQ", "lost", "1e30"], len(table))
    table["won"] = np.where(words == "", table["won"], words == ">LOQ")
    truth = lay_out(table.assign(x=np.where(words == "", table["x"], words)))["won"]
    result = run()
    assert roc_auc_score(truth, result.submission["won"]) > 0.97
    pd.testing.assert_frame_equal(predicted_again(result), result.submission)


def test_the_words_of_a_dropped_column_are_dropped():
    table = measurements()
    paid = np.where(table["won"], table["x"], "nothing")
    lay_out(table[["z", "won"]].assign(paid=paid))
    assert written("auc", "competition.drop=[paid]").metrics["cv_score"] < 0.65


@pytest.mark.parametrize("word", ["withheld", "1e30"])
def test_a_target_has_none(word):
    table = measurements()
    lay_out(table.assign(won=np.where(table.index == 4, word, table["x"])))
    with pytest.raises(UserError, match=f"'won' holds '{word}' in data row 5"):
        auto("rmse")


def test_steps_and_side_tables_take_them_for_gaps():
    table = measurements()
    rows = table.loc[table.index.repeat(3), ["x"]].astype("str").reset_index(names="key")
    rows.loc[::3, "x"] = np.resize(["-1.7e308", "inf", "lost"], len(table))
    truth = lay_out(table.drop(columns="x"), probes=rows)["won"]
    steps = "{step: aggregate, args: {source: probes, by: key, statistics: {x: mean}}}"
    run = written(config=f"tables: {{probes: {{static: true}}}}\nfeatures: {{means: {steps}}}")
    assert roc_auc_score(truth, run.submission["won"]) > 0.9


@pytest.mark.parametrize("inputs", ["scaled", "softened", "codes", "native"])
@pytest.mark.parametrize("in_train", [True, False])
@pytest.mark.parametrize("far", [1e12, 3.4e38, 1.7e308])
def test_learners_get_finite_numbers_from_huge_features(inputs, in_train, far):
    plain = np.linspace(-1, 1, 50)
    table = pd.DataFrame({"x": np.r_[-far, plain, far]})
    design = Preprocessor.fit(table if in_train else table[1:51], inputs)
    values = np.asarray(design(table), np.float32)[:, 0]
    assert np.isfinite(values).all()
    ordered = values[1:51] if inputs in ("scaled", "softened") else values  # They see a gap.
    assert (np.diff(ordered) >= 0).all()
    assert inputs == "native" or np.ptp(values[1:51]) > 0.01


@pytest.mark.parametrize("sentinel", [2147483647, -9999999999, 1e18])
@pytest.mark.parametrize("in_train", [True, False])
def test_a_lesser_sentinel_is_a_gap_to_a_linear_model(sentinel, in_train):
    values = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
    marked, blank = (
        values.mask(values.index.to_series() % 50 == 0, v, axis=0) for v in (sentinel, np.nan)
    )
    design, plain = (Preprocessor.fit(t if in_train else values, "scaled") for t in (marked, blank))
    np.testing.assert_allclose(design(marked), plain(blank))


def test_a_word_that_only_test_has_is_no_extreme_value():
    table = measurements().astype({"x": object})
    table.loc[390:, "x"] = "error"
    lay_out(table)
    run = auto()
    assert run.submission["won"][-10:].max() < 0.3
    pd.testing.assert_frame_equal(predicted_again(run), run.submission)
