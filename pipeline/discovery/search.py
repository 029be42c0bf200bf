"""One search: rounds of screening and confirming, for as long as they gain and work is left.

The best of thousands always looks good on the rows that chose it. So each inner fold is given what
a screen without its rows has chosen, and a round counts only if the folds then do better.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.discovery import kernels
from pipeline.discovery.candidates import Candidate
from pipeline.discovery.judge import Judge, Verdict, fit_work
from pipeline.discovery.proposals import Point, Proposer
from pipeline.discovery.sample import SearchRows
from pipeline.discovery.screening import Scored, Screen

_FEWEST_ROWS, _LEAST_SHARE = 200, 1 / 8  # of a sample that can speak for the table
_FITS = 6  # A search needs the work of about so many plain verdicts.
_ROUNDS = 4
_SCREENING_SHARE, _FIRST_SHARE = 0.35, 0.65  # of the work that is left, and of a screen's
_GENERATIONS, _PARENTS, _PARENT_MERIT = 2, 4, -1.0
_MOST_CLEAR = 16
_NARROWEST, _BROADEST, _KEPT_SHARE = 16, 100, 0.4
_CONFIDENCE = 0.5  # standard errors by which a round must lead


class Shortlist(NamedTuple):
    clear: list[Candidate]  # Each explains more than luck would, and something of its own.
    broad: list[Candidate]  # The best formulas, which may be too weak to show one by one.


def sample_size(rows: int, columns: int, outputs: int, work: float) -> int:
    """How many rows the work suffices for, or 0 if those are too few."""
    least, size = max(_FEWEST_ROWS, rows * _LEAST_SHARE), rows
    while size >= least and _FITS * fit_work(size, columns, 0, outputs) > work:
        size = int(size * 0.9)
    return size if size >= least else 0


def judge_of(rows: SearchRows, work: float) -> Judge | None:
    """None if this much work can find nothing on these rows."""
    size = sample_size(len(rows.train), rows.seen.shape[1], rows.outputs, work)
    if not size or rows.table.columns.empty:
        return None
    judge = Judge(rows, np.random.default_rng(rows.seed).permutation(len(rows.train))[:size])
    return judge if judge.can_learn else None


class Search:
    def __init__(
        self, judge: Judge, work: float, families: Collection[str], points: Sequence[Point]
    ) -> None:
        self.found: list[Candidate] = []
        self.screened = 0  # the most candidates that one screen has tried
        self._judge, self._work, self._screening = judge, work, 0.0
        self._verdict, rows = judge.verdict(), judge.rows
        scored = rows.train[judge.sample[judge.validated]]
        pooled = scored if rows.pool is None else np.flatnonzero(rows.pool)
        order = np.r_[scored, np.setdiff1d(pooled, scored)[: 2 * len(scored)]]
        # The pairs of so many columns are about as many as can be screened.
        columns = int(np.clip(4000 * math.sqrt(work / (len(scored) + 2000)), 16, 200))
        columns = min(columns, max(8, 2**24 // len(order)))  # and their copies stay under 1 GiB
        importance = self._verdict.importance
        ranked = sorted(rows.table.columns, key=lambda name: -importance[name])[:columns]
        barred = {"counts": rows.pool is None, "groups": rows.pool is None}
        barred["targets"] = rows.labels is None
        allowed = [name for name in families if not barred.get(name)]
        self._proposer = Proposer(rows.table.take(order), ranked, allowed, points)

    def run(self) -> list[Candidate]:
        for number in range(_ROUNDS):
            if self._left < (2.5 + bool(number)) * self._fit_work(_PARENTS):
                break
            if number:
                self._verdict = self._with([[]] * len(self._judge.folds))
            if not (winners := self._round()):
                break
            self.found += winners
        return self.found

    @property
    def _left(self) -> float:
        return self._work - self._judge.work - self._screening - self._proposer.work

    def _round(self) -> list[Candidate]:
        judge, best = self._judge, self._verdict
        share = _SCREENING_SHARE * self._left / (len(judge.folds) + 1)
        lists = [self._shortlist(np.isin(judge.validated, rows), share) for _, rows in judge.folds]
        taken: list[list[Candidate]] = [[] for _ in lists]
        winners: list[Candidate] = []
        clear = [each.clear for each in lists]
        if any(clear) and judge.leads(trial := self._with(clear), best, _CONFIDENCE):
            best, taken = trial, clear
            winners += self._shortlist(np.zeros(len(judge.validated), bool), share).clear
        width = _BROADEST
        while width >= _NARROWEST and self._fit_work(width) > self._left:
            width = int(width * 0.8)
        if width >= _NARROWEST and all(broad := [each.broad[:width] for each in lists]):
            trial = self._with([[*a, *b] for a, b in zip(taken, broad, strict=True)])
            if judge.leads(trial, best, _CONFIDENCE):
                tried = self._new(each for own in broad for each in own)
                tried.sort(key=lambda each: -trial.importance[each])
                winners += tried[: math.ceil(_KEPT_SHARE * max(map(len, broad)))]
        return self._new(winners)

    def _shortlist(self, is_hidden: np.ndarray, work: float) -> Shortlist:
        proposer, verdict, shown = self._proposer, self._verdict, ~is_hidden[:, None]
        screen = Screen(proposer.operands, verdict.residuals * shown, verdict.curvature * shown)
        finalists = newest = screen.halve(proposer.restart(), _FIRST_SHARE * work)
        formulas = finalists.proposals[finalists.proposals["kind"] < kernels.TARGET]
        broad = self._new(map(proposer.candidate, formulas[:_BROADEST]))
        for left in range(_GENERATIONS, 0, -1):
            if parents := screen.pick(newest, _PARENTS, _PARENT_MERIT):
                newest = screen.halve(proposer.grow(parents), (work - screen.work) / left)
                finalists = Scored(*map(np.concatenate, zip(finalists, newest, strict=True)))
        clear = self._new(map(proposer.candidate, screen.pick(finalists, _MOST_CLEAR)))
        self._screening += screen.work
        self.screened = max(self.screened, screen.screened)
        return Shortlist(clear, broad)

    def _with(self, added: Sequence[Sequence[Candidate]]) -> Verdict:
        return self._judge.verdict([[*self.found, *own] for own in added])

    def _fit_work(self, added: int) -> float:
        rows, size, own = self._judge.rows, len(self._judge.sample), len(self.found) + added
        return fit_work(size, rows.seen.shape[1], own, rows.outputs, self._verdict.rounds)

    def _new(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Each name once, and none that a column or a winner has."""
        known = {*self._judge.rows.seen.columns, *(each.name for each in self.found)}
        return list({each.name: each for each in candidates if each.name not in known}.values())
