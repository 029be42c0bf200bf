"""Which columns of a side table the config may read. In doubt, a column counts as read."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import features
from features._core.times import offset_name
from pipeline.featurize.calls import StepCall
from pipeline.settings.features import Table

_JOINS = (features.lookup, features.as_of, features.nearest)  # By default they take all columns.
# Each of these gives a row a result from the source rows of its own key alone.
KEYED = (*_JOINS, features.aggregate, features.lag, features.pivot, features.target_encode_children)
_EXPLICIT = (*KEYED, features.derive, features.calendar_parts)  # They name what they read.


@dataclass(frozen=True)
class Mentions:
    """Called with a column's name. None stands for every column."""

    texts: list[str | None]

    def __call__(self, name: str) -> bool:
        name = name.removesuffix(offset_name(""))  # A time's offsets go where it does.
        spellings = "|".join(map(re.escape, (name, name.replace('"', '""'))))
        word = re.compile(rf"(?<!\w)(?:{spellings})(?!\w)", re.IGNORECASE)
        return name.startswith("\t") or any(t is None or word.search(t) for t in self.texts)


@dataclass(frozen=True)
class Usage:
    tables: Mapping[str, Table]
    own_calls: Mapping[str, list[StepCall]]  # each table's steps
    calls: Iterable[StepCall]  # all steps, those of features too

    def by_steps(self, name: str) -> Mentions:
        texts: list[str | None] = []
        for call in self.calls:
            if name in call.tables.values():
                takes_all = call.function in _JOINS and call.step.args.get("columns") is None
                is_plain = call.function in KEYED and not takes_all
                texts += texts_in(call.step.args) if is_plain else [None]
        return Mentions(texts)

    def by_children(self, name: str) -> Mentions:
        children = [
            n for n, each in self.tables.items() if each.parent and each.parent.table == name
        ]
        return Mentions([text for child in children for text in self.at_all(child).texts])

    def at_all(self, name: str) -> Mentions:
        table = self.tables[name]
        own = [
            table.columns,
            table.where,
            table.known,
            table.time,
            table.parent and table.parent.by,
        ]
        texts = [*texts_in(own), *self.by_steps(name).texts, *self.by_children(name).texts]
        for call in self.own_calls[name]:
            texts += texts_in(call.step.args) if call.function in _EXPLICIT else [None]
        return Mentions(texts)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.items() if isinstance(value, Mapping) else value:
            yield from texts_in(each)
    elif value is not None:
        yield str(value)
