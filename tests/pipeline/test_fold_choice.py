"""Folds that are chosen by measurement, judged by the entities and times that made the rows."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.config import compose
from pipeline.experiment import prepare
from pipeline.settings.validation import Validation

BINARY = {"task": "binary", "metric": "auc"}
AUTO = {"scheme": "auto"}
START = pd.Timestamp("2019-01-01")


@pytest.fixture
def random():
    return np.random.default_rng(11)


@pytest.fixture
def measure(toy):
    def experiment(table, is_test, competition=BINARY, **cv):
        table = table if "id" in table else table.assign(id=range(len(table)))
        train, test = (table[mask].reset_index(drop=True) for mask in (~is_test, is_test))
        test = test.drop(columns="y")
        return toy(train, test, competition=competition, cv=AUTO | cv, cache_gb=0)

    return experiment


def noise(random, rows, columns=3, prefix="z"):
    table = pd.DataFrame(random.normal(size=(rows, columns)).round(4)).add_prefix(prefix)
    return table.assign(y=random.integers(2, size=rows))


def visits(random, count=240, most=9):
    """Whose each row is, in no order, and which rows are those of the last third of the people."""
    who = random.permutation(np.repeat(np.arange(count), random.integers(2, most, count)))
    return who, who >= count * 2 // 3


def looks(random, who, columns=6, blur=0.03):
    own = random.normal(size=(who.max() + 1, columns))[who]
    return pd.DataFrame(own + blur * random.normal(size=own.shape)).round(4).add_prefix("x")


def known_share(plan, who):
    """Of the validation rows whose entity is among their training rows."""
    return np.mean([np.isin(who[fold.valid], who[fold.train]).mean() for fold in plan.folds])


def own(random, who, low, high):
    return random.integers(low, high, who.max() + 1)[who]


KEYS = {
    "labels": lambda r, who: {"person": [f"p{n}x" for n in who]},
    "ascending numbers": lambda r, who: {"person": who},
    "fractions": lambda r, who: {"height": r.normal(size=240)[who]},
    "a date": lambda r, who: {"born": START + pd.to_timedelta(own(r, who, 0, 9**6), unit="min")},
    "two columns": lambda r, who: dict(zip("ab", np.divmod(r.permutation(240)[who], 16), strict=1)),
    "three columns": lambda r, who: dict(
        zip("abc", np.unravel_index(r.permutation(240)[who], (6, 8, 5)), strict=True)
    ),
    "traits": lambda r, who: {name: own(r, who, 0, 12) for name in "abcde"},
    "the id's end": lambda r, who: {"id": [f"v{n}-{each}" for n, each in enumerate(who)]},
    "the id's digits": lambda r, who: {"id": [f"S{each}V{n}" for n, each in enumerate(who)]},
    "the id's start": lambda r, who: {"id": [f"{w % 7}_{w // 7}_{n}" for n, w in enumerate(who)]},
    "a number's first digits": lambda r, who: {
        "id": 100 * who + pd.Series(who).groupby(who).cumcount()
    },
    "a file name": lambda r, who: {"scan": [f"img/{each}_{n}.png" for n, each in enumerate(who)]},
}


@pytest.mark.parametrize("form", KEYS)
def test_a_key_in_any_form_stays_whole(measure, random, form):
    who, is_test = visits(random)
    table = noise(random, len(who)).assign(**KEYS[form](random, who))
    assert known_share(measure(table, is_test).plan, who[~is_test]) == 0


@pytest.mark.parametrize("filler", [None, "unknown"])
def test_rows_without_their_key_are_told_by_their_looks(measure, random, filler):
    who, is_test = visits(random)
    person = pd.Series([f"p{n}" for n in who]).mask(random.random(len(who)) < 0.4, filler)
    table = looks(random, who).assign(person=person, y=own(random, who, 0, 2))
    assert known_share(measure(table, is_test).plan, who[~is_test]) < 0.05


@pytest.mark.parametrize(
    ("columns", "blur", "others"), [(6, 0.03, 0), (3, 0.01, 0), (20, 0.4, 0), (8, 0.05, 12)]
)
def test_look_alikes_without_a_key(measure, random, columns, blur, others):
    who, is_test = visits(random)
    table = looks(random, who, columns, blur).join(noise(random, len(who), others))
    assert known_share(measure(table, is_test).plan, who[~is_test]) < 0.05


@pytest.mark.parametrize(("columns", "blank"), [(8, 0.15), (20, 0.5)])
def test_look_alikes_with_blanks_in_other_columns(measure, random, columns, blank):
    who, is_test = visits(random)
    table = looks(random, who, columns).mask(random.random((len(who), columns)) < blank)
    plan = measure(table.assign(y=own(random, who, 0, 2)), is_test).plan
    assert known_share(plan, who[~is_test]) < 0.1


@pytest.mark.parametrize("in_test", ["blank", "numbered anew"])
def test_a_key_that_only_train_can_tell_stays_whole(measure, random, in_test):
    who, is_test = visits(random)
    subject = np.where(is_test, np.nan if in_test == "blank" else who - 160, who)
    table = looks(random, who, blur=0.25).assign(subject=subject, y=own(random, who, 0, 2))
    assert known_share(measure(table, is_test).plan, who[~is_test]) == 0


@pytest.mark.parametrize(
    "spelt",
    [
        lambda days: {"YrSold": days.year, "MoSold": days.month},
        lambda days: {"stay_year": days.year, "stay_month": days.month_name()},
        lambda days: {"billed": days.strftime("%b %Y")},
        lambda days: {"billed": days.strftime("%m/%Y")},
        lambda days: {"id": days.strftime("r%Y%m%d")},
    ],
)
def test_a_month_in_parts_or_in_words_orders_the_folds(measure, random, spelt):
    days = pd.DatetimeIndex(random.permutation(pd.date_range(START, periods=900)))
    is_test = np.asarray(days >= "2021-03-01")
    plan = measure(noise(random, 900).assign(**spelt(days)), is_test).plan
    days = days[~is_test]
    assert all(days[fold.train].max() < days[fold.valid].min() for fold in plan.folds)


def test_a_slow_signal_without_a_time_is_validated_in_blocks(measure, random):
    table = noise(random, 3000, 8)
    table.iloc[:, :8] = table.iloc[:, :8].rolling(60, min_periods=1).mean()
    plan = measure(table, table.index >= 2000).plan
    assert np.mean([np.isin(fold.valid + 1, fold.train).mean() for fold in plan.folds]) < 0.1


@pytest.mark.parametrize("has_key", [True, False])
@pytest.mark.parametrize(
    ("known", "least", "most"), [(0.1, 0, 0.1), (0.55, 0.4, 0.7), (0.95, 0.9, 1)]
)
def test_validation_knows_its_entities_as_often_as_test(
    measure, random, has_key, known, least, most
):
    who = np.repeat(np.arange(400), 8)
    is_new = who < 100 * (1 - known)
    is_test = is_new | (random.random(len(who)) < 100 * known / (400 - 100 * (1 - known)))
    table = looks(random, who).assign(y=own(random, who, 0, 2))
    table = table.assign(person=random.permutation(400)[who]) if has_key else table
    assert least <= known_share(measure(table, is_test).plan, who[~is_test]) <= most


@pytest.mark.parametrize("seed", range(12))
def test_a_random_split_of_any_table_keeps_shuffled_folds(measure, seed):
    random = np.random.default_rng(seed)
    who = random.integers(300, size=int(random.choice([60, 500, 3000])))
    table = looks(random, who).join(noise(random, len(who), 8)).assign(person=who)
    table["date"] = START + pd.to_timedelta(random.integers(400, size=len(who)), unit="D")
    table[list("abcd")] = random.integers([2, 5, 20, 100], size=(len(who), 4))
    table["id"] = [f"row_{number}" for number in range(len(who))]
    made = measure(table, table.index >= len(who) * random.choice([0.5, 0.8, 0.95]))
    assert made.settings.cv.scheme == "stratified" and not made.mismatches


def test_a_shifted_feature_and_a_file_sorted_by_class_keep_shuffled_folds(measure, random):
    table = noise(random, 3000, 6)
    table[:2000] = table[:2000].sort_values("y").to_numpy()
    table["z0"] += table["y"] + 0.5 * (table.index >= 2000)
    assert measure(table, table.index >= 2000).settings.cv.scheme == "stratified"


@pytest.mark.parametrize(("copies", "n_test"), [(12, 300), (200, 300), (200, 3), (200, 0)])
def test_copies_share_a_fold(measure, random, copies, n_test):
    who = np.r_[:copies, : 600 + n_test]
    table = noise(random, 900).iloc[who].reset_index(drop=True)
    table = table.assign(y=random.integers(2, size=len(who)), entered=random.random(len(who)))
    assert known_share(measure(table, who >= 600).plan, who[who < 600]) == 0


@pytest.mark.parametrize("n_test", [0, 300])
def test_copies_that_chance_makes_are_shuffled(measure, random, n_test):
    table = noise(random, 900).round()
    assert measure(table, table.index < n_test).settings.cv.scheme == "stratified"


def test_positives_in_three_groups_give_three_folds(measure, random):
    who, is_test = visits(random, 60)
    table = noise(random, len(who)).assign(person=who * 7 % 60, y=(who % 15 == 0).astype(int))
    made = measure(table, is_test)
    assert [made.target.values[fold.valid].any() for fold in made.plan.folds] == [True] * 3


def dates(day):
    return pd.Series(START + pd.to_timedelta(day, unit="D"))


TIMES = {
    "dates with blanks": lambda d: {"when": dates(d).mask(d % 50 == 7)},
    "a stray date": lambda d: {"when": dates(np.where(d == 500, 30_000, d))},
    "milliseconds": lambda d: {"c7": 1.6e12 + 8.64e7 * d},
    "digits": lambda d: {"c7": dates(d).dt.strftime("%Y%m%d").astype(int)},
    "a nameless count": lambda d: {"c7": d},
    "year and month": lambda d: {"Year": dates(d).dt.year, "Month": dates(d).dt.month},
    "a quarter's label": lambda d: {"c7": dates(d).dt.to_period("Q").astype("str")},
    "months as digits": lambda d: {"month": dates(d).dt.strftime("%Y%m").astype(int)},
    "seasons": lambda d: {"c7": [f"{n}/{(n + 1) % 100:02}" for n in 1990 + (d + 4) // 84]},
    "numbered eras": lambda d: {"era": [f"era{n // 20}" for n in d]},
    "inside the id": lambda d: {"id": [f"{n}/{t:%Y-%m-%d}" for n, t in enumerate(dates(d))]},
    "seconds of one day": lambda d: {"when": START + pd.to_timedelta(d * 30, unit="s")},
}


@pytest.mark.parametrize("form", TIMES)
def test_a_later_test_in_any_form_gets_forward_folds(measure, random, form):
    day = random.permutation(np.arange(1095).repeat(2))
    table = noise(random, len(day)).assign(y=random.normal(size=1095).cumsum()[day])
    made = measure(table.assign(**TIMES[form](day)), day >= 1004, {})
    assert made.settings.cv.scheme == "forward" and made.settings.cv.refit
    past = day[day < 1004]
    for train, valid in made.plan.folds:
        assert len(valid) > 30 and past[train].max() < past[valid].min()


@pytest.mark.parametrize("n_test", [1, 3])
def test_a_few_later_rows_are_enough_for_forward_folds(measure, random, n_test):
    table = pd.DataFrame({"year": range(2000, 2011 + n_test), "y": random.random(11 + n_test)})
    assert measure(table, table["year"] > 2010, {}).settings.cv.scheme == "forward"


def test_forward_folds_are_as_long_and_as_far_ahead_as_test(measure, random):
    day = np.r_[:700, 760:800].repeat(3)
    made = measure(noise(random, len(day)).assign(date=dates(day)), day >= 760)
    for train, valid in made.plan.folds:
        assert 50 <= day[valid].min() - day[train].max() <= 70
        assert 25 <= np.ptp(day[valid]) <= 45
    assert not made.mismatches


def test_later_rows_of_new_people(measure, random):
    who, is_test = visits(random, 600)
    day = np.where(is_test, 500 + own(random, who, 0, 80), random.integers(500, size=len(who)))
    table = noise(random, len(who)).assign(date=dates(day), person=random.permutation(600)[who])
    plan, past = measure(table, is_test).plan, day[~is_test]
    assert known_share(plan, who[~is_test]) == 0
    assert all(past[fold.train].max() < past[fold.valid].min() for fold in plan.folds)


def test_the_last_rows_of_each_user(measure, random):
    who, turn = np.divmod(np.arange(200 * 12), 12)
    day = own(random, who, 0, 900) + 3 * turn
    plan = measure(noise(random, len(who)).assign(user=who, date=dates(day)), turn >= 10).plan
    past = turn[turn < 10]
    assert [set(past[fold.valid]) for fold in plan.folds] == [{6, 7}, {8, 9}]
    assert all(past[fold.train].max() < past[fold.valid].min() for fold in plan.folds)


@pytest.mark.parametrize("as_time", [dates, lambda day: day])
def test_stretches_of_test_between_trains(measure, random, as_time):
    day = np.arange(900).repeat(3)
    is_test = day // 15 % 4 == 2
    plan, past = (
        measure(noise(random, len(day)).assign(day=as_time(day)), is_test).plan,
        day[~is_test],
    )
    leads = [abs(past[f.valid, None] - np.unique(past[f.train])).min(axis=1) for f in plan.folds]
    assert 2.5 < np.concatenate(leads).mean() < 8  # Test's is 4.3.


def test_a_competitions_time_means_forward_folds_even_without_a_test(measure, random):
    table = noise(random, 600).assign(day=random.permutation(600))
    made = measure(table, table.index < 0, BINARY | {"time": "day"}, n_folds=4, repeats=2)
    assert (made.settings.cv.scheme, made.settings.cv.time) == ("forward", None)
    assert len(made.plan.folds) == 4


def test_a_sample_of_a_large_table_finds_pairs_of_look_alikes(measure, random, monkeypatch):
    monkeypatch.setattr("pipeline.folds.measured.sample._TRAIN_ROWS", 1500)
    who = random.permutation(np.arange(30_000).repeat(2))
    table = looks(random, who, 12, 0.01).assign(y=own(random, who, 0, 2))
    is_test = who >= 24_000
    assert known_share(measure(table, is_test).plan, who[~is_test]) < 0.05


@pytest.fixture
def clinic(random):
    """A config that names no folds, for new people whose label is a coin toss."""
    who, is_test = visits(random)
    table = looks(random, who).assign(id=range(len(who)), y=own(random, who, 0, 2))
    table["the person"] = [f"p{n}" for n in who]
    Path("configs/competition").mkdir(parents=True)
    table[~is_test].to_csv("train.csv", index=False)
    table[is_test].drop(columns="y").to_csv("test.csv", index=False)
    Path("configs/competition/clinic.yaml").write_text(
        "# @package _global_\ndata_dir: .\ngbt: {num_round: 30, eta: 0.3}\n"
        "competition: {name: clinic, task: binary, target: y, id: id, metric: auc,"
        " drop: [the person], files: {sample: null}}\n"
    )
    return lambda *overrides: pipeline.run("clinic", "model=gbt", *overrides)


def test_a_run_stores_its_measured_folds_and_replays_them(clinic, caplog):
    run = clinic("output_dir=first")
    assert (run.settings.cv.scheme, run.settings.cv.group) == ("stratified_group", "the person")
    assert run.metrics["cv_score"] < 0.65 and run.metrics["fold_mismatches"] == []
    assert clinic("output_dir=first").settings.cv == run.settings.cv
    assert "Already finished" in caplog.text
    assert clinic("command=replay", "run=first").changes == []


def test_a_given_scheme_is_obeyed_and_its_mismatch_reported(clinic, caplog):
    run = clinic("cv=stratified")
    [mismatch] = run.metrics["fold_mismatches"]
    assert run.metrics["cv_score"] > 0.9 and mismatch in caplog.text
    assert "100% of test rows have a 'the person' that training lacks" in mismatch
    assert "Fold mismatch" in (run.output_dir / "report.html").read_text()
    remedy = shlex.split(mismatch.partition("A closer match: ")[2])
    assert compose(["competition=clinic", *remedy]).cv == clinic().settings.cv


@pytest.mark.parametrize("form", ["a key", "looks", "a key of child rows"])
def test_people_who_are_told_only_by_a_side_table(random, form):
    who, is_test = visits(random)
    table = pd.DataFrame({"id": range(len(who)), "z": random.random(len(who))})
    side = looks(random, who).assign(id=table["id"])
    side = side if form == "looks" else side.assign(person=[f"p{n}" for n in who])
    Path("given").mkdir()
    table.assign(y=own(random, who, 0, 2))[~is_test].to_csv("given/train.csv", index=False)
    table[is_test].to_csv("given/test.csv", index=False)
    pd.concat([side] * (3 if "child" in form else 1)).to_csv("given/scans.csv", index=False)
    quick = ["data_dir=given", "competition.metric=auc", "model=gbt", "gbt.num_round=30"]
    run = pipeline.run("auto", *quick)
    assert run.settings.cv.joins == {"scans": {"id": "id"}} and run.metrics["cv_score"] < 0.65
    assert run.metrics["fold_mismatches"] == []
    by_hand = replace(run.settings, cv=Validation("auto"))
    assert prepare(by_hand).settings.cv.joins == run.settings.cv.joins


def test_groups_that_test_shares_are_reported_as_too_strict(measure, random):
    who, _ = visits(random)
    table = noise(random, len(who)).assign(person=who)
    [mismatch] = measure(table, table.index % 5 == 0, scheme="group", group="person").mismatches
    assert "too poor" in mismatch.cause and mismatch.remedy == "cv=stratified"
