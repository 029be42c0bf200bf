"""Tests of a config: whether its features leak, and whether its CV score will hold on test."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from features._core.threads import limit_threads
from pipeline.audit.data_checks import drift, early_dates, lone_predictors, row_order_leakage
from pipeline.audit.findings import PASSED, SKIPPED, WARNING, Finding
from pipeline.audit.leaks import LeakTests
from pipeline.audit.sampling import sample_large_tables
from pipeline.audit.scenario import Scenario
from pipeline.config import Config
from pipeline.data.load import checked_tables, raw_tables
from pipeline.data.out_of_core.table import LargeTable
from pipeline.data.tables import Tables
from pipeline.experiment import Experiment, prepare
from pipeline.resolve import resolve
from pipeline.settings import Settings

MOST_TRAIN_ROWS, MOST_TEST_ROWS = 20_000, 5_000


def leak_tests(settings: Config, raw: Tables | None = None) -> list[Finding]:
    """Test a config's features for data leakage, without training a model.

    Args:
        settings: The config, as `pipeline.config.compose` gives it.
        raw: The tables, as a loader would give them. By default, the config's own.

    Returns:
        A `Finding` for each of the checks `own label`, `held-out labels`, `id`, `later facts` and
        `side tables' order`, one for `repeatable` if a column differs from run to run, and one for
        `sample` if a side table is read in parts.
    """
    resolved = resolve(settings)
    with limit_threads(resolved.threads):
        scenario, _, sampled = _sample(resolved, raw)
        return [*LeakTests(scenario).run(), *sampled]


def audit(
    settings: Settings, raw: Tables | None = None, announce: Callable[[str], None] = lambda _: None
) -> list[Finding]:
    """The leak tests, and the checks of the data and the folds."""
    announce("load")
    scenario, experiment, sampled = _sample(settings, raw)
    announce("features")
    findings = LeakTests(scenario, announce).run()
    announce("audit data and folds")
    checks = (lone_predictors, early_dates, row_order_leakage, drift)
    findings += [check(scenario) for check in checks]
    return [*findings, *_fold_checks(experiment), *sampled]


def _sample(settings: Settings, raw: Tables | None) -> tuple[Scenario, Experiment, list[Finding]]:
    """Some of the main rows, in the first and the last fold. Small side tables stay whole."""
    raw = raw_tables(settings) if raw is None else raw
    tables = checked_tables(raw, settings.competition)
    experiment = prepare(replace(settings, command="audit"), tables=tables)
    rows = experiment.featurizer.rows
    plan = replace(rows.plan, folds=[*rows.plan.folds[:-1][:1], rows.plan.folds[-1]], repeats=1)
    random = np.random.default_rng(settings.seed)
    train, test = (
        random.permutation(len(table))[:most]
        for table, most in ((raw.train, MOST_TRAIN_ROWS), (raw.test, MOST_TEST_ROWS))
    )
    findings = []
    if any(isinstance(table, LargeTable) for table in raw.side.values()):
        train, test, side, finding = sample_large_tables(experiment.featurizer, train, test)
        raw, findings = replace(raw, side=raw.side | side), [finding]
    scenario = Scenario(rows, raw, plan, np.arange(len(rows.table)), np.arange(len(raw.train)))
    return scenario.keeping(np.sort(train), np.sort(test)), experiment, findings


def _fold_checks(experiment: Experiment) -> list[Finding]:
    """The measurements that choose folds, and that every run checks its own by."""
    copies = Finding("duplicates", PASSED, "Validation rows have no more copies than test rows.")
    scheme = Finding("fold scheme", PASSED, "Validation rows are as new as test's.")
    if not len(experiment.tables.test):
        copies = copies._replace(cause="Validation rows have no more copies than chance gives.")
        scheme = Finding("fold scheme", SKIPPED, "There is no test to compare with.")
    findings = {True: copies, False: scheme}
    for each in experiment.mismatches:
        check = findings[each.is_of_copies].check
        findings[each.is_of_copies] = Finding(check, WARNING, each.cause, each.remedy)
    return list(findings.values())
