"""Decides whether a column holds numbers, times or text, and refuses a damaged one."""

import logging
import re
from collections.abc import Iterable
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.column_names import name_key
from pipeline.data.readers.cells import (
    Column,
    Roles,
    cast_all,
    count,
    joined,
    map_distinct,
    sample,
    unmarked,
    without,
)
from pipeline.data.readers.dates import (
    DATE,
    declared_dates,
    in_utc,
    plain_dates,
    serial_dates,
    spelled_dates,
)
from pipeline.data.readers.numbers import (
    EXACT,
    MISSING,
    NUMBER_LIKE,
    NUMBER_TYPES,
    is_large,
    loses_digits,
    plain_numbers,
    respell_numbers,
    sentinels_in,
)
from pipeline.errors import UserError, listing
from pipeline.settings.reading import Reading

logger = logging.getLogger(__name__)

_FLAGS = ("false", "true")
_FEW_CODES = 12  # So few whole numbers may well be categories, as in 0, 1, 2, 3+.
_FEW_WORDS = 20
_SPREAD, _RUN = 20, 500  # runs of rows that are looked at, and their length
# It has no digit, or is a bound, a spreadsheet's error or a phrase. `12O` and `A45` are not words.
_WORD = re.compile(r"^\D*$|^[<>≤≥~#]|\+$|[^\W\d]{3} ")
_WHOLE = r"^-?\d+(\.0)?$"


class StrayWord(UserError):
    """A value in a column of numbers that is too like one to be taken for a missing value."""


def type_column(column: Column, roles: Roles, options: Reading) -> pa.ChunkedArray:
    typed = _typed(column, roles, options)
    if pa.types.is_timestamp(typed.type):
        return in_utc(typed)
    if options.literal or column.is_among(options.numbers):
        return typed
    dates = serial_dates(column, typed := _measured(typed, column, options))
    return typed if dates is None else dates


def _measured(numbers: pa.ChunkedArray, written: Column, options: Reading) -> pa.ChunkedArray:
    if not options.literal and (sentinels := sentinels_in(numbers)):
        _note_missing(written, sentinels)
        return without(numbers, pc.is_in(numbers, pa.array(sentinels, numbers.type)))
    return numbers


def _note_missing(column: Column, values: Iterable[object]) -> None:
    column.notes.append(f"is read as numbers, and as missing where it holds {listing(values, 3)}")


def _typed(column: Column, roles: Roles, options: Reading) -> pa.ChunkedArray:
    if column.is_among(roles.ids):
        return column.map(as_id).values
    if column.is_among(roles.categorical):
        categories = _trimmed(column, options.missing)
        is_kept = options.literal or column.is_among(roles.classes)
        return _composed(categories.values if is_kept else in_common_spelling(categories))
    for name, form in options.dates.items():
        if column.is_among([name]) and not _has_times(column):
            return declared_dates(_trimmed(column, [*options.missing, *MISSING]), form)
    if (typed := _already_typed(column, options.missing)) is not None:
        return typed
    column = column.map(lambda values: _as_text(values, options.decimal))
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
    text = _as_text(values)
    return without(text, pc.or_(pc.utf8_is_space(text), pc.equal(text, "")))


def _as_text(values: pa.ChunkedArray, decimal: str | None = None) -> pa.ChunkedArray:
    if pa.types.is_timestamp(values.type):
        return pa.chunked_array([in_utc(values).to_pandas().astype("str")]).cast(pa.string())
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
        rounded = values.type == pa.int64() and values.null_count and is_large(values)
        return None if rounded else values
    if kinds <= {pa.int64(), pa.float64(), pa.bool_()}:
        values = column.map(lambda values: values.cast(pa.float64(), safe=False)).values
        return None if is_large(values) else values
    return None


def _trimmed(column: Column, missing: list[str]) -> Column:
    return column.map(lambda values: unmarked(_as_text(values), missing))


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
    if (numbers := plain_numbers(present, options.decimal)) is not None:
        return _unless_codes(numbers, present, present, options)
    return None if present.is_among(options.numbers) else plain_dates(present)


def _spelled(present: Column, options: Reading) -> pa.ChunkedArray | None:
    """Flags, and the dates and numbers that need respelling. None for text."""
    sample = present.sample()
    declared = present.is_among(options.numbers)
    if all(value.lower() in _FLAGS for value in sample):
        flags = pc.index_in(pc.utf8_lower(present.values), pa.array(_FLAGS))
        if flags.null_count == present.values.null_count:
            return flags.cast(pa.float64())
    dated = not declared and any(map(DATE.match, sample))
    if dated and (dates := spelled_dates(present, options)) is not None:
        return dates
    if not declared and not any(map(NUMBER_LIKE.fullmatch, [*sample, *_varied(present, sample)])):
        return None
    digits = respell_numbers(present, options.decimal)
    strays = pc.and_(digits.values.is_null(), present.values.is_valid())
    if not count(strays):
        return _unless_codes(cast_all(digits, *NUMBER_TYPES), digits, present, options)
    _check_files_agree(digits, present, strays)
    odd = present.values.filter(strays)
    is_damaged = _is_damaged(digits, odd)
    if not options.literal and (is_damaged or _has_few_words(digits, odd)):
        words = sorted(odd.unique().to_pylist())
        # The column's own name is the header of a second file that was pasted on.
        if all(_WORD.search(word) and not present.is_among([word]) for word in words):
            numbers = _unless_codes(cast_all(digits, *NUMBER_TYPES), digits, present, options)
            if numbers.type != pa.string():
                _note_missing(present, words)
            return numbers
        if is_damaged or declared:
            wrong = [word for word in words if present.is_among([word]) or not _WORD.search(word)]
            strays = pc.is_in(present.values, pa.array(wrong))
    if declared or is_damaged:
        raise StrayWord(**vars(present.unreadable(strays, "a number like the others")))
    return None


def _varied(present: Column, sample: list[str]) -> list[str]:
    """Where a few words fill most rows, the numbers are among the other values."""
    if len(set(sample)) > 3:
        return []
    spread = np.linspace(0, len(present.values) - 1, _SPREAD).astype(np.int64)
    runs = [present.values.slice(start, _RUN) for start in spread]
    return list(joined(runs).unique().drop_null().to_pylist())


def _check_files_agree(digits: Column, written: Column, strays: pa.ChunkedArray) -> None:
    """Refuse a column that is all numbers in one file, and has none in another."""
    stems = {}
    for (table, numbers), (_, values) in zip(digits.parts, written.parts, strict=True):
        if numbers.null_count == values.null_count < len(values) - 1:
            stems["numbers"] = table.file.stem
        elif numbers.null_count == len(values) > values.null_count + 1:
            stems["text"] = table.file.stem
    if len(stems) == 2:
        raise written.error(
            strays,
            f"and is numbers in {stems['numbers']} but text in {stems['text']}. Write it one "
            "way in both or, if these are labels, list the column in categorical.",
        )


def _unless_codes(
    numbers: pa.ChunkedArray, digits: Column, written: Column, options: Reading
) -> pa.ChunkedArray:
    if written.is_among(options.numbers) or not loses_digits(digits.values, numbers):
        return numbers
    if {float(abs(value)) for value in sentinels_in(numbers)} <= {2.0**63, 2.0**64}:
        measured = _measured(numbers, written, options)  # The largest integer is no long code.
        if not loses_digits(digits.values, measured):
            return measured
    logger.info(
        "%s: column %r is text, so as to keep all its digits. See read.numbers.",
        written.parts[0][0].file,
        written.name,
    )
    return written.values


def _has_few_words(digits: Column, strays: pa.ChunkedArray) -> bool:
    """Whether measurements stand beside them, however often they occur."""
    numbers, words = digits.values.drop_null(), len(strays.unique())
    are_fractions = count(pc.match_substring(numbers, ".")) * 2 > len(numbers)
    if are_fractions and len(numbers) >= len(strays) and len(numbers.unique()) > _FEW_WORDS:
        return True  # Each remark or detection limit may be another.
    fewest = max(words, 2 if are_fractions else _FEW_CODES)
    return words <= _FEW_WORDS and len(numbers.unique()) > fewest


def _is_damaged(digits: Column, strays: pa.ChunkedArray) -> bool:
    """Whether these are numbers with a few mistakes or markers, rather than mixed categories.

    One odd value would otherwise turn a measurement into a category, which a model accepts
    without complaint.
    """
    numbers = digits.values.drop_null()
    share = len(strays) / (len(strays) + len(numbers))
    if len(strays) == 1 < len(numbers) or share <= 0.01:
        return True
    fractions = count(pc.match_substring(numbers, "."))
    if len(numbers.unique()) <= _FEW_CODES and fractions * 2 <= len(numbers):
        return False
    return share <= 0.1 or (len(strays.unique()) <= 2 and len(numbers.unique()) > 2)


def in_common_spelling(categories: Column) -> pa.ChunkedArray:
    """Codes lose the `.0` that pandas adds beside a null, and later files take the first's case."""
    values = categories.values
    has_point = any(label.endswith(".0") for label in categories.sample())
    if has_point and pc.all(pc.match_substring_regex(values, _WHOLE)).as_py():
        return pc.replace_substring(values, ".0", "")
    first, *later = (part for _, part in categories.parts)
    return joined([first, *(_spelled_like(first, part) for part in later)])


def _spelled_like(first: pa.ChunkedArray, later: pa.ChunkedArray) -> pa.ChunkedArray:
    """Only where no label is common to the two, since case may be all that tells codes apart."""
    ours, theirs = set(sample(first)), set(sample(later))
    if ours & theirs or set(map(name_key, ours)).isdisjoint(map(name_key, theirs)):
        return later
    known = first.unique().drop_null().to_pylist()
    spellings = {name_key(label): label for label in known}
    if len(spellings) < len(known) or not set(known).isdisjoint(later.unique().to_pylist()):
        return later
    return map_distinct(later, lambda label: spellings.get(name_key(label), label), pa.string())
