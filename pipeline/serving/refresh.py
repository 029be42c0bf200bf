"""A new file of a side table: more rows for it, or its next version. That is never guessed."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

import features
from features._core.keys import group_codes, key_pairs
from features.source import Source
from pipeline.data.out_of_core.table import LargeTable
from pipeline.errors import UserError
from pipeline.featurize.main_rows import spelt_as_ids
from pipeline.featurize.side_tables import SideTables
from pipeline.settings import Settings
from pipeline.settings.features import TABLE_ARGUMENTS, read_steps

logger = logging.getLogger(__name__)


def places_in(old: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """For each new row, the place of an equal old one, or -1. No old row is matched twice."""
    both = pd.concat([old, new], ignore_index=True)
    hashes = pd.util.hash_pandas_object(both, index=False)
    old_keys, new_keys = (
        pd.MultiIndex.from_arrays([part, part.groupby(part).cumcount()])
        for part in (hashes.iloc[: len(old)], hashes.iloc[len(old) :])
    )
    return np.asarray(old_keys.get_indexer(new_keys))


@dataclass(frozen=True, eq=False)
class Refresh:
    name: str
    settings: Settings  # the run's
    side: Mapping[str, pd.DataFrame | LargeTable]  # The tables so far, with this one's old rows.
    predicted: pd.DataFrame  # the new test rows

    def table(self, given: pd.DataFrame, whole: pd.DataFrame, mode: str | None) -> pd.DataFrame:
        """`whole` is `given` with those of the table's files that did not come anew."""
        old = self._old
        is_kept = np.isin(np.arange(len(old)), places_in(old, whole))
        if is_kept.all() and len(whole) == len(old):
            return old
        if mode == "append":
            return self._stacked(old, given)
        if mode == "update":
            return self._stacked(old[~self._has_key_in(given)], given)
        if mode == "replace" or is_kept.all():
            logger.warning("tables.%s: the new file replaces the run's.", self.name)
            return whole
        lacking = old[~is_kept]
        goes_on = self._are_earlier(lacking, given) and not self._is_redated(lacking, given)
        if goes_on or self._are_unused(lacking):
            return self._stacked(lacking, whole)
        key = f"tables.{self.name}.refresh"
        raise UserError(
            f"the new file lacks {len(lacking):,} of the run's {len(old):,} "
            f"rows, and the predictions depend on whether those still count. Set {key}=append if "
            f"it holds further rows, {key}=replace if it is the whole table anew, or {key}=update "
            "if it holds all the rows of the keys in it.",
            key=f"tables.{self.name}",
        )

    def _stacked(self, old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        message = "tables.%s: the new file's rows are added to %d of the run's."
        logger.warning(message, self.name, len(old))
        return pd.concat([old, new], ignore_index=True)

    def _are_earlier(self, lacking: pd.DataFrame, given: pd.DataFrame) -> bool:
        """Whether the new file goes on with a record. A table of one date is a snapshot."""
        sources = [self._prepared(rows) for rows in (self._old, lacking, given)]
        known = [s.evaluate(s.known) for s in sources if s is not None and s.known is not None]
        return len(known) == 3 and known[0].nunique() > 1 and bool(known[1].max() < known[2].min())

    def _is_redated(self, lacking: pd.DataFrame, given: pd.DataFrame) -> bool:
        """Whether it may be the same things as of later dates, as in a new export."""
        old, table = self._old, self.settings.tables[self.name]
        if self._keys and not old.duplicated(self._keys).any():
            return bool(self._has_key_in(given).any())
        dates = [*old.select_dtypes(["datetime", "datetimetz"]), table.known, table.time]
        rest = [name for name in old if name not in dates]
        return bool(rest and (places_in(given[rest], lacking[rest]) >= 0).all())

    def _are_unused(self, lacking: pd.DataFrame) -> bool:
        """Whether no row to predict is joined to any of them."""
        if self._joins is None or (source := self._prepared(lacking)) is None:
            return False
        for by in self._joins:
            if not (by and set(by) <= set(self.predicted) and set(by.values()) <= {*source.table}):
                return False
            keys = source.table[list(dict.fromkeys(by.values()))]
            if (own := by.get(self.settings.competition.id)) is not None:
                keys = keys.assign(**{own: spelt_as_ids(keys[own])})
            if features.aggregate(self.predicted, keys, by, {"*": "count"}).to_numpy().any():
                return False
        return True

    def _has_key_in(self, given: pd.DataFrame) -> np.ndarray:
        """For each old row."""
        old, keys = self._old, self._keys
        if not keys:
            raise UserError(
                f"tables.{self.name}.refresh=update needs a column that every step joins it by. "
                "Use append or replace."
            )
        codes = group_codes(pd.concat([old[keys], given[keys]], ignore_index=True), keys)[0]
        return np.isin(codes[: len(old)], codes[len(old) :])

    @property
    def _old(self) -> pd.DataFrame:
        return self.side[self.name]

    @cached_property
    def _keys(self) -> list[str]:
        old, joins = self._old, self._joins or []
        keys = [name for name in old if joins and all(name in by.values() for by in joins)]
        return keys or [name for name in old if name == self.settings.competition.id]

    @cached_property
    def _joins(self) -> list[dict[str, str]] | None:
        """The keys from the main rows to it. None if anything reads it in another way."""
        for name, table in self.settings.tables.items():
            steps = read_steps(name, table.steps)
            read = [step.args.get(each) for step in steps for each in TABLE_ARGUMENTS]
            if self.name in (*read, table.parent and table.parent.table):
                return None
        joins = []
        for step in (step for steps in self.settings.steps.values() for step in steps):
            source, through = map(step.args.get, TABLE_ARGUMENTS)
            if self.name in (source, through):
                if (through and source == self.name) or not step.is_built_in:
                    return None
                joins.append(key_pairs(step.args.get("by")))
        return joins

    def _prepared(self, rows: pd.DataFrame) -> Source | None:
        """With their derived columns and dates. None below a table that is not in memory."""
        name = self.name
        while parent := self.settings.tables[name].parent:
            if not isinstance(self.side[name := parent.table], pd.DataFrame):
                return None
        side = {**self.side, self.name: rows.reset_index(drop=True)}
        return SideTables(self.settings.tables, side, has_cutoff=False).base(self.name)
