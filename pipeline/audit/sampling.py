"""Samples of the tables that are read in parts: all that some of the main rows lead to.

Each main row has a rank between 0 and 1, and a side row has the lowest rank of those that lead to
it. Each join keeps the lowest ranks that fit in memory, so the main rows below some limit have all
of their rows.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from features._core.keys import key_pairs
from pipeline.audit.findings import PASSED, WARNING, Finding
from pipeline.data.key_matching import matched_rows
from pipeline.data.out_of_core.batches import TypeChanged
from pipeline.data.out_of_core.source import LargeSource
from pipeline.data.out_of_core.table import LargeTable
from pipeline.errors import listing
from pipeline.featurize.calls import StepCall, mentions
from pipeline.featurize.stage import Featurizer

Result = TypeVar("Result")

FEWEST_TRAIN_ROWS = 500  # If even their rows do not fit, a random share of those is taken.
_RANK, _LOT = "\trank", "\tlot"


class _Link(NamedTuple):
    """A way from some rows to those of a side table."""

    table: str
    by: dict[str, str]
    has_steps: bool = True  # A parent gives its columns from before its steps.
    then: "_Link | None" = None  # where the table is only passed through


class SideSample(NamedTuple):
    train: np.ndarray  # The main rows that remain.
    test: np.ndarray
    tables: dict[str, pd.DataFrame]
    finding: Finding


def sample_large_tables(featurizer: Featurizer, train: np.ndarray, test: np.ndarray) -> SideSample:
    """`train` and `test` are rows in random order, of which the first remain."""
    tables = featurizer.rows.tables
    large = {name: table for name, table in tables.side.items() if isinstance(table, LargeTable)}
    ranks = [np.arange(len(rows)) / max(len(rows), 1) for rows in (train, test)]
    main = pd.concat([tables.train.take(train), tables.test.take(test)], ignore_index=True)
    search = _Search(featurizer, large, floor=FEWEST_TRAIN_ROWS / len(train))
    for link in _links(featurizer.all_calls):
        search.follow(link, main.assign(**{_RANK: np.concatenate(ranks)}))
    side = {name: search.rows_of(name) for name in large}
    train, test = train[ranks[0] < search.limit], test[ranks[1] < search.limit]

    sizes = ", ".join(f"{len(table):,} of {name!r}" for name, table in side.items())
    cause = (
        f"Tested on {len(train):,} of {len(tables.train):,} training rows and {len(test):,} test "
        f"rows, with the rows of their keys in the tables that are read in parts: {sizes}."
    )
    finding = Finding("sample", PASSED, cause)
    if search.thinned:
        cause += f" Only a random share of those fits in memory for {listing(search.thinned)}."
        remedy = "The leak tests hold. For the checks of the data to see all rows, raise memory_gb."
        finding = Finding("sample", WARNING, cause, remedy)
    return SideSample(train, test, side, finding)


@dataclass(eq=False)
class _Search:
    featurizer: Featurizer
    large: dict[str, LargeTable]
    floor: float  # Lower ranks count as equal.
    limit: float = 1.0
    thinned: dict[str, None] = field(default_factory=dict)
    _ranks: dict[str, list[pd.Series]] = field(default_factory=dict)  # by row number

    def follow(self, link: _Link, owners: pd.DataFrame) -> None:
        """From the rows of `owners`, which have ranks, to the table and on from there."""
        side_tables = self.featurizer.side_tables
        if link.table not in side_tables.settings:  # main or history
            return
        key = f"tables.{link.table}"
        onward = _links([call for call in side_tables.calls if call.key == key and link.has_steps])
        onward += [link.then] if link.then else []
        if parent := side_tables.settings[link.table].parent:
            onward.append(_Link(parent.table, key_pairs(parent.by), has_steps=False))
        if link.table not in self.large and not onward:
            return
        keys = {name for each in onward for name in each.by}
        found = _retried(partial(self._matches, link, owners[owners[_RANK] < self.limit], keys))
        self._ranks.setdefault(link.table, []).append(found[_RANK])
        for each in onward:
            self.follow(each, found)

    def rows_of(self, name: str) -> pd.DataFrame:
        """In the file's order, and with its first row, since no table may be empty."""
        found = [ranks.index[ranks < self.limit] for ranks in self._ranks.get(name, [])]
        wanted = np.unique(np.concatenate([[0], *found]))
        is_read = partial(mentions, self.featurizer.side_tables.read_at_all(name))

        def chosen() -> Iterator[pd.DataFrame]:
            for chunk in self.large[name].chunks(is_read):
                first, end = np.searchsorted(wanted, [chunk.index[0], chunk.index[-1] + 1])
                yield chunk.loc[wanted[first:end]].copy()

        return _retried(lambda: pd.concat(chosen(), ignore_index=True))

    def _matches(self, link: _Link, owners: pd.DataFrame, keys: set[str]) -> pd.DataFrame:
        """The rows that the owners lead to, with their ranks and these columns."""
        source, table = self.featurizer.side_tables.base(link.table), self.large.get(link.table)
        most = np.inf if table is None else table.rows * table.budget.table / table.size
        # The last owner of a key is the one that is matched.
        owners = owners.sort_values(_RANK, ascending=False, kind="stable")
        ranks = np.append(owners[_RANK], np.inf)
        random = np.random.default_rng(self.featurizer.rows.settings.seed)
        held, used, cut = list[pd.DataFrame](), np.zeros(len(ranks), bool), np.inf
        for piece in source.pieces() if isinstance(source, LargeSource) else [source]:
            rows = piece.table
            # A key that a step makes is not there yet. Without it, more rows match.
            by = {own: key for key, own in link.by.items() if key in owners and own in rows}
            places = matched_rows(rows, owners, by)
            used[places] = True
            rows = rows[rows.columns.intersection(list(keys))]
            rows = rows.assign(**{_RANK: ranks[places], _LOT: random.random(len(rows))})
            held.append(rows[rows[_RANK] < min(self.limit, max(cut, self.floor))])
            if sum(map(len, held)) > most:
                rows = pd.concat(held)
                order = np.lexsort((rows[_LOT], rows[_RANK].clip(lower=self.floor)))
                held, cut = [rows.take(order[: int(most)])], rows[_RANK].iloc[order[int(most)]]
        if cut < self.floor:
            self.thinned[link.table] = None
        # A few keys that all rows share, such as shops, need not cost any main rows.
        self.limit = ranks[used & (ranks >= max(cut, self.floor))].min(initial=self.limit)
        return pd.concat(held)


def _links(calls: list[StepCall]) -> list[_Link]:
    links = []
    for call in calls:
        if call.tables:
            below = key_pairs(call.step.args.get("through_by"))
            is_passed = {"through", "source"} <= call.tables.keys()
            then = _Link(call.tables["source"], below) if is_passed else None
            link = _Link(call.tables[call.joined], call.join_keys, then=then)
            links += [link] * (link not in links)
    return links


def _retried(work: Callable[[], Result]) -> Result:
    while True:
        with suppress(TypeChanged):
            return work()
