"""Changes to the tables that must leave certain rows' features alone."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from features._core.keys import key_pairs
from pipeline.audit.scenario import Scenario
from pipeline.data.derived_columns import ancestors, ingredients
from pipeline.featurize.lookahead import take_rows
from pipeline.featurize.main_rows import MainRows
from pipeline.featurize.side_tables import SideTables

_ROW = "\trow"


class FutureChange(NamedTuple):
    """What becomes of the rows of the future."""

    deleted: float = 0  # Shares of them.
    added: float = 0
    changes_values: bool = True


def with_other_labels(
    scenario: Scenario, chosen: np.ndarray, random: np.random.Generator
) -> Scenario:
    """Each chosen row of train takes the outcomes and weights of a row with another label."""
    labels, donors = scenario.rows.target.values, np.arange(len(chosen))
    rows = np.flatnonzero(chosen)
    order = np.argsort(labels, kind="stable")
    low, high = (np.searchsorted(labels[order], labels[rows], side) for side in ("left", "right"))
    others = np.maximum(len(labels) - (high - low), 1)
    donors[rows] = order[(high + random.integers(others)) % len(labels)]
    train = _copied(scenario.raw.train, _outcomes(scenario), donors)
    raw = replace(scenario.raw, train=train)
    return replace(scenario, raw=raw, labelled_as=scenario.labelled_as[donors])


def with_other_ids(scenario: Scenario, random: np.random.Generator) -> Scenario | None:
    """Dealt out anew, in the side tables too. None where the id stands for more than a row."""
    competition, raw = scenario.original.settings.competition, scenario.raw
    name = competition.id
    is_plain = name in raw.train and name not in competition.columns and not competition.id_parts
    if not is_plain or name in _fixed(scenario.original):
        return None
    ids = pd.Index(pd.concat([t[name].astype("str") for t in (raw.train, raw.test)]).unique())
    renamed = pd.Series(ids[random.permutation(len(ids))], ids)
    train, test = (
        table.assign(**{name: table[name].astype("str").map(renamed).astype(table[name].dtype)})
        for table in (raw.train, raw.test)
    )
    return replace(scenario, raw=replace(raw, train=train, test=test), renamed=renamed)


def with_shuffled_side_tables(scenario: Scenario, random: np.random.Generator) -> Scenario:
    side = {
        name: table.sample(frac=1, random_state=random, ignore_index=True)
        for name, table in scenario.raw.side.items()
    }
    return replace(scenario, raw=replace(scenario.raw, side=side))


def side_times(scenario: Scenario) -> dict[str, pd.Series]:
    """When the rows of each dated side table became known, by their numbers in its file."""
    settings = scenario.original.settings.tables
    numbered = {n: t.assign(**{_ROW: np.arange(len(t))}) for n, t in scenario.raw.side.items()}
    sources = map(SideTables(settings, numbered, has_cutoff=False).base, settings)
    return {
        source.name: source.evaluate(source.known).set_axis(source.table[_ROW])
        for source in sources
        if source.known is not None
    }


def with_another_future(
    scenario: Scenario,
    moment: object,
    known: dict[str, pd.Series],
    change: FutureChange,
    random: np.random.Generator,
) -> Scenario:
    """All that is known at or after `moment`, but for the rows that are predicted by then."""
    rows, raw, settings = scenario.rows, scenario.raw, scenario.original.settings
    keys = _keys(scenario.featurizer.side_tables)

    def perturbed(
        table: pd.DataFrame, later: np.ndarray, fixed: set[str]
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """With other values, and the rows to keep. One stays, as no table may be empty."""
        donors = np.arange(len(table))
        if change.changes_values:
            donors[later] = random.choice(donors, len(later))
        order = later[random.permutation(len(later))]
        kept = np.delete(np.arange(len(table)), order[: int(change.deleted * len(later))])
        added = order[: int(np.ceil(change.added * len(later)))]
        return _copied(table, table.columns.difference(list(fixed)), donors), np.r_[kept, added]

    assert rows.cutoff is not None
    side, is_later = dict(raw.side), (rows.cutoff > moment).to_numpy(copy=True)
    for name, times in known.items():
        table, given = raw.side[name], settings.tables[name]
        columns = scenario.featurizer.side_tables.base(name).table
        named = [given.known, given.time, given.where, *keys.intersection(columns)]
        limit = (
            moment
            if given.reach is None
            else cast(pd.Series, rows.cutoff_for([name]))[~is_later].max()
        )
        later = times.index[~(times < limit)].to_numpy()
        table, kept = perturbed(table, later, ingredients(given.columns, named, columns))
        side[name] = take_rows(table, kept)

    n_train, first = len(raw.train), rows.first_kept
    is_later[scenario.plan.rows[~is_later[first : first + len(scenario.plan.rows)]]] = False
    if rows.timeline.known is not None:  # A label that is known already keeps its row.
        is_unknown = (rows.timeline.known >= moment).to_numpy()
        is_later[:n_train] &= is_unknown
        scenario = with_other_labels(scenario, is_unknown, random)
    competition, complete = settings.competition, rows.tables.train
    fixed = ingredients(competition.columns, keys.intersection(complete), complete)
    fixed |= {competition.id, *competition.id_parts, *_fixed(rows), *_outcomes(scenario)}
    train, kept_train = perturbed(scenario.raw.train, np.flatnonzero(is_later[:n_train]), fixed)
    later_test = np.flatnonzero(is_later[len(is_later) - len(raw.test) :])
    test, kept_test = perturbed(raw.test, later_test, fixed)
    changed = replace(scenario, raw=replace(raw, train=train, test=test, side=side))
    return changed.keeping(kept_train, kept_test)


def _outcomes(scenario: Scenario) -> set[str]:
    """The columns of the train file that a row cannot know of itself."""
    original = scenario.original
    competition, train = original.settings.competition, original.tables.train
    names = {competition.target, *competition.targets, competition.weight, competition.train_weight}
    names |= set(train) - set(original.tables.test)
    names |= ancestors(competition.columns, competition.target, train) & original.hidden
    return set(scenario.raw.train).intersection(names) - _fixed(original) - {competition.id}


def _fixed(rows: MainRows) -> set[str]:
    """The columns that say when a row is predicted, and with which others."""
    competition = rows.settings.competition
    named = [competition.time, competition.cutoff, competition.query, rows.settings.cv.group]
    return ingredients(competition.columns, named, rows.tables.train)


def _keys(side_tables: SideTables) -> set[str]:
    """The columns that anything is joined by. Other values could make them ambiguous."""
    joins = [call.join_keys for call in side_tables.calls]
    joins += [key_pairs(each.parent.by) for each in side_tables.settings.values() if each.parent]
    return {name for keys in joins for pair in keys.items() for name in pair}


def _copied(table: pd.DataFrame, names: Iterable[str], donors: np.ndarray) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name in names:
        table[name] = table[name].take(donors).set_axis(table.index)
    return table
