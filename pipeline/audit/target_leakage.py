"""Leaks that lie in the data, where no change to the tables can show them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from features._core.keys import as_list
from features.relational.aggregates import aggregate
from pipeline.audit.findings import FAILED, PASSED, WARNING, Finding, at_fault
from pipeline.audit.scenario import Scenario
from pipeline.data.periods import follow_in_time, known_in_advance
from pipeline.data.target import Target
from pipeline.data.values import are_days
from pipeline.errors import listing
from pipeline.featurize.calls import StepCall

_BINS, _FEWEST_ROWS = 64, 30
# Shares of the target's variance. An honest lag can explain nearly all of a smooth target.
_SUSPICIOUS, _DAMNING = {"classes": 0.9, "numbers": 0.99}, {"classes": 0.97, "numbers": 0.9999}


def lone_predictors(scenario: Scenario) -> Finding:
    """Features that all but determine the target, each on its own."""
    features, plan = scenario.features, scenario.plan
    target = scenario.rows.target.take(plan.rows)
    kind = "numbers" if target.classes is None else "classes"
    outcomes, split = as_outcomes(target), len(plan.folds) - 1
    rows = np.r_[plan.folds[split].train, plan.folds[split].valid]
    if len(rows) < _FEWEST_ROWS:
        return Finding("lone predictor", WARNING, "Not tested: there are too few rows.")
    shares = {
        (group, name): explained(column, outcomes[rows])
        for group, block in features.blocks.items()
        for name, column in block.visible.of(split).take(rows).items()
    }
    found = [feature for feature, share in shares.items() if share >= _SUSPICIOUS[kind]]
    damning = {group for group, name in found if shares[group, name] >= _DAMNING[kind]}
    status = FAILED if any(_reads_side_table(scenario, group) for group in damning) else WARNING
    (_, best), share = max(shares.items(), key=lambda item: item[1])
    if not found:
        cause = f"The best single feature, {best!r}, explains {share:.0%} of the target's variance."
        return Finding("lone predictor", PASSED, cause)
    cause = f"One feature explains up to {share:.1%} of the target's variance"
    remedy = "If it holds the outcome, leave it out, or give its table a later `known`."
    return at_fault("lone predictor", status, cause, remedy, found)


def early_dates(scenario: Scenario) -> Finding:
    """Signs that a side table is used before it was known."""
    if doubts := list(_doubts(scenario)):
        remedy = "Set `known` to when a row's last value was final, and give a competition.cutoff."
        return Finding("availability", WARNING, " ".join(doubts), remedy)
    return Finding("availability", PASSED, "No side table's dates contradict its `known`.")


def as_outcomes(target: Target) -> np.ndarray:
    """An indicator for each class, or the ranks of a numeric target: (rows, outputs)."""
    if target.classes is None:
        return np.asarray(pd.Series(target.values).rank(pct=True).to_numpy()[:, None])
    return np.asarray(target.values[:, None] == np.arange(len(target.classes)), float)


def explained(column: pd.Series, outcomes: np.ndarray) -> float:
    """By the mean of the other rows in a row's bin, or by the order of the values."""
    if not (variance := outcomes.var(axis=0).sum()):
        return 0.0
    bins, share = pd.factorize(column, use_na_sentinel=False)[0], 0.0
    if column.dtype.kind in "iuf" and bins.max() >= min(_BINS, len(bins) // 10):
        ranks = column.rank(pct=True).fillna(-1).to_numpy(np.float64)
        edges = list(np.linspace(0, 1, min(_BINS, len(bins) // 10)))
        if outcomes.shape[1] > 1:  # A rare class would otherwise share a bin with others.
            for own in (ranks[member > 0] for member in outcomes.T if member.any()):
                edges += [own.min(), np.nextafter(own.max(), 2)]
        elif (present := ranks >= 0).mean() > 0.5 and outcomes[present].std():
            share = np.corrcoef(ranks[present], outcomes[present, 0])[0, 1] ** 2
        bins = np.searchsorted(np.sort(edges), ranks, side="right")
    others, error = np.bincount(bins)[bins] - 1, 0.0
    for values in outcomes.T:
        means = (np.bincount(bins, values)[bins] - values) / np.maximum(others, 1)
        error += np.mean((values - np.where(others, means, values.mean())) ** 2)
    return float(max(share, 1 - error / variance))


def _reads_side_table(scenario: Scenario, group: str) -> bool:
    return any(
        set(call.tables.values()) & set(scenario.raw.side)
        or any(_reads_side_table(scenario, needed) for needed in call.step.needs)
        for call in scenario.featurizer.calls.get(group, [])
    )


def _doubts(scenario: Scenario) -> Iterator[str]:
    cutoff, featurizer = scenario.original.timeline.cutoff, scenario.featurizer
    uncut = [call for call in featurizer.all_calls if "cutoff" not in call.step.args]
    yield from dict.fromkeys(doubt for call in uncut for doubt in _own_period(scenario, call))
    for name in dict.fromkeys(table for call in uncut for table in call.tables.values()):
        source = featurizer.side_tables.base(name) if name in scenario.raw.side else None
        if source is None or source.known is None:
            continue
        known = source.evaluate(source.known)
        if cutoff is None:
            yield f"tables.{name} has a `known`, but with no cutoff all of it is used."
        elif known.dtype.kind == "M":
            if are_days(known) and not are_days(cutoff):
                yield f"tables.{name} is known from midnight, so rows see the rest of their day."
            later = [
                column
                for column, dates in source.table.items()
                if dates.dtype.kind == "M"
                and (dates.dt.tz is None) == (known.dt.tz is None)
                and (dates > known).sum() > 0.9 * dates.count()
            ]
            if later:
                yield f"tables.{name} holds dates later than its `known`: {listing(later)}."


def _own_period(scenario: Scenario, call: StepCall) -> Iterator[str]:
    """A step that finds a row's own season or day, in a table that may hold its results."""
    rows, name = scenario.rows, call.tables.get("source", "")
    keys = [key for key in call.join_keys if key in rows.table]
    if rows.time is None or name not in scenario.raw.side:
        return
    source, time = scenario.featurizer.side_tables.base(name), rows.time
    periods = [key for key in keys if follow_in_time(rows.table[[key]], time)]
    if not periods or not len(source.table):
        return
    pairs, args = call.join_keys, call.step.args
    named = as_list(args.get("columns") or args.get("statistics") or list(source.table))
    used = source.table[[n for n in source.table if n in named and n not in pairs.values()]]
    ahead = known_in_advance(name, used, len(periods) == len(pairs), time.dtype.kind == "M", True)
    if len(ahead) == used.shape[1]:
        return
    by = {key: pairs[key] for key in periods}
    counts = aggregate(rows.table, source, by, {"*": "count"}, cutoff=rows.cutoff)["count"]
    if (counts > 0).mean() > 0.5:
        yield (
            f"Rows see their own period ({listing(periods)}) of tables.{name}. "
            "That is right only for calendars and plans."
        )
