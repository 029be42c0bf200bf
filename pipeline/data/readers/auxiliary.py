"""What a typed column cannot hold goes into a column beside it, named after it."""

import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from features._core.times import offset_name
from pipeline.data.readers.cells import Column, Roles, map_distinct, unmarked
from pipeline.data.readers.numbers import MISSING, NUMBER_TYPES
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)?$")


def word_name(column: str) -> str:
    """Of the words and sentinels that stood among a column's numbers."""
    return f"{column} (word)"


def auxiliary_names(names: Iterable[str | None]) -> set[str]:
    """Those that these columns may have. Whatever may not see a column may not see them."""
    return {naming(name) for name in names if name for naming in (word_name, offset_name)}


def auxiliary_column(
    column: Column, typed: pa.ChunkedArray, roles: Roles, options: Reading
) -> Column | None:
    """The first file decides whether there is one, so that new test rows cannot change train."""
    if options.literal:
        return None
    if pa.types.is_timestamp(typed.type) and typed.type.tz:
        offsets = Column(offset_name(column.name), column.map(offsets_of).parts)
        return offsets if pc.any(pc.not_equal(offsets.parts[0][1], 0)).as_py() else None
    first = column.parts[0][1]
    has_unread = typed.slice(0, len(first)).null_count > first.null_count
    if not (roles.keeps_words and has_unread and typed.type in NUMBER_TYPES):
        return None
    markers = [*MISSING, *options.missing]
    unread = first.filter(typed.slice(0, len(first)).is_null()).unique()
    if not len(unmarked(unread.cast(pa.string()), markers).drop_null()):
        return None
    parts = [
        (table, unmarked(pc.if_else(numbers.is_null(), values, None).cast(pa.string()), markers))
        for (table, values), (_, numbers) in zip(column.parts, column.cut(typed), strict=True)
    ]
    return Column(word_name(column.name), parts)


def offsets_of(written: pa.ChunkedArray) -> pa.ChunkedArray:
    """The minutes by which each time's clock is ahead of UTC."""
    if pa.types.is_timestamp(written.type):
        times = written.to_pandas().dt
        ahead = times.tz_localize(None) - times.tz_convert(None)
        return pa.chunked_array([pa.array(ahead.dt.total_seconds() / 60, pa.float64())])
    endings = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(written.cast(pa.string())), -6)
    return map_distinct(endings, _minutes, pa.float64())


def refuse_words(table: pd.DataFrame, name: str, what: str) -> None:
    """In a column that must have a number in every row."""
    words = table.get(word_name(name))
    if words is not None and (wrong := words.notna() & table[name].isna()).any():
        raise UserError(
            f"{what} {name!r} holds {words[wrong].iloc[0]!r} in data row {wrong.argmax() + 1}, "
            "which is not a number like the others. Correct it or, if these are labels, list the "
            "column in competition.categorical."
        )


def _minutes(ending: str) -> float:
    if (found := _OFFSET.search(ending)) is None:
        return 0
    return (60 * int(found[2]) + int(found[3] or 0)) * (-1 if found[1] == "-" else 1)
