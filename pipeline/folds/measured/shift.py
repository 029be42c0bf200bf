"""How far validation rows are from standing to their training rows as test stands to train."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from pipeline.data.column_names import is_named_as_key
from pipeline.folds import lookalikes
from pipeline.folds.groups import copy_codes
from pipeline.folds.measured import probes
from pipeline.folds.measured.keys import Key, column_keys, keys_apart, label_parts
from pipeline.folds.measured.probes import Measure, Neighbours, Probe
from pipeline.folds.measured.sample import Sample, excess
from pipeline.folds.measured.times import Time, find_times
from pipeline.folds.plan import Fold

Subject = TypeVar("Subject")

_FOLDS, _THRESHOLDS = 5, 100
_FIRST_COLUMNS = 64
_FEWEST_COPIES = 0.005  # as a share of train


@dataclass(frozen=True, eq=False)
class SampleFolds:
    folds: list[Fold]  # of the sample's rows
    is_shuffled: bool = False


class Gap(NamedTuple):
    """The shares of validation and test rows up to some novelty, where they differ most."""

    size: float = 0.0  # Above 0, validation rows are the more familiar, which flatters a score.
    novelty: float = 0.0
    valid: float = 0.0
    test: float = 0.0

    def describe(self, probe: Probe) -> str:
        digits = int(abs(self.valid - self.test) < 0.05)
        test, valid = (f"{1 - share:.{digits}%}" for share in (self.test, self.valid))
        return f"{test} of test rows {probe.what(self.novelty)}, against {valid} of validation rows"


@dataclass(frozen=True, eq=False)
class TrainTestShift:
    """Each finding is a way in which shuffled folds would flatter, with the probe that shows it."""

    sample: Sample
    _measured: dict[tuple[Probe, SampleFolds], tuple[Gap, Gap]] = field(default_factory=dict)

    def mismatch(self, splits: SampleFolds) -> float:
        """Each kind of finding counts once. Too good a score does more harm than too poor a one."""
        kinds = [[self.gaps(probe, splits) for probe in kind] for kind in self._findings if kind]
        return sum(
            fmean(easier.size - harder.size / 3 for easier, harder in kind) for kind in kinds
        )

    def gaps(self, probe: Probe, splits: SampleFolds) -> tuple[Gap, Gap]:
        """Where validation rows are more familiar than test's, and where they are less."""
        if (probe, splits) not in self._measured:
            self._measured[probe, splits] = self._measure(probe, splits)
        return self._measured[probe, splits]

    def _measure(self, probe: Probe, splits: SampleFolds) -> tuple[Gap, Gap]:
        novelties = self._pooled(probe.novelty, splits, probe.most_rows)
        valid, test = (np.sort(side).astype(float) for side in novelties)
        if not len(self.sample.test) and probe in self.copies.values():
            test = np.ones(1)  # New rows would be no copies.
        if not len(valid) or not len(test):
            return Gap(), Gap()
        easier, harder = _widest_gap(valid, test, probe), _widest_gap(test, valid, probe)
        return easier, Gap(-harder.size, harder.novelty, harder.test, harder.valid)

    def shuffle(self, groups: np.ndarray | None = None) -> SampleFolds:
        """Shuffled folds, for measuring only."""
        groups = np.arange(self.sample.n_train) if groups is None else groups
        fold_of = (np.random.default_rng(0).permutation(groups.max() + 1) % _FOLDS)[groups]
        return SampleFolds([Fold.numbered(fold_of, n) for n in set(fold_of)], is_shuffled=True)

    @property
    def probes(self) -> list[Probe]:
        """The most telling first."""
        return [probe for kind in self._findings for probe in kind]

    @cached_property
    def _findings(self) -> list[list[Probe]]:
        found: list[dict[Any, Probe]] = [self.later, self.later_in_key, self.apart_in_time]
        found += [self.copies, self.keys, self.lookalikes]
        return [list(kind.values()) for kind in found]

    @cached_property
    def times(self) -> list[Time]:
        return find_times(self.sample, self._label_parts)

    @cached_property
    def later(self) -> dict[Time, Probe]:
        return self._flattered({time: probes.later_probe(time) for time in self.times})

    @cached_property
    def apart_in_time(self) -> dict[Time, Probe]:
        return self._flattered({time: probes.lead_probe(time) for time in self.times})

    @cached_property
    def later_in_key(self) -> dict[tuple[Time, Key], Probe]:
        """As where test holds each user's last visits, whenever those were."""
        if self.is_wholly_later:
            return {}
        keys = [key for key in self._columns if min(key.in_train, key.in_test) > 0.5]
        keys.sort(key=lambda key: -key.codes.max())
        keys = [key for key in keys if all(key.expression != t.expression for t in self.times)]
        pairs = [(time, key) for time in self.times[:3] for key in keys[:8]]
        found = self._flattered({pair: probes.later_in_key_probe(*pair) for pair in pairs})
        gaps = {pair: self.gaps(probe, self.shuffled)[0] for pair, probe in found.items()}
        best = sorted((pair for pair in found if gaps[pair].test < 0.1), key=gaps.__getitem__)[-1:]
        return {pair: found[pair] for pair in best}

    @cached_property
    def keys(self) -> dict[Key, Probe]:
        keys = keys_apart(self.sample, self._columns, self._label_parts, not self.is_wholly_later)
        return {key: probes.key_probe(key, self.sample.share) for key in keys}

    @cached_property
    def copied_columns(self) -> list[str]:
        """A column without a repeated value, such as a time of entry, does not tell rows apart."""
        return list(self._repeating())

    def _repeating(self) -> Iterator[str]:
        table, n_train = self.sample.table, self.sample.n_train
        return (name for name in self.sample.features if not table[name].iloc[:n_train].is_unique)

    @cached_property
    def copies(self) -> dict[Key, Probe]:
        """Copies count unless chance makes as many, or test has them too."""
        # On a wide table, a few columns mostly show that no two rows are alike.
        table, n_train = self.sample.table, self.sample.n_train
        first = list(islice(self._repeating(), _FIRST_COLUMNS))
        if not first or copy_codes(table[first].iloc[:n_train]).max() + 1 == n_train:
            return {}
        table = table[self.copied_columns]
        key = Key.of("copies", copy_codes(table), n_train)
        if key.in_train < _FEWEST_COPIES or (key.in_test > key.in_train / 3 and not key.gap):
            return {}
        random, train = np.random.default_rng(0), table.iloc[:n_train]
        mixed = pd.DataFrame({n: c.array[random.permutation(n_train)] for n, c in train.items()})
        by_chance = Key.of("chance", copy_codes(mixed), n_train).in_train
        return {key: probes.copy_probe(key)} if by_chance < key.in_train / 2 else {}

    @cached_property
    def lookalikes(self) -> dict[tuple[str, ...], Probe]:
        """By the columns in which rows look alike, as others may differ from visit to visit."""
        names = self._described
        if not names or not len(self.sample.test):
            return {}
        points = lookalikes.as_points(self.sample.table[names], self.sample.n_train)
        found: dict[tuple[str, ...], Probe] = {}
        widest = 0.0
        for _ in range(4):
            probe = probes.distance_probe(neighbours := Neighbours(points), names)
            if (size := self.gaps(probe, self.shuffled)[0].size) > 1.1 * widest:
                found, widest = {tuple(names): probe}, size
            telling = self._telling(neighbours, probe)
            if telling.max() < 3 or (telling > 1).all() or widest > 0.9:
                break
            points = np.ascontiguousarray(points[:, telling > 1])
            names = [name for name, sigmas in zip(names, telling, strict=True) if sigmas > 1]
        return found

    @cached_property
    def shuffled(self) -> SampleFolds:
        return self.shuffle()

    @cached_property
    def _columns(self) -> list[Key]:
        return column_keys(self.sample)

    @cached_property
    def _label_parts(self) -> list[str]:
        return list(label_parts(self.sample))

    @cached_property
    def is_wholly_later(self) -> bool:
        return any(self.gaps(each, self.shuffled)[0].test < 0.2 for each in self.later.values())

    @cached_property
    def _described(self) -> list[str]:
        """The features, less those that only name a row or a key, or say when it happens."""
        sample = self.sample
        apart = {time.expression for time in (*self.later, *self.apart_in_time)}
        apart |= {key.expression for key in self.keys if is_named_as_key(key.expression)}
        texts = sample.table.select_dtypes(["str", "category"])
        apart |= {key.expression for key in self._columns if key.gap and key.expression in texts}
        names = [name for name in sample.features if name not in apart]
        names = names[:: -(-len(names) // lookalikes.MOST_COLUMNS) or 1]
        return [name for name in names if not self._is_label(sample.table[name])]

    def _is_label(self, column: pd.Series) -> bool:
        if column.dtype.kind in "iuf" and len(self.sample.test):
            train, test = column.iloc[: self.sample.n_train], column.iloc[self.sample.n_train :]
            if test.dropna().between(train.min(), train.max()).mean() < 0.5:
                return True
        return self.sample.counts_rows(column)

    def _flattered(self, found: dict[Subject, Probe]) -> dict[Subject, Probe]:
        return {k: each for k, each in found.items() if self.gaps(each, self.shuffled)[0].size}

    def _telling(self, neighbours: Neighbours, probe: Probe) -> np.ndarray:
        """By how many standard errors validation rows are nearer their neighbours, by column."""
        differences = self._pooled(neighbours.differences, self.shuffled, probe.most_rows)
        valid, test = map(pd.DataFrame, differences)
        error = pd.concat([valid, test]).std() * np.sqrt(1 / valid.count() + 1 / test.count())
        return np.asarray(((test.mean() - valid.mean()) / error.clip(lower=1e-9)).fillna(0))

    def _pooled(self, measure: Measure, splits: SampleFolds, most: int | None) -> list[np.ndarray]:
        """Over the folds: the measure of up to `most` validation rows, and that of test rows."""
        random, folds, of_valid, of_test = np.random.default_rng(0), splits.folds, [], []
        tests = np.array_split(random.permutation(self.sample.test)[:most], len(folds))
        for (train, valid), test in zip(folds, tests, strict=True):
            valid = valid if most is None else random.permutation(valid)[: most // len(folds)]
            of_valid.append(measure(valid, train))
            # That a shuffled fold lacks a fifth of the rows is no fault of its scheme.
            trained = train if splits.is_shuffled else np.arange(self.sample.n_train)
            of_test.append(measure(test, trained))
        return [np.concatenate(of_valid), np.concatenate(of_test)]


def _widest_gap(first: np.ndarray, second: np.ndarray, probe: Probe) -> Gap:
    """How much more of `first` is familiar than of `second`. Both are sorted."""
    limits = np.unique(first[np.linspace(0, len(first) - 1, _THRESHOLDS).astype(int)])
    ours = first.searchsorted(limits, "right") / len(first)
    theirs = second.searchsorted(limits * probe.tolerance, "right") / len(second)
    is_sure = excess(ours, len(first), theirs, len(second)) >= probe.sigmas
    sizes = np.minimum((ours - theirs) * is_sure * probe.weight, 1)
    best = ((ours - theirs) * is_sure).argmax()
    if not sizes[best]:
        return Gap()
    return Gap(*(float(each[best]) for each in (sizes, limits, ours, theirs)))
