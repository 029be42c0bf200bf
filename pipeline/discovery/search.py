"""One search: rounds of screening and confirming, for as long as they gain and work is left.

The best of thousands always looks good on the rows that chose it. So each inner fold is given what
a screen without its rows has chosen, and a round counts only if the folds then do better.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.discovery import kernels
from pipeline.discovery.candidates import Candidate, Grouped, learns_from_labels
from pipeline.discovery.judge import USUAL_ROUNDS, Judge, Verdict, fit_work
from pipeline.discovery.proposals import Point, Proposer
from pipeline.discovery.sample import SearchRows
from pipeline.discovery.screening import Scored, Screen

_FEWEST_ROWS, _LEAST_SHARE = 200, 1 / 8  # of a sample that can speak for the table
_FITS = 6  # A search needs the work of about so many plain verdicts.
_LARGEST_SHARE = 0.25  # of the work, for one of them
# With the work of many more, each inner fold's screen and model get more of the rows.
_FOLDS, _THOROUGH_FOLDS, _THOROUGH_FITS = 3, 5, 80
_ROUNDS = 4
_SCREENING_SHARE, _FIRST_SHARE = 0.35, 0.65  # of the work that is left, and of a screen's
_GENERATIONS, _PARENTS, _PARENT_MERIT = 2, 4, -1.0
_MOST_CLEAR = 16
_MOST_CELLS, _CELL_ROWS = 250, 8  # of a cross that trees can take as a category
_FORMULAS, _STATISTICS = 40, 8  # in a broad list, for each inner fold that there is
_NARROWEST = 12
_KEPT_SHARE = 0.4  # of those, by their importance to the model
_DESCRIBED = 2  # groups, whose labels get statistics beyond the mean


class Shortlist(NamedTuple):
    """The last two hold the best of their kinds, which may be too weak to show one by one."""

    clear: list[Candidate]  # Each explains more than luck would, and something of its own.
    crossed: list[Candidate]  # The same, with crosses as categories and not target encoded.
    formulas: list[Candidate]
    statistics: list[Candidate]


def sample_size(rows: SearchRows, work: float) -> int:
    """How many rows the work suffices for, or 0 if those are too few."""
    size, columns, outputs = len(rows.train), rows.seen.shape[1], rows.outputs
    least = max(_FEWEST_ROWS, size * _LEAST_SHARE)
    while size >= least and _FITS * fit_work(_FOLDS, size, columns, 0, outputs) > work:
        size = int(size * 0.9)
    return size if size >= least else 0


def judge_of(rows: SearchRows, work: float) -> Judge | None:
    """None if this much work can find nothing on these rows."""
    if not (size := sample_size(rows, work)) or rows.table.columns.empty:
        return None
    fits = work / fit_work(_FOLDS, size, rows.seen.shape[1], 0, rows.outputs)
    sample = np.random.default_rng(rows.seed).permutation(len(rows.train))[:size]
    folds = _THOROUGH_FOLDS if fits > _THOROUGH_FITS else _FOLDS
    judge = Judge(rows, sample, folds, int(USUAL_ROUNDS * fits * _LARGEST_SHARE))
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
        offers = rows.offers.take(scored) if rows.offers.shape[1] else None
        self._proposer = Proposer(rows.table.take(order), ranked, allowed, points, offers)

    def run(self, confidence: float) -> list[Candidate]:
        """Winners must lead by so many standard errors."""
        for number in range(_ROUNDS):
            if self._left < (2.5 + bool(number)) * self._work_of([[]] * len(self._judge.folds)):
                break
            if number:
                self._verdict = self._with([[]] * len(self._judge.folds))
            if not (winners := self._round(confidence)):
                break
            self.found += winners
        return self.found

    @property
    def _left(self) -> float:
        return self._work - self._judge.work - self._screening - self._proposer.work

    def _round(self, confidence: float) -> list[Candidate]:
        judge, best = self._judge, self._verdict
        share = _SCREENING_SHARE * self._left / (len(judge.folds) + 1)
        lists = [self._shortlist(np.isin(judge.validated, rows), share) for _, rows in judge.folds]
        clear, crossed, formulas, statistics = zip(*lists, strict=True)
        taken: Sequence[list[Candidate]] = [[] for _ in lists]
        for picks in [clear] if crossed == clear else [clear, crossed]:
            is_due = any(picks) and (picks is clear or self._work_of(picks) <= self._left)
            if is_due and judge.leads(trial := self._with(picks), best, confidence):
                best, taken = trial, picks
        winners: list[Candidate] = []
        if any(taken):
            final = self._shortlist(np.zeros(len(judge.validated), bool), share)
            winners += final.clear if taken is clear else final.crossed
        has_groups = any(isinstance(each, Grouped) for each in winners)
        for broad in map(self._affordable, [formulas, statistics] if has_groups else [formulas]):
            both = [self._new([*a, *b]) for a, b in zip(taken, broad, strict=True)]
            if all(broad) and judge.leads(trial := self._with(both), best, confidence):
                best, taken = trial, both
                tried = self._new(each for own in broad for each in own)
                tried.sort(key=lambda each: -trial.importance[each])
                winners += tried[: math.ceil(_KEPT_SHARE * max(map(len, broad)))]
        return self._new(winners)

    def _affordable(self, lists: Sequence[list[Candidate]]) -> list[list[Candidate]]:
        """The start of each, as far as there is work left to judge it."""
        width = max(map(len, lists))
        while width and self._work_of([own[:width] for own in lists]) > self._left:
            width = int(width * 0.8) if width > _NARROWEST else 0
        return [own[:width] for own in lists]

    def _shortlist(self, is_hidden: np.ndarray, work: float) -> Shortlist:
        proposer, verdict, shown = self._proposer, self._verdict, ~is_hidden[:, None]
        screen = Screen(proposer.operands, verdict.residuals * shown, verdict.curvature * shown)
        finalists = newest = screen.halve(proposer.restart(), _FIRST_SHARE * work)
        is_formula, n_folds = finalists.proposals["kind"] < kernels.TARGET, self._judge.n_folds
        formulas, statistics = (
            self._new(map(proposer.candidate, finalists.proposals[wanted][: most * n_folds]))
            for wanted, most in ((is_formula, _FORMULAS), (~is_formula, _STATISTICS))
        )
        for left in range(_GENERATIONS, 0, -1):
            if parents := screen.pick(newest, _PARENTS, _PARENT_MERIT):
                newest = screen.halve(proposer.grow(parents), (work - screen.work) / left)
                finalists = Scored(*map(np.concatenate, zip(finalists, newest, strict=True)))
        picks, cells = (
            screen.pick(finalists, _MOST_CLEAR),
            min(_MOST_CELLS, len(shown) / _CELL_ROWS),
        )
        clear = self._new(map(proposer.candidate, picks))
        crossed = self._new(proposer.candidate(each, cells) for each in picks)
        self._screening += screen.work
        self.screened = max(self.screened, screen.screened)
        return Shortlist(clear, crossed, formulas, [*self._beyond_the_mean(clear), *statistics])

    def _beyond_the_mean(self, clear: list[Candidate]) -> list[Candidate]:
        """Other statistics of the labels, in the groups whose mean says most."""
        rows = self._judge.rows
        names = ["distinct"] if rows.outputs > 1 else []
        names = ["median", "std", "min", "max"] if rows.target.classes is None else names
        keys = [each.by for each in clear if isinstance(each, Grouped) and learns_from_labels(each)]
        return [
            Grouped("target_statistics", by, name) for by in keys[:_DESCRIBED] for name in names
        ]

    def _with(self, added: Sequence[Sequence[Candidate]]) -> Verdict:
        return self._judge.verdict([[*self.found, *own] for own in added])

    def _work_of(self, added: Sequence[Sequence[Candidate]]) -> float:
        return self._judge.work_of([[*self.found, *own] for own in added], self._verdict.rounds)

    def _new(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Each name once, and none that a column or a winner has."""
        known = {*self._judge.rows.seen.columns, *(each.name for each in self.found)}
        return list({each.name: each for each in candidates if each.name not in known}.values())
