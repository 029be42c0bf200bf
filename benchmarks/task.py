"""A table, its labels and the parameters to train with. Importing this loads no engine."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Task:
    X: Any
    y: Any
    qid: Any = None
    params: dict[str, Any] = field(default_factory=dict)

    def take(self, rows: Any) -> "Task":
        X = self.X.iloc[rows] if hasattr(self.X, "iloc") else self.X[rows]
        return Task(X, self.y[rows], None if self.qid is None else self.qid[rows], self.params)

    def with_params(self, **changes: Any) -> "Task":
        return replace(self, params=self.params | changes)

    def folds(self, count: int) -> list[tuple[Any, Any]]:
        """Shuffled folds that keep queries whole and rows in order."""
        units = np.arange(len(self.y)) if self.qid is None else self.qid
        hands = (np.random.default_rng(0).permutation(units.max() + 1) % count)[units]
        return [(np.flatnonzero(hands != n), np.flatnonzero(hands == n)) for n in range(count)]

    def split(self) -> tuple["Task", "Task"]:
        """Four fifths to train on, and a fifth to score."""
        train, valid = self.folds(5)[0]
        return self.take(train), self.take(valid)

    def loss(self, prediction: Any) -> float:
        """Log loss, RMSE or 1 - NDCG@10."""
        from boosting.metrics import get_metric

        if self.qid is not None:
            return 1 - get_metric("ndcg@10")(self.y, prediction, None, self.qid)
        name = "rmse" if self.params["objective"].startswith("reg:") else "logloss"
        return get_metric(name)(self.y, np.asarray(prediction, np.float64))
