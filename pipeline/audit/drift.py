"""What a quick model can tell: test from train, and the target from the order of rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from boosting import CVResult, cv
from pipeline.audit.findings import PASSED, SKIPPED, WARNING, Finding, by_group
from pipeline.audit.scenario import Scenario
from pipeline.audit.target_leakage import as_outcomes, explained
from pipeline.errors import listing

_QUICK = {"eta": 0.3, "max_depth": 4, "num_round": 30, "max_bin": 64, "min_child_weight": 5}
_FEWEST_ROWS, _FOLDS = 30, 3
_SIGMAS = 4.5  # A finding must lie this far beyond chance, and be of some size:
_DRIFT_AUC, _CORRELATION, _GAIN_SHARE = 0.6, 0.08, 0.05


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
