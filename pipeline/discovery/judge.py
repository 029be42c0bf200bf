"""Quick boosted models, cross-validated inside the rows that a search may learn from."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import boosting
from boosting.work import tree_work
from features._core.threads import thread_count
from pipeline.discovery.candidates import (
    Candidate,
    Formula,
    Grouped,
    columns_of,
    learns_from_labels,
)
from pipeline.discovery.sample import SearchRows

_DEPTH = 4
_PARAMS = {
    "eta": 0.2,
    "max_depth": _DEPTH,
    "colsample_bynode": 0.5,
    "early_stopping_rounds": 10,
    "device": "cpu",
}
USUAL_ROUNDS, _MOST_ROUNDS = 60, 150
_FOLD_SECONDS, _COLUMN_SECONDS, _CELL_SECONDS = 2.5e-3, 0.15e-3, 15e-9
_STEP_SECONDS, _STEP_ROW_SECONDS = 1e-3, 50e-9
_REFITS = 6  # `target_statistics` summarises the labels anew for each inner fold.
_EXPLAINED, _SHAP_SECONDS = 20_000, 0.2e-6  # rows times outputs; for one of them and one tree
_WILDEST = 4.0  # standard deviations of a numeric target's residuals
_BLOCKS, _PERIODS = 100, 24  # for a standard error


def fit_work(
    folds: int, rows: int, shared: int, own: int, outputs: int, rounds: int = USUAL_ROUNDS
) -> float:
    """Of one verdict. Each fold makes and bins its `own` columns."""
    trees = folds * rounds * outputs * tree_work(rows, shared + own, _DEPTH)
    columns = shared + folds * own
    return folds * _FOLD_SECONDS + columns * (_COLUMN_SECONDS + rows * _CELL_SECONDS) + trees


class Verdict(NamedTuple):
    """Of one set of columns, on the validated rows."""

    losses: np.ndarray  # (row,), weighted
    residuals: np.ndarray  # (row, output), weighted: minus the gradient
    curvature: np.ndarray  # (row, output), weighted: the hessian
    importance: Counter[str | Candidate]  # gain
    rounds: int
    models: list[boosting.Model]


@dataclass(eq=False)
class Judge:
    rows: SearchRows
    sample: np.ndarray  # positions in `rows.train`, in random order
    n_folds: int
    affordable_rounds: int = _MOST_ROUNDS

    def __post_init__(self) -> None:
        rows, sample = self.rows, self.sample
        self.folds = rows.inner_folds(sample, self.n_folds)
        self.validated = np.sort(np.concatenate([[], *(v for _, v in self.folds)])).astype(np.intp)
        self.work = 0.0
        self._places, self._target = rows.train[sample], rows.target.take(sample)
        self._table = rows.table.take(self._places)
        seen = rows.seen.take(self._places)
        self._seen = {name: _for_engine(column.array) for name, column in seen.items()}
        self._bins = lru_cache(1)(self._binned)
        self._made: dict[tuple[Candidate, int | None], dict[str, Any]] = {}

    @property
    def can_learn(self) -> bool:
        values = self._target.values
        return bool(self.folds) and all(np.ptp(values[train]) > 0 for train, _ in self.folds)

    def verdict(
        self, added: Sequence[Sequence[Candidate]] = (), dropped: Collection[str] = ()
    ) -> Verdict:
        """`added` has a list for each fold, which is then judged on what it did not choose."""
        rows, target, making = self.rows, self._target, self._making_work(added)
        frames, owners = self._columns(added)
        result = boosting.cv(
            self._params(),
            self._bins(frozenset(dropped)),
            target.values,
            self.folds,
            weight=target.weight,
            base_margin=None if rows.margin is None else rows.margin[self.sample],
            fold_columns=[each if each.shape[1] else None for each in frames] if owners else None,
            is_inner=True,
        )
        importance = Counter[str | Candidate]()
        for model in result.models:
            for name, gain in model.importance("total_gain").items():
                importance[owners.get(name, name)] += gain
        rounds = len(next(iter(result.curves.values())))
        self.work += making + self.work_of(added, rounds)
        return Verdict(*self._errors(result.oof[self.validated]), importance, rounds, result.models)

    def worth(
        self, verdict: Verdict, added: Sequence[Sequence[Candidate]]
    ) -> dict[str | Candidate, float]:
        """How far the loss would rise if each column's SHAP values left the held-out margins."""
        frames, owners = self._columns(added)
        worth = defaultdict[str | Candidate, float](float)
        for model, own, (_, valid) in zip(verdict.models, frames, self.folds, strict=True):
            valid = valid[: _EXPLAINED // (len(self.folds) * self.rows.outputs)]
            table = pd.concat([pd.DataFrame(self._seen), own], axis=1).take(valid)
            parts = model.contributions(table)[..., :-1].reshape(len(valid), -1, table.shape[1])
            at = np.searchsorted(self.validated, valid)
            slope, curvature = verdict.residuals[at, :, None], verdict.curvature[at, :, None]
            rises = (parts * (slope + parts * curvature / 2)).sum(axis=(0, 1))
            for name, rise in zip(table.columns, rises, strict=True):
                worth[owners.get(name, name)] += rise
            self.work += len(valid) * self.rows.outputs * verdict.rounds * _SHAP_SECONDS
        return worth

    def work_of(self, added: Sequence[Sequence[Candidate]], rounds: int) -> float:
        """Of a verdict whose models stop after so many rounds."""
        own = max((sum(map(self._width, each)) for each in added), default=0)
        shape = len(self.folds), len(self.sample), len(self._seen), own, self.rows.outputs
        return fit_work(*shape, rounds) + self._making_work(added)

    def leads(self, new: Verdict, old: Verdict, errors: float) -> bool:
        """Whether it saves more than so many standard errors of the loss."""
        count = _BLOCKS if self.rows.times is None else _PERIODS
        blocks = self.rows.blocks(self.sample[self.validated], count)
        saved = np.bincount(blocks, old.losses - new.losses)
        return bool(saved.sum() > errors * saved.std() * np.sqrt(len(saved)))

    def _columns(
        self, added: Sequence[Sequence[Candidate]]
    ) -> tuple[list[pd.DataFrame], dict[str, Candidate]]:
        """Each fold's, and whose each is. The tab keeps their names from the table's."""
        frames, owners = [], dict[str, Candidate]()
        for fold, candidates in enumerate(added):
            columns: dict[str, Any] = {}
            for candidate in candidates:
                made = {f"\t{name}": each for name, each in self._make(candidate, fold).items()}
                owners |= dict.fromkeys(made, candidate)
                columns |= made
            frames.append(pd.DataFrame(columns, pd.RangeIndex(len(self.sample))))
        return frames, owners

    def _width(self, candidate: Candidate) -> int:
        is_encoding = isinstance(candidate, Grouped) and candidate.step == "target_encode"
        return self.rows.outputs if is_encoding else 1

    def _making_work(self, added: Sequence[Sequence[Candidate]]) -> float:
        """Of the steps that have not been called yet."""
        keys = (_key(c, n) for n, own in enumerate(added) for c in own)
        return sum(
            (_STEP_SECONDS + len(self.rows.table) * self._width(each) * _STEP_ROW_SECONDS)
            * (_REFITS if each.step == "target_statistics" else 1)
            for each, fold in dict.fromkeys(keys)
            if isinstance(each, Grouped) and (each, fold) not in self._made
        )

    def _binned(self, dropped: frozenset[str]) -> boosting.Bins:
        return boosting.Bins(pd.DataFrame(self._seen).drop(columns=list(dropped)))

    def _make(self, candidate: Candidate, fold: int) -> dict[str, Any]:
        """An inner fold's labels are hidden from the encodings that are judged on it."""
        if isinstance(candidate, Formula):
            return columns_of(candidate, self._table, None, None)
        rows, labels = self.rows, self.rows.labels
        if (key := _key(candidate, fold)) not in self._made:
            if labels is not None and learns_from_labels(candidate):
                held_out = self._places[self.folds[fold][1]]
                labels = labels.only(np.delete(np.arange(len(rows.table)), held_out))
            made = rows.columns_of(candidate, labels)
            self._made[key] = {name: _for_engine(each[self._places]) for name, each in made.items()}
        return self._made[key]

    def _params(self) -> dict[str, object]:
        outputs, classes = self.rows.outputs, self._target.classes
        task = {"objective": "multi:softprob", "num_class": outputs} if outputs > 1 else {}
        return {
            "objective": self.rows.objective if classes is None else "binary:logistic",
            "num_round": min(self.affordable_rounds, _MOST_ROUNDS),
            "seed": self.rows.seed,
            "n_jobs": thread_count(),
            **task,
            **_PARAMS,
        }

    def _errors(self, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        target = self._target.take(self.validated)
        predicted = predicted.reshape(len(predicted), -1).astype(np.float64)
        truth = target.values[:, None]
        residuals = (
            truth if self.rows.outputs == 1 else truth == range(self.rows.outputs)
        ) - predicted
        if target.query is not None:  # Only the order within a query counts.
            residuals -= pd.DataFrame(residuals).groupby(target.query).transform("mean").to_numpy()
        if target.classes is None:
            losses, curvature = residuals[:, 0] ** 2, np.ones_like(residuals)
            limit = _WILDEST * np.sqrt(losses.mean())
            residuals = residuals.clip(-limit, limit)
        else:
            missed = abs(residuals[:, 0]) if self.rows.outputs == 1 else residuals.max(axis=1)
            losses, curvature = -np.log(np.maximum(1 - missed, 1e-7)), predicted * (1 - predicted)
        weight = np.ones(len(losses)) if target.weight is None else target.weight
        return losses * weight, residuals * weight[:, None], curvature * weight[:, None]


def _key(candidate: Candidate, fold: int) -> tuple[Candidate, int | None]:
    return candidate, fold if learns_from_labels(candidate) else None


def _for_engine(values: Any) -> Any:
    """Categories are numbered afresh, so that no row beyond these has a say."""
    if values.dtype.kind not in "OU":
        return values
    codes, levels = pd.factorize(values)
    return pd.Categorical.from_codes(codes, pd.RangeIndex(len(levels)))
