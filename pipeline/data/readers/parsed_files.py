"""What `competition=auto` has parsed, kept for the run that then reads the same files."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import pyarrow as pa
import xxhash

_Tables = dict[Hashable, pa.Table | None]
_KEPT: ContextVar[_Tables | None] = ContextVar("parsed files", default=None)


@dataclass(frozen=True)
class ParsedFiles:
    keeps: bool = False  # for a later reading. Any other takes the tables away.
    tables: _Tables | None = field(default_factory=_KEPT.get)

    def get(
        self, content: bytes, how: Hashable, parse: Callable[[], pa.Table | None]
    ) -> pa.Table | None:
        if self.tables is None or not (self.keeps or self.tables):
            return parse()
        key = xxhash.xxh3_128_digest(content), how
        table = self.tables.pop(key) if key in self.tables else parse()
        if self.keeps:
            self.tables[key] = table
        return table


@contextmanager
def parsing_once() -> Iterator[None]:
    """Nothing is kept outside this block."""
    token = _KEPT.set({})
    try:
        yield
    finally:
        _KEPT.reset(token)
