"""Feature columns, by group."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import pandas as pd

from pipeline.cache.fingerprints import digest
from pipeline.errors import UserError, check_choice, listing

Sees = Literal["own row", "training rows", "all rows", "labels"]
# Hidden columns that were made from dropped ones, and from which. They are guarded likewise.
MadeFrom = Mapping[str, frozenset[str]]


class FoldColumns(NamedTuple):
    """Columns that all splits share, and those that were fitted inside each split, if any."""

    shared: pd.DataFrame
    own: list[pd.DataFrame]

    @property
    def names(self) -> list[str]:
        own = dict.fromkeys(name for frame in self.own for name in frame.columns.tolist())
        return [*self.shared.columns.tolist(), *own]

    def of(self, split: int) -> pd.DataFrame:
        """All the columns, as the split at this position in `FoldPlan.splits` sees them."""
        return pd.concat([self.shared, self.own[split]], axis=1) if self.own else self.shared

    def map(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "FoldColumns":
        return FoldColumns(change(self.shared), [change(frame) for frame in self.own])

    def take(self, rows: slice) -> "FoldColumns":
        def taken(frame: pd.DataFrame) -> pd.DataFrame:
            frame = frame.iloc[rows]
            frame.index = pd.RangeIndex(len(frame))
            return frame

        return self.map(taken)

    def drop(self, names: Iterable[str]) -> "FoldColumns":
        if not (names := list(set(names).intersection(self.names))):
            return self
        return self.map(partial(pd.DataFrame.drop, columns=names, errors="ignore"))


def side_by_side(parts: Iterable[FoldColumns]) -> FoldColumns:
    parts = list(parts)
    names = pd.Index([name for part in parts for name in part.names])
    if len(repeated := names[names.duplicated()]):
        advice = "Give a step a `prefix`."
        raise UserError(f"More than one feature is named {listing(repeated)}. {advice}")
    by_split = zip(*(part.own for part in parts if part.own), strict=True)
    shared = pd.concat([part.shared for part in parts], axis=1)
    return FoldColumns(shared, [pd.concat(frames, axis=1) for frames in by_split])


class StepNote(NamedTuple):
    """What the report says about a step."""

    group: str
    step: str
    source: str | None
    sees: Sees
    columns: int
    match_rate: float | None  # of train's rows
    test_match_rate: float | None = None


@dataclass(frozen=True, eq=False)
class Block:
    """One group's result."""

    columns: FoldColumns
    hidden: frozenset[str] = frozenset()  # For later steps, not for models.
    learnt: frozenset[str] = frozenset()  # From labels or by split: for row-wise steps only.
    notes: list[StepNote] = field(default_factory=list)
    made_from: MadeFrom = field(default_factory=dict)
    winners: list[Any] = field(default_factory=list)  # Of each search, as plain values.

    @cached_property
    def digest(self) -> str:
        return digest(self.columns, self.hidden, self.learnt)

    @cached_property
    def visible(self) -> FoldColumns:
        return self.columns.drop(self.hidden)

    def rearranged(self, columns: FoldColumns, how: object) -> "Block":
        """With other columns, which follow from its own and from `how`. That spares a digest."""
        block = replace(self, columns=columns, hidden=frozenset())
        vars(block)["digest"] = digest(self.digest, how)
        return block


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """Each block holds the rows of the models' table, and then those of test."""

    blocks: dict[str, Block]
    n_train: int

    @cached_property
    def train(self) -> FoldColumns:
        return self._all.take(slice(self.n_train))

    @cached_property
    def test(self) -> FoldColumns:
        return self._all.take(slice(self.n_train, None))

    @property
    def groups(self) -> dict[str, list[str]]:
        """The names of each group's columns."""
        return {name: block.visible.names for name, block in self.blocks.items()}

    @property
    def width(self) -> int:
        """How many columns a split's models see. The first split stands for all."""
        seen = (block.visible for block in self.blocks.values())
        return sum(frame.shape[1] for each in seen for frame in (each.shared, *each.own[:1]))

    @property
    def notes(self) -> list[StepNote]:
        return [note for block in self.blocks.values() for note in block.notes]

    @property
    def digest(self) -> str:
        return digest([block.digest for block in self.blocks.values()], self.n_train)

    def select(self, groups: Iterable[str]) -> "FeatureSet":
        """These groups, in the config's order."""
        for name in (groups := list(groups)):
            check_choice("A feature group", name, self.blocks)
        return replace(self, blocks={n: b for n, b in self.blocks.items() if n in groups})

    def on_splits(self, splits: Sequence[int]) -> "FeatureSet":
        """For a plan that has only these splits."""
        blocks = dict(self.blocks)
        for name, block in self.blocks.items():
            if own := block.visible.own:
                columns = block.visible._replace(own=[own[split] for split in splits])
                blocks[name] = block.rearranged(columns, ("on", splits))
        return replace(self, blocks=blocks)

    def without(self, group: str, is_dropped: Sequence[bool]) -> "FeatureSet":
        """With a group's columns taken from some splits. `is_dropped` has an entry for each."""
        block = self.blocks[group]
        empty = block.visible.shared.iloc[:, :0]
        own = [empty if drop else block.visible.of(n) for n, drop in enumerate(is_dropped)]
        columns = FoldColumns(empty, [] if all(is_dropped) else own)
        return replace(self, blocks=self.blocks | {group: block.rearranged(columns, is_dropped)})

    def without_columns(self, dropped: Sequence[Sequence[str]]) -> "FeatureSet":
        """With some columns taken from each split."""
        blocks, names = dict(self.blocks), {name for own in dropped for name in own}
        for group, block in self.blocks.items():
            if names.intersection(block.visible.names):
                shared = block.visible.drop(names).shared
                rest = block.visible.drop(shared.columns)
                own = [rest.drop(unwanted).of(split) for split, unwanted in enumerate(dropped)]
                blocks[group] = block.rearranged(FoldColumns(shared, own), ("less", dropped))
        return replace(self, blocks=blocks)

    @cached_property
    def _all(self) -> FoldColumns:
        if not any(self.groups.values()):
            raise UserError("No column is left for a model to learn from.")
        return side_by_side(block.visible for block in self.blocks.values())
