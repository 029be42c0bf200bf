"""Finds the few of many candidates that best explain a model's out-of-fold residuals."""

import heapq
from typing import NamedTuple

import numpy as np

from features._core.threads import in_parallel, thread_count
from pipeline.discovery import kernels
from pipeline.discovery.kernels import Operands

_FINALISTS = 400
# The share of its cost that a candidate's evidence must pay. It is below 1 because candidates are
# much alike, and because a model confirms the picks.
_PRICE = 0.6
_PLAINNESS = 0.015  # Strong evidence dwarfs any price, so each unit of cost takes this share too.
_FIRST_ROWS, _HALVINGS, _KEPT_SHARE = 1500, 4, 1 / 3
_CANDIDATE_SECONDS, _ROW_SECONDS, _OUTPUT_SECONDS, _KEYED = 2.5e-6, 1.5e-9, 0.6e-9, 2.0
_PICK_SECONDS, _UPDATE_SECONDS = 30e-6, 15e-9


class Scored(NamedTuple):
    proposals: np.ndarray
    merit: np.ndarray  # evidence, less cost


class Screen:
    """The residuals are those of the operands' first rows."""

    def __init__(self, operands: Operands, residuals: np.ndarray, curvature: np.ndarray) -> None:
        self._operands, self.work, self.screened = operands, 0.0, 0
        scale = np.sqrt(np.mean(np.sum(residuals**2, axis=1))) or 1.0
        self._curvature = curvature / (curvature.sum(axis=1).mean() or 1.0)
        drift = residuals.sum(axis=0) / np.maximum(self._curvature.sum(axis=0), 1e-9)
        self._residuals = (residuals - drift * self._curvature) / scale
        self._moments = _moments(self._residuals)
        rows = len(residuals)
        halvings = int(np.clip(np.log2(rows / _FIRST_ROWS), 0, _HALVINGS))
        self._rungs = [rows >> times for times in range(halvings, -1, -1)]

    def _likeliest(self, proposals: np.ndarray, work: float) -> np.ndarray:
        """As many as this much work can screen."""
        proposals = proposals[np.argsort(proposals["cost"], kind="stable")]
        each = sum(
            _KEPT_SHARE**rung * self._work_of(proposals, rows)
            for rung, rows in enumerate(self._rungs)
        )
        return proposals[: np.searchsorted(np.cumsum(each), work)]

    def halve(self, proposals: np.ndarray, work: float) -> Scored:
        """The finalists, best first. As the rows double, a third of the candidates stay."""
        proposals = self._likeliest(proposals, work)
        self.screened += len(proposals)
        for rows in self._rungs:
            # Those of one cross lie together, and so share it.
            proposals = proposals[np.lexsort((proposals["left"], proposals["right"]))]
            merit = _merit(self._evidence(proposals, rows), proposals, rows / self._rungs[-1])
            kept = 0 if rows == self._rungs[-1] else int(len(proposals) * _KEPT_SHARE)
            order = np.argsort(-merit, kind="stable")[: max(kept, _FINALISTS)]
            proposals, merit = proposals[order], merit[order]
        return Scored(proposals, merit)

    def pick(self, finalists: Scored, most: int, least_merit: float = 0.0) -> list[np.void]:
        """Greedily, as in boosting: each takes from the residuals what it explains, so that no
        later one says the same. Merit seldom rises, so only the leader is scored again."""
        residuals, moments, picks = self._residuals, self._moments, list[np.void]()
        cells, values = self._scratch(len(residuals))
        evidence = np.empty(1)
        queue = [(-merit, at) for at, merit in enumerate(finalists.merit) if merit > least_merit]
        heapq.heapify(queue)
        while queue and len(picks) < most:
            one = finalists.proposals[(at := heapq.heappop(queue)[1]) : at + 1]
            kernels.score(one, self._operands, moments, cells, values, evidence)
            self.work += _PICK_SECONDS + self._work_of(one, len(residuals))[0]
            if (merit := _merit(evidence, one)[0]) <= least_merit:
                continue
            if queue and merit < -queue[0][0]:
                heapq.heappush(queue, (-merit, at))
                continue
            picks.append(one[0])
            residuals = self._unexplained(residuals, cells[: len(residuals)])
            moments = _moments(residuals)
            self.work += residuals.size * _UPDATE_SECONDS
        return picks

    def _unexplained(self, residuals: np.ndarray, cells: np.ndarray) -> np.ndarray:
        steps = [
            (np.bincount(cells, own) / (np.bincount(cells, curvature) + kernels.PRIOR_ROWS))[cells]
            for own, curvature in zip(residuals.T, self._curvature.T, strict=True)
        ]
        return np.asarray(residuals - np.transpose(steps) * self._curvature)

    def _evidence(self, proposals: np.ndarray, rows: int) -> np.ndarray:
        def of_part(part: np.ndarray) -> np.ndarray:
            evidence = np.empty(len(part))
            kernels.score(
                part, self._operands, self._moments[:rows], *self._scratch(rows), evidence
            )
            return evidence

        self.work += self._work_of(proposals, rows).sum()
        parts = np.array_split(proposals, 1 if thread_count() == 1 else 4 * thread_count())
        return np.nan_to_num(np.concatenate(in_parallel(of_part, parts)), nan=-np.inf)

    def _pooled(self, rows: int) -> int:
        """Statistics take in the rows without a residual too, but only at the last rung."""
        return int(self._operands.codes.shape[1]) if rows == self._rungs[-1] else rows

    def _scratch(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(self._pooled(rows), np.int32), np.empty(self._pooled(rows))

    def _work_of(self, proposals: np.ndarray, rows: int) -> np.ndarray:
        outputs = self._residuals.shape[1]
        keyed = (proposals["kind"] >= kernels.TARGET) * _KEYED * self._pooled(rows) * _ROW_SECONDS
        per_row = _ROW_SECONDS + outputs * _OUTPUT_SECONDS
        return np.asarray(_CANDIDATE_SECONDS + rows * per_row + keyed)


def _merit(evidence: np.ndarray, proposals: np.ndarray, share_of_rows: float = 1) -> np.ndarray:
    price = _PRICE * share_of_rows + _PLAINNESS * np.maximum(evidence, 0)
    return np.asarray(evidence - price * proposals["cost"])


def _moments(residuals: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.hstack([residuals, residuals**2]), np.float32)
