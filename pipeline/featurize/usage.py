"""Which columns of a side table the config may read. In doubt, a column counts as read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from features._core.times import offset_name
from pipeline.featurize.calls import StepCall, texts_in
from pipeline.settings.features import Table


@dataclass(frozen=True)
class Mentions:
    """Called with a column's name. None stands for every column."""

    texts: Sequence[str | None]

    def __call__(self, name: str) -> bool:
        name = name.removesuffix(offset_name(""))  # A time's offsets go where it does.
        spellings = "|".join(map(re.escape, (name, name.replace('"', '""'))))
        word = re.compile(rf"(?<!\w)(?:{spellings})(?!\w)", re.IGNORECASE)
        return name.startswith("\t") or any(t is None or word.search(t) for t in self.texts)


@dataclass(frozen=True)
class Usage:
    tables: Mapping[str, Table]
    own_calls: Mapping[str, list[StepCall]]  # each table's steps
    feature_calls: Sequence[StepCall]

    def by_steps(self, name: str) -> Mentions:
        calls = [call for each in (self.feature_calls, *self.own_calls.values()) for call in each]
        readers = [call for call in calls if name in call.tables.values()]
        return Mentions([text for call in readers for text in _read_by(call, of_source=True)])

    def by_children(self, name: str) -> Mentions:
        children = [n for n, t in self.tables.items() if t.parent and t.parent.table == name]
        return Mentions([text for child in children for text in self.at_all(child).texts])

    def at_all(self, name: str) -> Mentions:
        own = self.tables[name]
        keys = texts_in([own.columns, own.where, own.known, own.time, own.parent and own.parent.by])
        steps = (text for call in self.own_calls[name] for text in _read_by(call, of_source=False))
        return Mentions([*keys, *steps, *self.by_steps(name).texts, *self.by_children(name).texts])


def _read_by(call: StepCall, of_source: bool) -> Sequence[str | None]:
    """A built-in step reads what it names. Without its `columns`, it may take any of its source's,
    or, if it has no source, any of its own table's."""
    takes_all = "columns" in call.parameters and call.step.args.get("columns") is None
    is_unknown = not call.step.is_built_in or (takes_all and of_source == bool(call.tables))
    return [None] if is_unknown else list(call.texts())
