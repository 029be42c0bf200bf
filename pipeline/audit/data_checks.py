"""What no change to the tables can show: leaks in the data itself, and drift from train to test."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from boosting import CVResult, cv
from features._core.keys import as_list
from features.relational.aggregates import aggregate
from pipeline.audit.findings import FAILED, PASSED, SKIPPED, WARNING, Finding, at_fault, by_group
from pipeline.audit.scenario import Scenario
from pipeline.data.periods import follow_in_time, known_in_advance
from pipeline.data.target import Target
from pipeline.data.values import are_days
from pipeline.errors import listing
from pipeline.featurize.calls import StepCall

_BINS, _FEWEST_ROWS = 64, 30
# Shares of the target's variance. An honest lag can explain nearly all of a smooth target.
_SUSPICIOUS, _DAMNING = {"classes": 0.9, "numbers": 0.99}, {"classes": 0.97, "numbers": 0.9999}

_QUICK = {"eta": 0.3, "max_depth": 4, "num_round": 30, "max_bin": 64, "min_child_weight": 5}
_FOLDS = 3
_SIGMAS = 4.5  # A finding must lie this far beyond chance, and be of some size:
_DRIFT_AUC, _CORRELATION, _GAIN_SHARE = 0.6, 0.08, 0.05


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


def drift(scenario: Scenario) -> Finding:
    """Adversarial validation, on the columns that were not learnt from labels."""
    table, n_train = _shared(scenario, with_learnt=False), scenario.features.n_train
    if min(n_train, len(table) - n_train) < _FEWEST_ROWS or not table.shape[1]:
        return Finding("drift", SKIPPED, "There is too little of test to compare.")
    is_test = np.arange(len(table)) >= n_train
    result = _quick_model(scenario, table, is_test.astype(int), objective="binary:logistic")
    ranks, n_test = pd.Series(result.oof).rank(), is_test.sum()
    auc = (ranks[is_test].mean() - (n_test + 1) / 2) / n_train
    cause = f"A model tells test from train with AUC {auc:.3f}"
    if auc < max(_DRIFT_AUC, 0.5 + _SIGMAS * np.sqrt(len(table) / (12 * n_train * n_test))):
        return Finding("drift", PASSED, f"{cause}.")
    gain = pd.concat([pd.Series(m.importance("total_gain")) for m in result.models], axis=1)
    shares = (gain.sum(axis=1) / gain.sum(axis=None)).sort_values(ascending=False)
    # Trees spend some gain on noise too, so the lesser columns must also differ on their own.
    first, *others = shares.index[: max(1, (shares >= _GAIN_SHARE).sum())]
    names = [first, *(n for n in others if explained(table[n], is_test[:, None] * 1.0) > 0.01)]
    groups = scenario.features.groups
    columns = by_group((group, name) for group in groups for name in names if name in groups[group])
    by = ", ".join(f"{name!r} ({shares[name]:.0%})" for name in names[:6])
    remedy = "Try without these columns, under folds that differ in the same way."
    return Finding("drift", WARNING, f"{cause}, by {by} of its gain.", remedy, columns)


def row_order_leakage(scenario: Scenario) -> Finding:
    """Whether neighbours in some order share what the features leave unexplained."""
    plan, timeline = scenario.plan, scenario.rows.timeline
    rows, first = np.unique(plan.rows, return_index=True)
    table = _shared(scenario, with_learnt=plan.origins is not None).take(first)
    if len(rows) < _FEWEST_ROWS:
        return Finding("order signal", SKIPPED, "There are too few rows.")
    outcomes = as_outcomes(scenario.rows.target.take(rows))
    outcomes = outcomes[:, 1:] if outcomes.shape[1] == 2 else outcomes
    residuals = outcomes - outcomes.mean(axis=0)
    if table.shape[1]:
        for output in np.argsort(-outcomes.var(axis=0))[:10]:
            residuals[:, output] -= _quick_model(scenario, table, residuals[:, output]).oof
    found = []
    for name, positions in _orders(scenario):
        ranks = positions.iloc[rows].reset_index(drop=True).dropna()
        if len(ranks) < _FEWEST_ROWS or ranks.nunique() < len(ranks) / 2:
            continue
        if timeline.time is not None:
            times = timeline.train_time.iloc[rows[ranks.index]].rank().to_numpy()
            if times.std() and abs(np.corrcoef(times, ranks.rank())[0, 1]) > 0.95:
                continue  # The order is time's, which the config knows of.
        ordered = residuals[ranks.sort_values(kind="stable").index]
        correlation = (ordered[1:] * ordered[:-1]).sum() / max((ordered**2).sum(), 1e-12)
        is_left = (ordered**2).mean() > 0.01 * outcomes.var(axis=0).mean()
        if is_left and abs(correlation) > max(_CORRELATION, _SIGMAS / np.sqrt(len(ranks))):
            found.append(f"{name} ({correlation:.2f})")
    if not found:
        return Finding("order signal", PASSED, "Neither ids nor row order tell of the target.")
    cause = f"Beyond the features, neighbours' targets correlate in: {listing(found)}."
    remedy = "Build no feature on it. If it stands for time or a group, split the folds by that."
    return Finding("order signal", WARNING, cause, remedy)


def _orders(scenario: Scenario) -> Iterator[tuple[str, pd.Series]]:
    """For each row of train, its position in each order."""
    rows = scenario.rows
    train, id_name = rows.tables.train, rows.settings.competition.id
    yield "the rows of train", pd.Series(np.arange(len(train)))
    if id_name in train:
        numbers = pd.to_numeric(train[id_name], errors="coerce")
        yield "the id", (train[id_name] if numbers.isna().any() else numbers).rank()
    calls = [call for call in scenario.featurizer.all_calls if len(call.join_keys) == 1]
    joins = dict.fromkeys((call.tables[call.joined], *call.join_keys.popitem()) for call in calls)
    for name, own, key in joins:
        if name in scenario.raw.side and own in train and train[own].is_unique:
            table = scenario.featurizer.side_tables.base(name).table
            if key in table:
                keys = (rows.as_ids(table[key]) if own == id_name else table[key]).drop_duplicates()
                yield f"the rows of {name}", train[own].map(pd.Series(keys.index, keys))


def _shared(scenario: Scenario, with_learnt: bool) -> pd.DataFrame:
    """What is learnt from labels differs by design: by inner fold, or in a forecast by origin."""
    blocks = scenario.features.blocks.values()
    frames = [b.visible.drop([] if with_learnt else b.learnt).shared for b in blocks]
    return pd.concat(frames, axis=1)


def _quick_model(scenario: Scenario, X: pd.DataFrame, y: np.ndarray, **params: str) -> CVResult:
    settings = scenario.original.settings
    given = _QUICK | {"seed": settings.seed, "nthread": settings.threads}
    return cv(given | params, X, y, _FOLDS)
