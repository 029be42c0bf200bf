"""What one search is given."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from features.labels import Labels
from pipeline.data.target import Target
from pipeline.discovery.candidates import Candidate, Offered, columns_of


@dataclass(frozen=True, eq=False)
class SearchRows:
    """The frames, `pool` and `labels` have all rows. The other arrays follow `train`."""

    table: pd.DataFrame  # the columns that candidates are made from
    seen: pd.DataFrame  # the columns that the model has already
    train: np.ndarray  # the rows whose labels may be used
    target: Target  # on the scale that models learn, with the training weights
    pool: np.ndarray | None = None  # A mask for counts and group statistics. None forbids them.
    labels: Labels | None = None  # For target statistics. None forbids them.
    groups: np.ndarray | None = None  # that inner folds keep whole
    times: np.ndarray | None = None  # if inner folds must come after their training rows
    margin: np.ndarray | None = None
    objective: str = "reg:squarederror"  # of a numeric target, whose link a margin needs
    seed: int = 0
    offers: pd.DataFrame = field(default_factory=pd.DataFrame)  # numbers

    @property
    def outputs(self) -> int:
        return math.prod(self.target.prediction_shape)

    def columns_of(self, candidate: Candidate, labels: Labels | None) -> dict[str, Any]:
        if isinstance(candidate, Offered):
            return {candidate.name: self.offers[candidate.name].to_numpy()}
        return columns_of(candidate, self.table, self.pool, labels)

    def blocks(self, sample: np.ndarray, count: int) -> np.ndarray:
        """Each row's block: a period, or whole groups. `sample` is in random order."""
        if self.times is not None:
            times = self.times[sample]
            return np.asarray(np.searchsorted(np.sort(times), times) * count // len(times))
        units = (
            np.arange(len(sample)) if self.groups is None else pd.factorize(self.groups[sample])[0]
        )
        return np.asarray(units % count)

    def inner_folds(self, sample: np.ndarray, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """(train, valid) positions in `sample`. Fewer, if the rows cannot be parted so."""
        is_ordered = self.times is not None
        blocks = self.blocks(sample, count + is_ordered)
        masks = [
            (blocks < n if is_ordered else blocks != n, blocks == n) for n in np.unique(blocks)
        ]
        return [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in masks if a.any()]
