"""Numbers as people write them: 1,234.5  1.234,5  1 234  (12)  $3  12%."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.data.readers.cells import Cells, Column, cast_all, count, joined, sample, without
from pipeline.errors import UserError, listing
from pipeline.settings.reading import Reading

logger = logging.getLogger(__name__)

# Among numbers, times and flags. In text, these are categories.
MISSING = frozenset(pyarrow.csv.ConvertOptions().null_values) - {""} | {
    *("?", ".", "\\N", "<NA>", "NaT", "None", "none", "NONE", "Null", "na", "N/a", "NAN", "n.a.")
}

NUMBER_TYPES = (pa.int64(), pa.float64())
EXACT = 2**53  # A float holds every whole number below this.

_GAPS = " '\u2019\u00a0\u202f"  # between thousands
_SIGNS = "[$€£¥₹%]"
_UNIT = rf"{_SIGNS}| [A-Za-z°µ][A-Za-z/²³]{{0,7}}$"
NUMBER_LIKE = re.compile(
    rf"[-+\u2212(]?(?:{_SIGNS}\s?)?-?[.,]?\d[\d.,{_GAPS}]*(?:[eE][-+]?\d+)?(?:\s?(?:{_UNIT}))?[-)]?"
)


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+"
    if thousands == ",":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs and crores
    digits = rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"^[-+]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"


_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_POINT, _COMMA = (re.compile(pattern) for pattern in _PATTERNS.values())
_GROUPED = re.compile(rf"\.\d{{3}}[.{_GAPS}]|[{_GAPS}]\d{{3}}\.")
_HUGE = 2.0**63  # The largest integer, and the likes of 1e20, 1e30 and 3.4e38, stand for no value.
_MOST_SENTINELS, _APART = 8, 1000
_FEW_CODES = 12  # So few whole numbers may well be categories, as in 0, 1, 2, 3+.
_FEW_WORDS = 20
_SPREAD, _RUN = 20, 500  # runs of rows that are looked at, and their length
# It has no digit, or is a bound, a spreadsheet's error or a phrase. `12O` and `A45` are not words.
_WORD = re.compile(r"^\D*$|^[<>≤≥~#]|\+$|[^\W\d]{3} ")


class StrayWord(UserError):
    """A value in a column of numbers that is too like one to be taken for a missing value."""


def proven_marks(columns: Iterable[Sequence[str]]) -> set[str]:
    """The decimal marks that some column can be read with, and not with the other."""
    marks: set[str] = set()
    for column in columns:
        if "point" in marks and not _may_prove_comma("\n".join(column)):
            continue
        cells = [cell for cell in map(str.strip, column) if cell and cell not in MISSING]
        point, comma = (all(map(pattern.match, cells)) for pattern in (_POINT, _COMMA))
        if point != comma:
            marks.add("point" if point else "comma")
    return marks


def _may_prove_comma(text: str) -> bool:
    """Without a comma, only a number with several points, or a point and a gap, can."""
    return "," in text or bool(_GROUPED.search(text))


def plain_numbers(column: Column, options: Reading) -> pa.ChunkedArray | None:
    """The quick way, for a column that Arrow reads and that cannot mean anything else."""
    if (numbers := cast_all(column, *NUMBER_TYPES)) is None:
        return None
    settled = (
        _trusts_points(table) or "point" in proven_marks([sample(values)])
        for table, values in column.parts
    )
    is_whole, decimal = pa.types.is_integer(numbers.type), options.decimal
    if is_whole or (all(settled) if decimal is None else decimal == "point"):
        return _unless_codes(numbers, column, column, options)
    return None


def spelled_numbers(present: Column, options: Reading) -> pa.ChunkedArray | None:
    """Those that need respelling, or have words among them. None for text."""
    sample, declared = present.sample(), present.is_among(options.numbers)
    if not declared and not any(map(NUMBER_LIKE.fullmatch, [*sample, *_varied(present, sample)])):
        return None
    digits = _respelled(present, options.decimal)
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


def without_sentinels(
    numbers: pa.ChunkedArray, written: Column, options: Reading
) -> pa.ChunkedArray:
    if not options.literal and (sentinels := _sentinels_in(numbers)):
        _note_missing(written, sentinels)
        return without(numbers, pc.is_in(numbers, pa.array(sentinels, numbers.type)))
    return numbers


def _note_missing(column: Column, values: Iterable[object]) -> None:
    column.notes.append(f"is read as numbers, and as missing where it holds {listing(values, 3)}")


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
    if written.is_among(options.numbers) or not _loses_digits(digits.values, numbers):
        return numbers
    if {float(abs(value)) for value in _sentinels_in(numbers)} <= {2.0**63, 2.0**64}:
        measured = without_sentinels(
            numbers, written, options
        )  # The largest integer is no long code.
        if not _loses_digits(digits.values, measured):
            return measured
    message = "%s: column %r is text, so as to keep all its digits. See read.numbers."
    logger.info(message, written.parts[0][0].file, written.name)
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


def _loses_digits(text: pa.ChunkedArray, numbers: pa.ChunkedArray) -> bool:
    """Whether the numbers lack leading zeros, or the last digits of long whole numbers."""
    if any(map(_has_leading_zero, text.chunks)):
        return True
    if (pa.types.is_integer(numbers.type) and not numbers.null_count) or not is_large(numbers):
        return False
    return pc.all(pc.match_substring_regex(text, r"^[-+]?\d+$")).as_py()


def ends(values: pa.ChunkedArray) -> list[float | None]:
    return [end.as_py() for end in pc.min_max(values).values()]


def is_large(numbers: pa.ChunkedArray) -> bool:
    return any(abs(end or 0) >= EXACT for end in ends(numbers))


def _sentinels_in(values: pa.ChunkedArray) -> list[float]:
    """Infinities, and a few huge values far from the rest. The masses of stars are many."""
    if values.type not in NUMBER_TYPES or not is_large(values):
        return []
    sizes = pc.abs(values.cast(pa.float64(), safe=False))
    huge = sorted(values.filter(pc.greater_equal(sizes, _HUGE)).unique().to_pylist())
    finite = [abs(value) for value in huge if np.isfinite(value)]
    largest = pc.max(sizes.filter(pc.less(sizes, _HUGE))).as_py()
    if largest is not None and len(finite) <= _MOST_SENTINELS:
        return [value for value in huge if abs(value) > _APART * largest]
    return [value for value in huge if np.isinf(value)]


def _has_leading_zero(text: pa.Array) -> bool:
    """On the bytes, since a regular expression would cost more than the parsing."""
    _, offsets, data = text.buffers()
    if data is None or not data.size:
        return False
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    characters = np.frombuffer(data, np.uint8)
    starts = bounds[:-1]
    suspect = (characters.take(starts, mode="clip") == ord("0")) & (np.diff(bounds) > 1)
    second = characters[starts[suspect] + 1]
    return not np.isin(second, np.frombuffer(b".eE", np.uint8)).all()


def _respelled(column: Column, decimal: str | None) -> Column:
    """Each number as Arrow reads it, and null for whatever else the column holds."""
    bare = _without_unit(column).map(_with_plain_signs)
    fits = [
        {mark: pc.match_substring_regex(values, pattern) for mark, pattern in _PATTERNS.items()}
        for _, values in bare.parts
    ]
    proven = [_proven_mark(fit["point"], fit["comma"]) for fit in fits]
    all_numbers = all(pc.all(pc.or_(*fit.values()), min_count=0).as_py() for fit in fits)
    parts = []
    for (table, values), fit, own, part in zip(bare.parts, fits, proven, column.parts, strict=True):
        mark = decimal or own or _implied_mark(table, values, set(filter(None, proven)))
        if all_numbers:  # Otherwise it is text, or has a worse fault.
            _check_mark(Column(column.name, [part]), fit, mark, declared=decimal is not None)
        mark = mark or "point"
        thousands = "," if mark == "point" else "."
        digits = pc.replace_substring_regex(values, f"^\\+|[{thousands}{_GAPS}]", "")
        parts.append((table, pc.if_else(fit[mark], pc.replace_substring(digits, ",", "."), None)))
    return replace(column, parts=parts)


def trusts_points(separator: str, marks: set[str]) -> bool:
    """Semicolons are the separator of the countries that write a thousand as 1.000."""
    return marks == {"point"} or (separator != ";" and marks != {"comma"})


def _trusts_points(table: Cells) -> bool:
    return trusts_points(table.separator, table.decimal_marks)


def _proven_mark(point: pa.ChunkedArray, comma: pa.ChunkedArray) -> str | None:
    points, commas = count(pc.and_not(point, comma)), count(pc.and_not(comma, point))
    return None if points == commas == 0 else "point" if points >= commas else "comma"


def _implied_mark(table: Cells, values: pa.ChunkedArray, elsewhere: set[str]) -> str | None:
    """For values that read either way: what the other columns show, or else the other files."""
    for marks in (table.decimal_marks, elsewhere):
        if len(marks) == 1:
            return next(iter(marks))
    if count(pc.match_substring(values, ",")):
        return None
    return "point" if _trusts_points(table) or not count(pc.match_substring(values, ".")) else None


def _check_mark(
    part: Column, fit: dict[str, pa.ChunkedArray], mark: str | None, declared: bool
) -> None:
    table = part.parts[0][0]
    # Beside decimal points, "1,2" in quotes is as likely a list.
    listed = mark == "comma" and table.separator == "," and "point" in table.decimal_marks
    if mark is None or (listed and not declared):
        raise part.error(
            pc.match_substring_regex(part.values, "[.,]"),
            "which reads two ways. Set read.decimal to point or comma, or list the column in "
            "categorical.",
        )
    if count(wrong := pc.invert(fit[mark])):
        raise part.error(wrong, f"but the column's decimal mark is the {mark}.")


def _without_unit(column: Column) -> Column:
    """Only a unit that they share: dollars beside euros, or grams beside kilos, do not compare."""
    units = [match[0] for value in column.sample() if (match := re.search(_UNIT, value))]
    if not units:
        return column
    unit = max(sorted(set(units)), key=units.count)
    if unit.startswith(" "):
        if not pc.all(pc.ends_with(column.values, unit)).as_py():
            return column
        return column.map(lambda values: pc.utf8_slice_codeunits(values, 0, -len(unit)))
    sign = f"[ \u00a0\u202f]?[{unit}][ \u00a0\u202f]?"
    outside = f"^([-+\u2212(]?){sign}|{sign}([-)]?)$"
    return column.map(lambda values: pc.replace_substring_regex(values, outside, r"\1\2"))


def _with_plain_signs(values: pa.ChunkedArray) -> pa.ChunkedArray:
    negative = "^\u2212(.+)$|^\\((.+)\\)$|^(.+)-$"
    if not count(pc.match_substring_regex(values, "[\u2212(]|-$")):
        return values
    return pc.replace_substring_regex(values, negative, r"-\1\2\3")
