import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import RepeatedStratifiedKFold

from pipeline import UserError

TIMES = pd.Series(pd.date_range("2024-01-01", "2024-04-30 23:00", freq="h", tz="Asia/Tokyo"))
TIMES = TIMES.sample(frac=1, random_state=0, ignore_index=True)
HOURS = pd.DataFrame({"t": TIMES, "x": 1, "y": np.arange(len(TIMES))})
SORTED = pd.DataFrame({"y": ["no"] * 80 + ["yes"] * 20, "shop": np.arange(100) % 25})
BINARY, TIMED = {"task": "binary", "metric": "logloss"}, {"time": "t"}
WEEKS = pd.DataFrame({"t": pd.date_range("2024-01-05", periods=34, freq="7D").repeat(2), "x": 1})
PAST, FUTURE = WEEKS[:60].assign(y=range(60)), WEEKS[60:].assign(id=range(8)).reset_index(drop=True)


def forward(n_folds, **keys):
    return {"scheme": "forward", "n_folds": n_folds, "period": "month"} | keys


def test_repeated_stratified_folds_are_scikit_learns(toy):
    cv = {"scheme": "stratified", "n_folds": 5, "repeats": 2}
    plan = toy(SORTED, competition=BINARY, cv=cv, seed=4).plan
    oracle = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=4)
    for fold, (train, valid) in zip(plan.folds, oracle.split(SORTED, SORTED["y"]), strict=True):
        assert (list(fold.train), list(fold.valid)) == (list(train), list(valid))
    oof = plan.out_of_fold([np.full(20, n // 5) for n in range(10)], 100)
    assert list(oof) == [0.5] * 100
    assert set(plan.fold_of_each_row(100)) == set(range(5))


@pytest.mark.parametrize("scheme", ["group", "stratified_group"])
def test_groups_stay_whole(toy, scheme):
    plan = toy(SORTED, competition=BINARY, cv={"scheme": scheme, "group": "shop // 2"}).plan
    assert (plan.fold_of_each_row(100).groupby(SORTED["shop"] // 2).nunique() == 1).all()


def test_a_column_gives_the_folds_and_is_no_feature(toy):
    train = pd.DataFrame({"part": [7, -1, 3, 7, None, 3], "x": 1, "y": range(6)})
    experiment = toy(train, cv={"scheme": "column", "column": "part"})
    assert [list(fold.valid) for fold in experiment.plan.folds] == [[2, 5], [0, 3]]
    assert list(experiment.plan.folds[0].train) == [0, 1, 3, 4]
    assert experiment.dataset(["columns"]).features.train.names == ["x"]


def test_one_period_is_left_out(toy):
    plan = toy(HOURS, competition=TIMED, cv={"scheme": "period", "period": "month"}).plan
    assert list(plan.fold_of_each_row(len(HOURS))) == list(TIMES.dt.month - 1)
    assert all(len(fold.train) + len(fold.valid) == len(HOURS) for fold in plan.folds)


def test_forward_folds_train_on_the_past_only(toy):
    plan = toy(HOURS, competition=TIMED, cv=forward(2)).plan
    for month, (train, valid) in zip([3, 4], plan.folds, strict=True):
        assert list(valid) == list(TIMES.index[TIMES.dt.month == month])
        assert list(train) == list(TIMES.index[TIMES.dt.month < month])
    assert plan.fold_of_each_row(len(TIMES)).isna().equals(TIMES.dt.month < 3)


@pytest.mark.parametrize(
    ("cv", "competition"), [({"gap": "10d"}, {}), ({}, {"known": "t + INTERVAL 10 DAY"})]
)
def test_a_gap_or_late_labels_end_training_early(toy, cv, competition):
    plan = toy(HOURS, competition=TIMED | competition, cv=forward(2, **cv)).plan
    assert TIMES[plan.folds[1].train].max() == pd.Timestamp("2024-03-21 23:00", tz="Asia/Tokyo")


def test_times_may_be_numbers(toy):
    train = pd.DataFrame({"t": range(40), "x": 1, "y": range(40)})
    plan = toy(train, competition=TIMED, cv=forward(2, period=10, gap=5)).plan
    assert [(f.train.max(), f.valid.min(), f.valid.max()) for f in plan.folds] == [
        (14, 20, 29),
        (24, 30, 39),
    ]


def test_a_lone_fold_gets_an_inner_split_of_its_latest_rows(toy):
    plan = toy(HOURS, competition=TIMED, cv=forward(1)).plan
    assert plan.tuning == [1]
    assert sorted([*plan.inner.train, *plan.inner.valid]) == list(plan.folds[0].train)
    assert TIMES[plan.inner.train].max() < TIMES[plan.inner.valid].min()


def test_a_forecast_sees_each_row_from_several_origins(toy):
    cv = {"scheme": "origin", "n_folds": 2, "stride": "2w", "n_origins": 3, "refit": True}
    plan = toy(PAST, FUTURE, competition=TIMED, cv=cv).plan
    week = lambda times: ((times - WEEKS["t"][0]).dt.days // 7).to_numpy()  # noqa: E731
    times, origins = week(PAST["t"])[plan.rows], week(plan.origins)

    def pairs(rows):
        return sorted(zip(origins[rows], times[rows], strict=True))[::2]

    assert list(origins[len(times) :]) == [29] * 8
    for origin, (train, valid) in zip([21, 25, 29], plan.splits, strict=True):
        assert pairs(valid) == [(origin, origin + n) for n in range(1, 5) if origin < 29]
        earlier = [origin - 6, origin - 4, origin - 2]
        assert pairs(train) == [(o, o + n) for o in earlier for n in range(1, 5) if o + n <= origin]


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (forward(4), "need 5 months; train has 4"),
        (forward(2, gap="soon"), "must be a duration"),
        (forward(2, gap="1y"), "no rows to train on"),
        (forward(2, repeats=2), "cv.repeats is for"),
        ({"scheme": "origin"}, "set cv.horizon"),
        ({"scheme": "origin", "n_folds": 1, "horizon": "1y"}, "too short"),
        ({"scheme": "period", "period": "year"}, "at least two periods"),
        ({"scheme": "group"}, "need cv.group"),
        ({"scheme": "column", "column": "y"}, "1 to 1000 folds"),
    ],
)
def test_folds_that_cannot_be_made(toy, cv, message):
    with pytest.raises(UserError, match=message):
        toy(HOURS, competition=TIMED, cv=cv)


@pytest.mark.parametrize("keys", [{"competition": TIMED}, {}])
def test_a_row_without_a_time_is_in_no_forward_fold_but_in_the_refit(toy, keys):
    train = HOURS.assign(t=TIMES.mask(TIMES.index < 5))
    plan = toy(train, cv=forward(2, refit=True, time=None if keys else "t"), **keys).plan
    assert min(rows.min() for fold in plan.folds for rows in fold) == 5
    assert len(plan.final) == len(train)


def test_a_length_of_time_is_counted_back_from_the_end(toy):
    plan = toy(HOURS, competition=TIMED, cv=forward(2, period="10d")).plan
    assert [TIMES[fold.valid].min().day for fold in plan.folds] == [11, 21]
    assert [len(fold.valid) for fold in plan.folds] == [240, 240]


def test_a_row_without_a_group_is_a_group_of_its_own(toy):
    train = SORTED.assign(shop=SORTED["shop"].where(SORTED["shop"] < 5))
    groups = toy(train, competition=BINARY, cv={"scheme": "group", "group": "shop"}).plan.groups
    assert sorted(np.bincount(groups)) == [1] * 80 + [4] * 5


def test_shuffling_timed_rows_is_warned_of(toy, caplog):
    toy(HOURS, competition=TIMED)
    assert "train on the future" in caplog.text
