"""The labels that a supervised step may see, and the rule for which row may see which."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from features._core.times import instants

Values: TypeAlias = pd.Series | np.ndarray | Sequence[Any]  # one for each row

# A step that cannot follow each row's own cutoff is refitted as the known labels grow in number.
_FIRST_FIT, _GROWTH = 32, 1.3
# It is also brought up to date for rows to predict, a limited number of times.
_UPDATES, _UPDATE_GROWTH = 12, 1.02
MOST_INNER_FOLDS = 8  # `Labels.of` says why.


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels that a supervised step may learn from. Make them with `Labels.of`.

    A labelled row learns from the other inner folds, and an unlabelled row from every label. Dated
    labels take the place of the inner folds, unless there are groups as well: a row learns from
    those known strictly before its cutoff. A row with nothing to learn from gets missing values.

    Target encoding follows each row's own cutoff. Other steps are fitted once 32 labels are known,
    whenever that number has grown by 30%, and at up to 12 cutoffs of unlabelled rows.

    Attributes:
        values: Floats, NaN where hidden. A class is its position in `classes`.
        classes: Their names, or None for a numeric target.
        inner_folds, groups: Each row's, from 0. A group lies within one inner fold.
        known, cutoff: Each row's times, as floats. Both are given, or neither.
    """

    values: np.ndarray
    classes: tuple[str, ...] | None
    inner_folds: np.ndarray
    groups: np.ndarray | None = None
    known: np.ndarray | None = None
    cutoff: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in ("inner_folds", "groups", "known", "cutoff"):
            _check_length(name, getattr(self, name), len(self.values))
        if (infinite := np.isinf(self.values)).any():
            raise ValueError(f"the label of row {infinite.argmax() + 1} is infinite")
        if self.known is not None and (early := (self.known < self.cutoff) & self.visible).any():
            raise ValueError(f"the label of row {early.argmax() + 1} is known before its cutoff")

    @classmethod
    def of(
        cls,
        target: Values,
        *,
        classes: Iterable[Hashable] | None = None,
        groups: Values | None = None,
        known: Values | None = None,
        cutoff: Values | None = None,
        n_parts: int = 5,
        seed: int = 0,
    ) -> "Labels":
        """Labels from a target column.

        Args:
            target: A label for each row, missing in the rows to predict.
            classes: The classes, in order. Without them, text is classes and numbers are not.
            groups: A value for each row. Rows that share it stay in one inner fold.
            known: When each label became known, as dates or numbers.
            cutoff: When each row is predicted. By default, `known`.
            n_parts: The number of inner folds, of which at most 8 are used. An encoding lacks its
                own fold's labels, and with smaller folds a tree reads the row's label from that.
            seed: For dealing the rows into inner folds.
        """
        values, names = _as_numbers(pd.Series(target), classes)
        if n_parts < 2:
            raise ValueError(f"n_parts must be at least 2, not {n_parts}")
        if known is None and cutoff is not None:
            raise ValueError("under a cutoff, say when each label became known")
        # Drawn one by one, so that a row's fold depends on no label and on no later row.
        random, codes = np.random.default_rng(seed), None
        folds = random.integers(min(n_parts, MOST_INNER_FOLDS), size=len(values))
        if groups is not None:
            _check_length("groups", groups, len(values))
            codes = pd.factorize(pd.Series(groups), use_na_sentinel=False)[0]
            folds = folds[codes]
        cutoff = known if cutoff is None else cutoff
        times = [] if known is None else instants(known=known, cutoff=cutoff)
        return cls(values, names, folds, codes, *times)

    @property
    def visible(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.values))

    @property
    def own_folds(self) -> np.ndarray:
        """For each row, the inner fold that it may not learn from, or -1."""
        is_cross_fitted = self.known is None or self.groups is not None
        return np.where(self.visible & is_cross_fitted, self.inner_folds, -1)

    @property
    def output_names(self) -> list[str]:
        """A suffix for each class; only one for a numeric target, or the second of two classes."""
        if self.classes is None or len(self.classes) <= 2:
            return ["target"]
        return [f"target_{name}" for name in self.classes]

    def only(self, rows: np.ndarray | Sequence[int]) -> "Labels":
        """The same labels with all but some hidden, as for one fold of cross-validation.

        `step.for_each(table, [labels.only(rows) for rows in folds], ...)` yields a supervised
        step's result for each fold, and does the work that needs no label only once.

        Args:
            rows: The positions, or a boolean mask, of the labels that stay visible.
        """
        values = np.full(len(self.values), np.nan)
        values[rows] = self.values[rows]
        return replace(self, values=values)

    def splits(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(rows to learn from, rows to encode). A row with nothing to learn from is in none."""
        visible, own_fold = self.visible, self.own_folds
        for early_enough, period in self._periods():
            for fold in np.unique(own_fold[period]):
                if (fit := visible & early_enough & (self.inner_folds != fold)).any():
                    yield np.flatnonzero(fit), np.flatnonzero(period & (own_fold == fold))

    def _periods(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of the labels known before a period, and of the rows whose cutoff lies in it."""
        if self.known is None or self.cutoff is None:
            everything = np.ones(len(self.values), bool)
            yield everything, everything
            return
        times = np.sort(self.known[self.visible & ~np.isnan(self.known)])
        counts = np.where(np.isnan(self.cutoff), 0, np.searchsorted(times, self.cutoff))
        sizes = _fit_sizes(counts, self.visible, times)
        for size in np.unique(sizes[sizes > 0]):
            yield self.known <= times[size - 1], sizes == size


def _fit_sizes(counts: np.ndarray, visible: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How many of the `counts` labels before its cutoff each row learns from.

    No later row or label has a say in it, as it would in quantiles of `times`.
    """
    if len(times) < _FIRST_FIT:  # Too few for a schedule: one fit, for the rows after them all.
        return np.where(counts == len(times), counts, 0)
    regular, size = [0], _FIRST_FIT
    while size <= len(times):
        regular.append(int(np.searchsorted(times, times[size - 1], side="right")))
        size = int(regular[-1] * _GROWTH)
    updates: list[int] = []
    wanted = np.unique(counts[~visible & (counts >= _FIRST_FIT)])
    while len(wanted) and len(updates) < _UPDATES:
        updates.append(wanted[0])
        wanted = wanted[wanted > wanted[0] * _UPDATE_GROWTH]
    labelled, unlabelled = (
        fits[np.searchsorted(fits, counts, side="right") - 1]
        for fits in (np.array(regular), np.sort([*regular, *updates]))
    )
    return np.where(visible, labelled, unlabelled)


def _as_numbers(target: pd.Series, classes: Any) -> tuple[np.ndarray, tuple[str, ...] | None]:
    if classes is None and pd.api.types.is_numeric_dtype(target):
        return target.to_numpy(np.float64, na_value=np.nan), None
    levels, found = pd.factorize(target)
    if classes is None:  # Numbers come first.
        classes = sorted(found.tolist(), key=lambda name: (isinstance(name, str), name))
    listed = list(classes)
    if len(places := {name: place for place, name in enumerate(listed)}) < len(listed):
        raise ValueError(f"the classes {listed} hold one of them twice")
    codes = np.array([*(places.get(name, -1) for name in found.tolist()), -1])[levels]
    if (strange := (codes < 0) & target.notna().to_numpy()).any():
        raise ValueError(f"the label {target.iloc[strange.argmax()]!r} is not among the classes")
    return np.where(codes < 0, np.nan, codes), tuple(map(str, listed))


def _check_length(name: str, values: Any, rows: int) -> None:
    if values is not None and len(values) != rows:
        raise ValueError(f"{name} has {len(values)} values for {rows} labels")
