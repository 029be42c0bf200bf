"""The step `discover`: each split searches its own training rows, and gets its own winners."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from features._core.arguments import Columns, existing, number_columns, some_of
from features._core.threads import in_parallel
from features._core.times import instants
from features.labels import Labels
from features.steps import searching, traits
from pipeline.data.target import Target, read_margins, training_weight, with_mean_one
from pipeline.discovery.candidates import Candidate, Offered
from pipeline.discovery.proposals import FAMILIES, MOST_POINTS, Point, find_points
from pipeline.discovery.sample import SearchRows
from pipeline.discovery.search import Search, judge_of, sample_size
from pipeline.errors import UserError
from pipeline.featurize.blocks import FoldColumns
from pipeline.featurize.dataset import TargetTransform
from pipeline.featurize.main_rows import MainRows
from pipeline.folds.joins import with_joined
from pipeline.folds.schemes import fold_timeline

# Standard errors. The splits' models are averaged, so a few wrong choices cost little.
_CONFIDENCE = 0.25
_BLOCKED = ("period", "column")  # What sets their folds apart must part the inner folds too.

Winners = list[list[Candidate]]  # of each split


@dataclass(frozen=True, eq=False)
class SearchGuards:
    """What the pipeline lets a search learn from, over the rows of the models' table."""

    rows: MainRows
    transform: Callable[[], TargetTransform]

    @property
    def cache_key(self) -> list[object]:
        rows, settings = self.rows, self.rows.settings
        given = [self._target, self._margin, self._labels, rows.plan, rows.timeline.flaw]
        return [*given, settings.search_work, settings.seed, self._objective, self.constrained]

    def search_rows(self, split: int | None, seen: pd.DataFrame, table: pd.DataFrame) -> SearchRows:
        """For a split's training rows, or for all rows."""
        rows, plan, labels = self.rows, self.rows.plan, self._labels
        train = np.arange(len(plan.rows)) if split is None else plan.splits[split].train
        target = self._target.take(train)
        if target.weight is not None:
            train = train[target.weight > 0]
            target = self._target.take(train)
            target = replace(target, weight=with_mean_one(target.weight) if len(train) else None)
        own = None if labels is None else labels[(split or 0) % len(labels)]
        groups = target.query if plan.groups is None else plan.groups[train]
        if groups is None and own is not None and own.groups is not None:
            groups = own.groups[plan.rows[train]]
        if groups is None and rows.settings.cv.scheme in _BLOCKED:
            folds = plan.fold_of_each_row(len(plan.rows)).to_numpy(np.int32, na_value=-1)[train]
            groups = folds if len(np.unique(folds)) > 1 else None
        if own is not None and split is None:
            values = pd.Series(rows.target.values, dtype=float).reindex(range(len(table)))
            own = replace(own, values=values.to_numpy())
        is_timed = rows.timeline.cutoff is not None or rows.timeline.flaw
        return SearchRows(
            table.drop(columns=self.constrained, errors="ignore"),
            seen,
            rows.first_kept + train,
            target,
            pool=None if is_timed else rows.fit_mask(),
            labels=own,
            groups=groups,
            times=self._times[train] if plan.is_ordered else None,
            margin=None if self._margin is None else self._margin[train],
            objective=self._objective,
            seed=rows.settings.seed,
        )

    @cached_property
    def _target(self) -> Target:
        rows = self.rows
        weight = training_weight(rows.tables, rows.settings.competition, rows.target)
        target = replace(rows.target, weight=weight).take(rows.plan.rows)
        scale = self.transform()
        return replace(scale.weighted(target), values=scale.residuals(target.values))

    @cached_property
    def _margin(self) -> np.ndarray | None:
        rows = self.rows
        margin = read_margins(rows.tables, rows.settings.competition, rows.target)[0]
        return None if margin is None else margin[rows.plan.rows]

    @cached_property
    def _labels(self) -> list[Labels] | None:
        """None where the config's times do not say which row may learn from which label, or where
        a whole period would be scored with no earlier label to learn from."""
        timeline, is_by_period = self.rows.timeline, self.rows.settings.cv.scheme == "period"
        if timeline.flaw or (is_by_period and timeline.cutoff is not None):
            return None
        with suppress(UserError):
            return self.rows.fold_labels
        return None

    @cached_property
    def _times(self) -> np.ndarray:
        """Those that the folds follow."""
        rows, cv = self.rows, self.rows.settings.cv
        train = with_joined(rows.tables.train, rows.tables.side, cv.joins, lambda _: True)
        times = fold_timeline(cv, train, rows.timeline).train_time
        return np.asarray(instants(time=times)[0][rows.plan.rows])

    @property
    def _objective(self) -> str:
        given = self.rows.settings.gbt.get("objective")
        is_linked = self._margin is not None and str(given).startswith(("reg:", "count:"))
        return str(given) if is_linked else SearchRows.objective

    @property
    def constrained(self) -> list[str]:
        """A feature made from one of these would let a model break its constraint."""
        given = self.rows.settings.gbt.get("monotone_constraints")
        return [name for name in given if given[name]] if isinstance(given, Mapping) else []


@dataclass(frozen=True, eq=False)
class SearchInputs:
    guards: SearchGuards
    seen: FoldColumns  # what models have already, for all main rows
    learnt: Collection[str]  # Across rows, these would hand a row its own label back.
    offers: Callable[[], pd.DataFrame]  # They are computed only for a search that can use them.
    recalled: Winners | None = None  # A stored run's, which stand in for a search.

    def table(self, columns: Columns) -> pd.DataFrame:
        """Those that candidates may be made from: numbers and categories."""
        table = self.seen.drop(self.learnt).shared
        usable = [name for name, dtype in table.dtypes.items() if dtype.kind in "biufOU"]
        if columns is None:
            return table[[name for name in usable if not name.startswith("\t")]]
        if unusable := [name for name in existing(table, columns) if name not in usable]:
            raise ValueError(f"column {unusable[0]!r} must hold numbers or categories")
        return table[list(dict.fromkeys(existing(table, columns)))]


def read_points(table: pd.DataFrame, coordinates: Sequence[Point] | None) -> list[Point]:
    if coordinates is None:
        return find_points(table.select_dtypes("number").columns)[:MOST_POINTS]
    are_pairs = isinstance(coordinates, list | tuple) and all(
        isinstance(each, list | tuple) and len(set(each)) == len(each) == 2 for each in coordinates
    )
    if not are_pairs or len(coordinates) > MOST_POINTS:
        example = "as in [[lat, lon]]"
        raise ValueError(f"coordinates must list up to {MOST_POINTS} pairs of columns, {example}")
    return [list(number_columns(table, each)) for each in coordinates]


def read_families(families: str | Sequence[str] | None) -> list[str]:
    return some_of("family", FAMILIES if families is None else families, FAMILIES)


def frame_of(found: Sequence[Candidate], rows: SearchRows) -> pd.DataFrame:
    made = (rows.columns_of(each, rows.labels) for each in found)
    return pd.DataFrame(
        {n: values for each in made for n, values in each.items()}, rows.table.index
    )


@traits(options=["work", "families"])
@searching
def discover(
    inputs: SearchInputs,
    work: float | None = None,
    columns: Columns = None,
    families: str | Sequence[str] | None = None,
    coordinates: Sequence[Point] | None = None,
) -> tuple[Winners, list[pd.DataFrame]]:
    """Each split's winners, and their columns. docs/discover.md explains the arguments."""
    guards, table = inputs.guards, inputs.table(columns)
    work = guards.rows.settings.search_work if work is None else work
    if type(work) not in (int, float) or not 0 <= work < np.inf:
        raise ValueError(f"work must be a number of seconds, 0 or more, not {work!r}")
    wanted, points = read_families(families), read_points(table, coordinates)
    splits = range(len(guards.rows.plan.splits))

    def of_split(split: int, rows: SearchRows) -> tuple[list[Candidate], pd.DataFrame]:
        found = inputs.recalled[split] if inputs.recalled else []
        if not inputs.recalled and (judge := judge_of(rows, share := work / len(splits))):
            found = Search(judge, share, wanted, points).run(_CONFIDENCE)
        return found, frame_of(found, rows)

    if not work:
        return [[] for _ in splits], [table.iloc[:, :0] for _ in splits]
    given = [(split, guards.search_rows(split, inputs.seen.of(split), table)) for split in splits]
    if inputs.recalled:
        takes_offers = any(isinstance(each, Offered) for own in inputs.recalled for each in own)
    else:
        is_affordable = any(sample_size(rows, work / len(splits)) for _, rows in given)
        takes_offers = is_affordable and "offers" in wanted and columns is None
    if takes_offers:
        offers = inputs.offers()
        given = [(split, replace(rows, offers=offers)) for split, rows in given]
    results = in_parallel(lambda each: of_split(*each), given)
    return [found for found, _ in results], [frame for _, frame in results]
