"""The folds that are measured to mirror test, as auto's decisions."""

from dataclasses import replace
from typing import Any

import pandas as pd

from pipeline.auto.decisions import Draft
from pipeline.auto.forecast.history import Panel, find_panel, plan_origins
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.tables import Tables
from pipeline.folds.joins import Joins, joins_of
from pipeline.folds.measured.choice import SchemeChoice, choose_scheme
from pipeline.folds.measured.keys import is_named_as_key
from pipeline.folds.measured.sample import Sample
from pipeline.folds.measured.shift import TrainTestShift
from pipeline.settings.features import read_steps
from pipeline.settings.validation import ORDERED, SHUFFLED

_TINY = 2000  # rows
_REASONS = {
    "group": "no fold parts the rows that share it",
    "alike": "no fold parts the rows that agree in these",
    "radius": "or that differ by no more than this share of their ranks",
    "block": "no fold parts so many consecutive rows",
    "loose": "this share of the groups is dealt out row by row, as test has rows of known ones",
    "joins": "the side tables whose columns the folds go by",
    "column": "stretches of time, dealt out in turn",
    "time": "it orders the folds",
    "within": "each fold validates some of the last rows of each of these",
    "period": "as near to test's own stretch of time as train allows",
    "gap": "test begins that long after train ends",
    "n_folds": "as many as train allows",
}


def choose_folds(rows: MainTable) -> Panel | None:
    """Returns the series, where test is a forecast of them."""
    return _decide(rows, _measure(rows, {}, {}))


def reconsider_folds(rows: MainTable, sides: list[SideTable]) -> None:
    """Side tables are found after the folds, yet may be what sets test apart."""
    draft = rows.draft
    if draft.get("cv.scheme") not in SHUFFLED or draft.get("cv.group"):
        return
    groups = {name: steps for name, steps in draft.get("features", {}).items() if steps}
    steps = (step for name, each in groups.items() for step in read_steps(name, each))
    # Only a file's own columns are there when folds are drawn, and all rows only of a small one.
    frames = {
        side.name: side.table.frame.drop(columns=list(side.config.get("columns", {})))
        for side in sides
        if side.table.share == 1
    }
    joins = joins_of(steps, frames, rows.both)
    if joins and "joins" in (choice := _measure(rows, frames, joins)).keys:
        draft.forget("cv")
        _decide(rows, replace(choice, time=None))


def _measure(rows: MainTable, side: dict[str, pd.DataFrame], joins: Joins) -> SchemeChoice:
    draft = rows.draft
    has_classes = draft.get("competition.task") in ("binary", "multiclass")
    # What is wrong with the target, the run itself will say.
    outcomes = pd.factorize(rows.train[rows.targets[0]], sort=True, use_na_sentinel=False)[0]
    unused = {name for name in rows.train if name not in rows.kinds}
    tables = Tables(rows.train, rows.test, side=side)
    sample = Sample.of(tables, joins, outcomes, has_classes, rows.targets, unused)
    query, time = draft.get("competition.query"), draft.asked("competition.time")
    return choose_scheme(TrainTestShift(sample), _given(draft), query, time)


def _given(draft: Draft) -> Any:
    return {key: value for key, value in draft.asked("cv", {}).items() if value is not None}


def _decide(rows: MainTable, choice: SchemeChoice) -> Panel | None:
    draft, given, query = rows.draft, _given(rows.draft), rows.draft.get("competition.query")
    keys, why = dict(choice.keys), choice.why(len(rows.test) > 0)
    scheme, panel = keys.pop("scheme"), None
    if time := _decide_time(rows, choice):
        if choice.time and keys.get("time") == choice.time.expression:
            del keys["time"]
        may_forecast = given.get("scheme") != "forward" and "group" not in keys
        panel = find_panel(rows, time) if scheme in ORDERED and may_forecast else None
    if panel is not None or scheme == "origin":
        scheme, keys = "origin", {} if panel else {"n_folds": 1}
        why = "forward folds from a forecast's origin, as test carries train's series on"
    draft.decide("cv.scheme", scheme, why)
    for key in (key for key in _REASONS if key in keys):
        draft.decide(f"cv.{key}", keys[key], _REASONS[key])
    if panel is not None:
        plan_origins(rows, panel)
    if scheme in ORDERED:
        draft.decide("cv.refit", True, "the folds' models have not seen the latest rows")
    if scheme in SHUFFLED and len(rows.train) < _TINY and not (query or "group" in keys):
        draft.decide("cv.repeats", 3, "a steadier score for a small table")
    _leave_out_key(rows, keys)
    return panel


def _decide_time(rows: MainTable, choice: SchemeChoice) -> str | None:
    """The column that is both the folds' time and the features' cutoff, if one is."""
    draft, time = rows.draft, choice.time
    if time is None or not time.is_certain or draft.is_given("cv.time"):
        return None
    name = time.expression
    if draft.is_given("competition.time") and draft.asked("competition.time") != name:
        return None
    if name not in rows.train or name == rows.id:
        name = rows.derive(rows.free_name("time"), time.expression)
    return str(
        draft.decide("competition.time", name, "when each row happens; features see only its past")
    )


def _leave_out_key(rows: MainTable, keys: dict[str, Any]) -> None:
    """A number that merely recurs with its group, such as a height, stays a feature."""
    name = keys.get("group")
    if name not in rows.kinds or keys.get("loose"):
        return
    if rows.kinds[name].name == "category" or is_named_as_key(name):
        rows.unused[name] = "test has other groups"
        del rows.kinds[name]
