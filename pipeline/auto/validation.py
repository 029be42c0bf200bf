"""The folds that are measured to mirror test, as auto's decisions."""

from dataclasses import replace
from typing import cast

import pandas as pd

from pipeline.auto.forecast.panels import Panel, find_panel, plan_origins
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_names import is_named_as_key
from pipeline.data.tables import Tables
from pipeline.folds.joins import Joins, joins_of
from pipeline.folds.measured.choice import SchemeChoice, choose_scheme
from pipeline.folds.measured.partial_cv import PartialCV
from pipeline.folds.measured.sample import Sample
from pipeline.folds.measured.shift import TrainTestShift
from pipeline.settings.features import read_steps
from pipeline.settings.validation import ORDERED, SHUFFLED

_TINY = 2000  # rows
_REASONS = {
    "group": "rows with the same value stay in one fold",
    "alike": "rows that agree in these columns stay in one fold",
    "radius": "so do rows whose ranks in them differ by at most this share",
    "block": "this many consecutive rows stay in one fold",
    "loose": "this share of the groups is split across folds, as test shares groups with train",
    "joins": "the side tables whose columns define the folds",
    "column": "periods of time, assigned to the folds in turn",
    "time": "the folds follow this time",
    "within": "each fold validates some of the last rows of each such group",
    "period": "the length of each fold, as close to test's as train allows",
    "gap": "test begins that long after train ends",
    "n_folds": "as many as train allows",
}


def choose_folds(main: MainTable) -> Panel | None:
    """Returns the series, where test is a forecast of them."""
    return _decide(main, _measure(main, {}, {}))


def reconsider_folds(main: MainTable, side_tables: list[SideTable]) -> None:
    """Side tables are found after the folds, yet may be what sets test apart."""
    config = main.config
    if config.cv.scheme.value not in SHUFFLED or config.cv.group.value:
        return
    groups = {name: steps for name, steps in (config.features.value or {}).items() if steps}
    steps = (step for name, each in groups.items() for step in read_steps(name, each))
    # Only a file's own columns are there when folds are drawn, and all rows only of a small one.
    whole = [table for table in side_tables if table.share == 1]
    frames = {table.name: table.frame.drop(columns=[*table.settings.columns]) for table in whole}
    joins = joins_of(steps, frames, main.both)
    if joins and "joins" in (choice := _measure(main, frames, joins)).keys:
        config.forget("cv")
        _decide(main, replace(choice, time=None))


def _measure(main: MainTable, frames: dict[str, pd.DataFrame], joins: Joins) -> SchemeChoice:
    config = main.config
    has_classes = config.competition.task.value in ("binary", "multiclass")
    # What is wrong with the target, the run itself will say.
    outcomes = pd.factorize(main.train[main.targets[0]], sort=True, use_na_sentinel=False)[0]
    unused = {name for name in main.train if name not in main.kinds}
    tables = Tables(main.train, main.test, side=frames)
    sample = Sample.of(tables, joins, outcomes, has_classes, main.targets, unused)
    query, time = config.competition.query.value, config.competition.time.given
    given = {key: value for key, value in (config.cv.given or {}).items() if value is not None}
    return choose_scheme(TrainTestShift(sample), cast(PartialCV, given), query, time)


def _decide(main: MainTable, choice: SchemeChoice) -> Panel | None:
    cv, keys, panel = main.config.cv, choice.keys.copy(), None
    scheme, why = keys["scheme"], choice.why(len(main.test) > 0)
    if time := _decide_time(main, choice):
        if choice.time and keys.get("time") == choice.time.expression:
            del keys["time"]
        may_forecast = cv.scheme.given != "forward" and "group" not in keys
        panel = find_panel(main, time) if scheme in ORDERED and may_forecast else None
    if panel is not None or scheme == "origin":
        scheme, keys = "origin", PartialCV() if panel else PartialCV(n_folds=1)
        why = "folds that forecast from an origin, because test continues train's time series"
    cv.scheme.decide(scheme, why)
    for key in filter(keys.__contains__, _REASONS):
        cv[key].decide(keys.get(key), _REASONS[key])
    if panel is not None:
        main.series = panel.keys
        plan_origins(panel)
    if scheme in ORDERED:
        cv.refit.decide(True, "a final model is trained on all rows, including the latest")
    is_grouped = main.config.competition.query.value or "group" in keys
    if scheme in SHUFFLED and len(main.train) < _TINY and not is_grouped:
        cv.repeats.decide(3, "repeated folds give a steadier score on a small table")
    _leave_out_key(main, keys)
    return panel


def _decide_time(main: MainTable, choice: SchemeChoice) -> str | None:
    """The column that is both the folds' time and the features' cutoff, if one is."""
    config, time = main.config, choice.time
    if time is None or not time.is_certain or config.cv.time.is_given:
        return None
    name = time.expression
    if config.competition.time.is_given and config.competition.time.given != name:
        return None
    if name not in main.train or name == main.id:
        name = main.derive(main.free_name("time"), time.expression)
    return config.competition.time.decide(name, "each row's time; features use only earlier data")


def _leave_out_key(main: MainTable, keys: PartialCV) -> None:
    """A number that merely recurs with its group, such as a height, stays a feature."""
    name = keys.get("group", "")
    if name not in main.kinds or keys.get("loose"):
        return
    if main.kinds[name].name == "category" or is_named_as_key(name):
        main.leave_out(name, "test has other groups")
