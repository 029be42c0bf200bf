"""The leak tests: change what a row must not know, compute its features again, and compare."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.audit import perturbations
from pipeline.audit.findings import FAILED, PASSED, SKIPPED, WARNING, Feature, Finding, at_fault
from pipeline.audit.perturbations import FutureChange, with_another_future
from pipeline.audit.scenario import Scenario
from pipeline.errors import UserError
from pipeline.featurize.blocks import FeatureSet

_ROUNDING, _TRIED_ALONE = 1e-4, 3
# Each test's position among the cutoffs, and what it does to the future.
_FEWER, _MORE = FutureChange(deleted=0.9), FutureChange(added=0.3)
_FUTURES = {0.35: _FEWER, 0.6: _MORE, 0.85: _FEWER}
# Where a step refuses the changed tables, as a lookup does a repeated key.
_MILDER = [FutureChange(deleted=0.5), FutureChange(deleted=0.5, changes_values=False)]


class Perturbation(NamedTuple):
    scenario: Scenario
    features: FeatureSet
    rows: np.ndarray  # Those that must not move, by their numbers in the base's features.
    split: int | None = None  # The only one that must not.
    tolerance: float = 0


class LeakTests:
    def __init__(self, base: Scenario, announce: Callable[[str], None] = lambda _: None) -> None:
        self._base, self._rows, self._announce = base, base.rows, announce
        self._random = np.random.default_rng(base.original.settings.seed)
        self._all = np.arange(len(base.model_rows))
        self._unsteady: list[Feature] | None = None

    def run(self) -> list[Finding]:
        _ = self._base.features
        own_steps = "A function marked @features.rowwise must not look at other rows."
        findings = [
            self._test("own label", "their own labels and outcomes", self._own_labels(), own_steps),
            self._test("held-out labels", "held-out labels", self._held_out(), own_steps),
            self._test("id", "the ids' values", self._ids(), "Use the id only as a key."),
            self._later_facts(),
            self._side_table_order(),
        ]
        if self._unsteady:
            cause = "These differ from run to run, so cannot be tested"
            findings.append(at_fault("repeatable", FAILED, cause, "Seed the step.", self._unsteady))
        return findings

    def _test(self, check: str, what: str, cases: Iterable[Perturbation], remedy: str) -> Finding:
        self._announce(f"audit {check}")
        moved, compared = [], np.zeros(len(self._all), bool)
        try:
            for case in cases:
                compared[case.rows] = True
                moved += self._moved(case)
        except UserError as error:
            if not moved:
                return Finding(check, WARNING, f"Not tested: on changed tables, {error}")
        if moved and self._unsteady is None:  # Some may move when nothing has changed.
            again = replace(self._base)
            self._unsteady = self._moved(Perturbation(again, again.features, self._all))
        if moved := [each for each in dict.fromkeys(moved) if each not in (self._unsteady or [])]:
            return at_fault(check, FAILED, f"Rows' features change with {what}", remedy, moved)
        if not compared.any():
            return Finding(check, SKIPPED, "Does not apply to this config.")
        return Finding(check, PASSED, f"{compared.sum():,} row(s) did not change with {what}.")

    def _own_labels(self) -> Iterator[Perturbation]:
        """Many rows at once: those that may not learn from each other either."""
        timeline, plan = self._rows.timeline, self._base.plan
        if timeline.known is not None:
            assert timeline.cutoff is not None
            cutoff = timeline.cutoff.iloc[: timeline.n_train]
            for share in (0.25, 0.75):
                moment = _quantile(cutoff.iloc[plan.rows], share)
                at_once = (cutoff <= moment) & ((timeline.known >= moment) | (cutoff == moment))
                chosen = at_once.to_numpy()
                yield self._relabelled(chosen, np.flatnonzero(chosen[plan.rows]))
        elif timeline.cutoff is None or timeline.cutoff.nunique() == 1:
            yield from self._own_inner_fold()
        else:  # No step may learn from any label.
            yield self._relabelled(np.ones(timeline.n_train, bool), self._all)

    def _own_inner_fold(self) -> Iterator[Perturbation]:
        """An inner fold. A step may leave out just a row itself, so what moves is tried alone."""
        plan, labels = self._base.plan, self._rows.fold_labels[0]
        folds = labels.inner_folds[plan.rows]
        units = plan.rows if labels.groups is None else labels.groups[plan.rows]

        def cases(chosen: np.ndarray) -> list[Perturbation]:
            """Held out, the rows may learn from each other. The next test covers them there."""
            case = self._relabelled(chosen, np.flatnonzero(chosen))
            return [
                case._replace(rows=np.intersect1d(case.rows, fold.train), split=split)
                for split, fold in enumerate(plan.splits)
            ]

        together, counts = cases(folds == folds[0]), np.zeros(len(folds), int)
        for case in together:
            counts[case.rows] += sum(
                cells.to_numpy(bool).sum(axis=1) for _, cells in self._cells(case)
            )
        if not counts.any():
            yield from together
        suspects = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        for unit in pd.unique(units[suspects])[:_TRIED_ALONE]:
            yield from cases(units == unit)

    def _held_out(self) -> Iterator[Perturbation]:
        timeline, plan = self._rows.timeline, self._base.plan
        for split, fold in enumerate(plan.validated):
            if not len(fold.valid):
                continue
            hidden, rows = np.ones(timeline.n_train, bool), self._all
            hidden[plan.rows[fold.train]] = False
            if plan.origins is not None:
                hidden = (timeline.train_known > plan.origins.iloc[fold.valid].max()).to_numpy()
                rows = np.r_[fold.train, fold.valid]
            elif self._rows.settings.cv.rolling:
                moment = _quantile(self._cutoff.iloc[fold.valid], 0.5)
                hidden &= (timeline.train_known >= moment).to_numpy()
                rows = np.flatnonzero(self._cutoff <= moment)
            yield self._relabelled(hidden, rows)._replace(split=split)

    def _relabelled(self, chosen: np.ndarray, rows: np.ndarray) -> Perturbation:
        scenario = perturbations.with_other_labels(self._base, chosen, self._random)
        return Perturbation(scenario, scenario.features, rows)

    def _ids(self) -> Iterator[Perturbation]:
        if scenario := perturbations.with_other_ids(self._base, self._random):
            yield Perturbation(scenario, scenario.features, self._all)

    def _later_facts(self) -> Finding:
        remedy = (
            "Keep to `cutoff`, or use aggregate with `source: main` for the past. If test rows "
            "may use later rows too, state the step's `scope`."
        )
        what = "what is known after their cutoff"
        finding = self._test("later facts", what, self._futures(), remedy)
        steps = [(group, s) for group, steps in self._rows.settings.steps.items() for s in steps]
        exempt = dict.fromkeys(f"{g} ({s.step}, scope {s.scope})" for g, s in steps if s.scope)
        if not exempt or finding.status == SKIPPED:
            return finding
        return finding._replace(cause=f"{finding.cause} Exempt: {', '.join(exempt)}.")

    def _futures(self) -> Iterator[Perturbation]:
        if self._rows.cutoff is None:
            return
        known = perturbations.side_times(self._base)
        for share, change in _FUTURES.items():
            moment = _quantile(self._cutoff.iloc[: len(self._base.plan.rows)], share)
            rows = np.flatnonzero(self._cutoff <= moment)
            for each in (change, *_MILDER):
                scenario = with_another_future(self._base, moment, known, each, self._random)
                try:
                    features = scenario.features_beside(self._base)
                except UserError:
                    if each is _MILDER[-1]:
                        raise
                else:
                    # A matrix product may round a row differently once it has moved up.
                    tolerance = _ROUNDING if each.deleted else 0
                    yield Perturbation(scenario, features, rows, tolerance=tolerance)
                    break

    def _side_table_order(self) -> Finding:
        def cases() -> Iterator[Perturbation]:
            if self._base.raw.side:
                scenario = perturbations.with_shuffled_side_tables(self._base, self._random)
                yield Perturbation(scenario, scenario.features, self._all, tolerance=_ROUNDING)

        remedy = "Order the table by a column: give it a `time` that has no ties within a key."
        finding = self._test("side tables' order", "the side tables' row order", cases(), remedy)
        # A built-in step reads the order only to break ties, which may well be what is meant.
        steps = [s for group in finding.columns for s in self._rows.settings.steps.get(group, [])]
        is_mild = finding.status == FAILED and all(step.is_built_in for step in steps)
        return finding._replace(status=WARNING) if is_mild else finding

    @cached_property
    def _cutoff(self) -> pd.Series:
        assert self._rows.cutoff is not None
        return self._rows.cutoff.iloc[self._rows.first_kept :]

    def _moved(self, case: Perturbation) -> list[Feature]:
        return [
            (group, n) for group, cells in self._cells(case) for n in cells.columns[cells.any()]
        ]

    def _cells(self, case: Perturbation) -> Iterator[tuple[str, pd.DataFrame]]:
        """For each group, and each split that it differs by: which values moved."""
        original_rows, first = np.unique(case.scenario.model_rows, return_index=True)
        rows = first[np.searchsorted(original_rows, self._base.model_rows[case.rows])]
        splits = range(len(self._base.plan.splits)) if case.split is None else [case.split]
        for group, block in self._base.features.blocks.items():
            before, after = block.visible, case.features.blocks[group].visible
            for split in splits if before.own or after.own else [0]:
                old, new = before.of(split).take(case.rows), after.of(split).take(rows)
                yield group, _differing(old, new, case.tolerance)


def _differing(before: pd.DataFrame, after: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Another row's category may come and go as a column, which tells these rows nothing."""
    names = before.columns.intersection(after.columns)
    if not before.columns.equals(after.columns):
        before, after = before[names], after[names]
    kinds = zip(before.dtypes, after.dtypes, strict=True)
    are_numbers = np.array([old.kind in "biuf" and new.kind in "biuf" for old, new in kinds], bool)
    differs = np.empty(before.shape, bool)
    old, new = (
        frame.loc[:, are_numbers].to_numpy(np.float64, na_value=np.nan) for frame in (before, after)
    )
    scale = np.abs(np.where(np.isfinite(old), old, 0)).sum(axis=0) / max(len(old), 1)
    differs[:, are_numbers] = ~np.isclose(old, new, tolerance, tolerance * scale, equal_nan=True)
    for place in np.flatnonzero(~are_numbers):
        old, new = (f.iloc[:, place].to_numpy(object, na_value=None) for f in (before, after))
        differs[:, place] = old != new
    return pd.DataFrame(differs, columns=names)


def _quantile(times: pd.Series, share: float) -> object:
    """One of the times, so that the boundary itself is tested."""
    return times.sort_values().iloc[int(share * len(times))]
