"""Decides whether a column holds numbers, times or text."""

import math
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.column_names import name_key
from pipeline.data.readers import cells, dates, numbers
from pipeline.data.readers.cells import Column, Roles, map_distinct, without
from pipeline.data.readers.numbers import EXACT, MISSING
from pipeline.settings.reading import Reading

_FLAGS = ("false", "true")
_WHOLE = r"^-?\d+(\.0)?$"


def type_column(column: Column, roles: Roles, options: Reading) -> pa.ChunkedArray:
    typed = _typed(column, roles, options)
    if pa.types.is_timestamp(typed.type):
        return dates.in_utc(typed)
    if options.literal or column.is_among(options.numbers):
        return typed
    typed = numbers.without_sentinels(typed, column, options)
    days = dates.serial_dates(column, typed)
    return typed if days is None else days


def needs_text(column: Column, roles: Roles, options: Reading) -> bool:
    """Unless Arrow parsed numbers directly, and their text could be typed in no other way."""
    if not column.is_parsed or column.is_among([*roles.ids, *roles.categorical, *options.dates]):
        return True
    values = column.values
    if values.null_count == len(values) or dates.may_count_days(column.name, values):
        return True
    # Huge numbers may be codes or sentinels. A NaN that is no marker spoils the sum.
    return numbers.is_large(values) or math.isnan(pc.sum(values).as_py())


def _typed(column: Column, roles: Roles, options: Reading) -> pa.ChunkedArray:
    if column.is_among(roles.ids):
        return column.map(as_id).values
    if column.is_among(roles.categorical):
        categories = _trimmed(column, options.missing)
        is_kept = options.literal or column.is_among(roles.classes)
        return _composed(categories.values if is_kept else in_common_spelling(categories))
    for name, form in options.dates.items():
        if column.is_among([name]) and not _has_times(column):
            return dates.declared_dates(_trimmed(column, [*options.missing, *MISSING]), form)
    if (typed := _already_typed(column, options.missing)) is not None:
        return typed
    column = column.map(lambda values: as_text(values, options.decimal))
    clean = None if options.missing else _plain(column, options)
    if clean is not None:
        return clean
    text = _trimmed(column, options.missing)
    present = text.map(lambda values: without(values, pc.is_in(values, pa.array(MISSING))))
    for attempt in (_plain, _spelled):
        if (typed := attempt(present, options)) is not None:
            return typed
    return _composed(text.values if options.literal else in_common_spelling(text))


def as_id(values: pa.ChunkedArray) -> pa.ChunkedArray:
    text = as_text(values)
    return without(text, pc.or_(pc.utf8_is_space(text), pc.equal(text, "")))


def as_text(values: pa.ChunkedArray, decimal: str | None = None) -> pa.ChunkedArray:
    if pa.types.is_timestamp(values.type):
        return pa.chunked_array([dates.in_utc(values).to_pandas().astype("str")]).cast(pa.string())
    if not pa.types.is_floating(values.type):
        return values.cast(pa.string())
    # Whole numbers are stored as floats wherever one is missing. Arrow would write 1e+10.
    values = without(values, pc.is_nan(values))
    whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), float(EXACT)))
    digits = pc.if_else(whole, values, None).cast(pa.int64()).cast(pa.string())
    text = pc.coalesce(digits, values.cast(pa.string()))
    return pc.replace_substring(text, ".", ",") if decimal == "comma" else text


def _has_times(column: Column) -> bool:
    return all(pa.types.is_timestamp(values.type) for _, values in column.parts)


def _already_typed(column: Column, missing: list[str]) -> pa.ChunkedArray | None:
    """The column as the files' own types have it, if they have types and agree."""
    kinds = {values.type for _, values in column.parts}
    if missing or pa.string() in kinds:
        return None
    if len(kinds) == 1 and kinds != {pa.bool_()}:
        values = column.values
        rounded = values.type == pa.int64() and values.null_count and numbers.is_large(values)
        return None if rounded else values
    if kinds <= {pa.int64(), pa.float64(), pa.bool_()}:
        values = column.map(lambda values: values.cast(pa.float64(), safe=False)).values
        return None if numbers.is_large(values) else values
    return None


def _trimmed(column: Column, missing: list[str]) -> Column:
    return column.map(lambda values: cells.unmarked(as_text(values), missing))


def _composed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """One spelling for what looks the same: a Mac's separate accents, and no-break spaces."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    return map_distinct(text, lambda v: normalize("NFC", v).replace("\u00a0", " "), pa.string())


def _plain(present: Column, options: Reading) -> pa.ChunkedArray | None:
    """Where Arrow reads every value."""
    values = present.values
    if values.null_count == len(values):
        return values.cast(pa.float64())
    if (typed := numbers.plain_numbers(present, options)) is not None:
        return typed
    return None if present.is_among(options.numbers) else dates.plain_dates(present)


def _spelled(present: Column, options: Reading) -> pa.ChunkedArray | None:
    """Flags, and the dates and numbers that need respelling. None for text."""
    sample = present.sample()
    if all(value.lower() in _FLAGS for value in sample):
        flags = pc.index_in(pc.utf8_lower(present.values), pa.array(_FLAGS))
        if flags.null_count == present.values.null_count:
            return flags.cast(pa.float64())
    dated = not present.is_among(options.numbers) and any(map(dates.DATE.match, sample))
    if dated and (typed := dates.spelled_dates(present, options)) is not None:
        return typed
    return numbers.spelled_numbers(present, options)


def in_common_spelling(categories: Column) -> pa.ChunkedArray:
    """Codes lose the `.0` that pandas adds beside a null, and later files take the first's case."""
    values = categories.values
    has_point = any(label.endswith(".0") for label in categories.sample())
    if has_point and pc.all(pc.match_substring_regex(values, _WHOLE)).as_py():
        return pc.replace_substring(values, ".0", "")
    first, *later = (part for _, part in categories.parts)
    return cells.joined([first, *(_spelled_like(first, part) for part in later)])


def _spelled_like(first: pa.ChunkedArray, later: pa.ChunkedArray) -> pa.ChunkedArray:
    """Only where no label is common to the two, since case may be all that tells codes apart."""
    ours, theirs = set(cells.sample(first)), set(cells.sample(later))
    if ours & theirs or set(map(name_key, ours)).isdisjoint(map(name_key, theirs)):
        return later
    known = first.unique().drop_null().to_pylist()
    spellings = {name_key(label): label for label in known}
    if len(spellings) < len(known) or not set(known).isdisjoint(later.unique().to_pylist()):
        return later
    return map_distinct(later, lambda label: spellings.get(name_key(label), label), pa.string())
