"""Dates as people write them: 31/01/2024  Jan 31, 2024 6:56 PM  2024-01-31T18:56+01:00."""

import re
from collections.abc import Callable
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.column_names import has_word, words
from pipeline.data.readers.cells import Column, cast_all, count
from pipeline.data.readers.numbers import NUMBER_TYPES, ends
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

MONTHS = [
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
]
_MONTH_NUMBERS = {
    spelling: f"{number:02}"
    for number, name in enumerate(MONTHS, 1)
    for spelling in (name, name[:3], name[:4])
}
_MONTH = "|".join(_MONTH_NUMBERS)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_AFTER = r"(?:st|nd|rd|th)?"
_DAY = (
    rf"(?P<first>\d{{4}}|\d\d?|{_MONTH}){_AFTER}(?P<mark>[-/. ]|\. )"
    rf"(?P<second>\d\d?|{_MONTH}){_AFTER}(?:[-/. ]|[.,] )(?P<third>\d{{4}}|\d\d?)"
    # Without a time, these are numbers.
    r"|(?P<packed>\d{6}|\d{8})[T ]"
)
_TIME = (
    r"(?:T|,? *)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<seconds>:\d\d(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)?"
)
DATE = re.compile(rf"(?i)^{_WEEKDAY}(?:{_DAY})(?:{_TIME})?$")

_NAIVE, _ZONED = pa.timestamp("us"), pa.timestamp("us", "UTC")
_EARLIEST_TURN, _YEARS_APART = 30, 10
_CENTURY_TURNS = 69  # as strptime has it: 69 is 1969, and 68 is 2068
_EXCEL_DAYS = (61, 2_958_465)  # Excel's count is wrong before March 1900, and ends with 9999.
_LIKELY_DAYS = (25_569, 54_789)  # 1970 to 2050
_RECENT_DAYS = (32_874, 51_136)  # 1990 to 2040, for a name that says less
_DATES = {"date", "datetime", "datum", "fecha"}
_BIRTHS = {"dob", "birthdate", "birthday", "birth", "born"}
_DAYS = {"day", "dt", "week", "month", "when", "at", "on", "sent", "due", "expiry", "deadline"}
_TIMES = {"time", "timestamp", "ts", "period", "start", "end"}
_AMOUNTS = {"per", "to", "since", "days", "count", "sales", "weight", "rate", "price", "id", "zip"}


def plain_dates(column: Column) -> pa.ChunkedArray | None:
    """The quick way, for ISO 8601."""
    return cast_all(column, _NAIVE, _ZONED)


def spelled_dates(column: Column, options: Reading) -> pa.ChunkedArray | None:
    """The dates, or None where no more than half of the values are dates."""
    values, order = column.values, options.date_order
    distinct = values.unique().drop_null()
    rows = pc.index_in(values, distinct)
    if not options.literal and has_word(column.name, _DATES):
        distinct = _with_serials_written(distinct)
    matched = pc.extract_regex(distinct, DATE.pattern)
    fields = _unpacked(pa.Table.from_struct_array(matched).to_pandas().fillna(""))
    times = _times(fields)

    def read(order: str) -> pa.ChunkedArray:
        days = _days(fields, order, partial(_century_turn, column.name, options.literal))
        return _parsed(days + times, "ISO8601").take(rows)

    readings = {each: read(each) for each in ([order] if order else _likely_orders(fields))}
    fewest_unread = min(dates.null_count for dates in readings.values()) - values.null_count
    if order is None and "ymd" not in readings and fewest_unread:
        readings["ymd"] = read("ymd")
    best = min(readings, key=lambda each: readings[each].null_count)
    dates = readings[best]
    present = count(values.is_valid())
    shaped = count(matched.is_valid().take(rows))
    if (shaped if order else count(dates.is_valid())) * 2 <= present:
        return None
    _check_all_read(column, dates, "a date like the others")
    for other, rival in readings.items():
        if rival.null_count == dates.null_count and count(differs := pc.not_equal(dates, rival)):
            raise column.error(
                differs,
                f"and no date in it tells {best} from {other}. Set read.date_order to one of them.",
            )
    zoned = pa.array(fields["zone"] != "").take(rows)
    if count(zoned) == present:
        return dates
    if count(zoned):
        odd = pc.invert(zoned) if count(zoned) * 2 > present else zoned
        raise column.error(odd, "but either all of its times have a zone, or none.")
    return dates.cast(_NAIVE)


def declared_dates(column: Column, form: str) -> pa.ChunkedArray:
    """By a strptime format, or as Excel's count of days."""
    text = pd.Series(column.values, dtype="str")
    if form == "excel":
        days = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        written = _parsed(text.where(days.isna()), "ISO8601").cast(_NAIVE)
        dates = pc.coalesce(_from_serials(days), written)
    else:
        try:
            dates = _parsed(text, form)
        except (ValueError, re.error) as error:
            raise UserError(str(error), key=f"read.dates.{column.name}") from error
        dates = dates if "%z" in form.lower() else dates.cast(_NAIVE)
    _check_all_read(column, dates, f"a date in the form {form}")
    return dates


def may_count_days(name: str, numbers: pa.ChunkedArray) -> bool:
    """Whether the numbers lie among a spreadsheet's days, and their name does not rule that out."""
    if numbers.type not in NUMBER_TYPES or not len(numbers):
        return False
    parts = words(name)
    earliest, latest = _RECENT_DAYS if (_BIRTHS | _DATES).isdisjoint(parts) else _LIKELY_DAYS
    lowest = earliest if _BIRTHS.isdisjoint(parts) else _EXCEL_DAYS[0]
    if _AMOUNTS & set(parts) or not lowest <= (numbers[0].as_py() or lowest) <= latest:
        return False
    first, last = (end or 0 for end in ends(numbers))
    return not first < lowest and earliest <= last <= latest


def serial_dates(column: Column, numbers: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Where numbers may count days, and their name or their fractions say that they do."""
    if not may_count_days(column.name, numbers):
        return None
    *_, last_word = parts = words(column.name) or [""]
    is_date = not (_BIRTHS | _DATES).isdisjoint(parts)
    days = numbers.to_pandas()
    is_event = last_word in _DAYS or (last_word.endswith("ed") and len(parts) == 1)
    if is_date or is_event or _have_times_of_day(days.dropna()):
        column.notes.append(
            "is read as a spreadsheet's dates. If it is not, list it in read.numbers"
        )
        return _from_serials(days)
    if last_word in _TIMES:  # It may as well count seconds.
        raise column.error(
            numbers.is_valid(),
            "which may be a spreadsheet's count of days. If so, set read.dates to "
            f"{{{column.name}: excel}}; if not, list the column in read.numbers.",
        )
    return None


def _have_times_of_day(days: pd.Series) -> bool:
    """Whether the fractions are whole seconds, and not just cents or twelfths, which are too."""
    seconds = days * 86_400
    whole = seconds.round()
    is_odd = (whole % 432 != 0) & (whole % 3600 != 0)
    return bool((seconds - whole).abs().max() < 0.01 and is_odd.sum() >= 3)


def in_utc(times: pa.ChunkedArray) -> pa.ChunkedArray:
    return times.cast(_ZONED) if times.type.tz else times


def _with_serials_written(cells: pa.Array) -> pa.Array:
    """A sheet shows as a number each cell that has lost its date format."""
    days = pd.to_numeric(cells.to_pandas(), errors="coerce")
    written = pc.strftime(
        _from_serials(days.where(days.between(*_LIKELY_DAYS))), "%Y-%m-%d %H:%M:%S"
    )
    return pc.coalesce(written.combine_chunks(), cells)


def _from_serials(days: pd.Series) -> pa.ChunkedArray:
    seconds = (days.where(days.between(*_EXCEL_DAYS)) * 86_400).round()
    since = pd.to_timedelta(seconds, unit="s").dt.as_unit("us")
    return pa.chunked_array([pa.array(since + pd.Timestamp("1899-12-30"))]).cast(_NAIVE)


def _check_all_read(column: Column, dates: pa.ChunkedArray, what: str) -> None:
    if dates.null_count > column.values.null_count:
        raise column.unreadable(dates.is_null(), what)


def _parsed(text: pd.Series, form: str) -> pa.ChunkedArray:
    dates = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    return pa.chunked_array([pa.array(dates)]).cast(_ZONED, safe=False)


def _unpacked(fields: pd.DataFrame) -> pd.DataFrame:
    """Cut 931107 into three fields, and rule out version numbers such as 1.2.10."""
    packed = fields["packed"]
    pieces = {"first": packed.str[:-4], "second": packed.str[-4:-2], "third": packed.str[-2:]}
    fields = fields.assign(**{name: fields[name] + piece for name, piece in pieces.items()})
    digits = fields["first"] + fields["second"] + fields["third"]
    doubtful = fields["mark"].isin([".", " "]) & digits.str.fullmatch(r"\d{3,5}")
    return fields.assign(first=fields["first"].mask(doubtful, ""))


def _likely_orders(fields: pd.DataFrame) -> list[str]:
    """A short year comes first in 24-01-31, but hardly with slashes or dots."""
    return ["dmy", "mdy", "ymd"] if fields["mark"].isin(["-", ""]).all() else ["dmy", "mdy"]


def _century_turn(name: str, is_literal: bool, years: pd.Series) -> int:
    """The first two-digit year of the 1900s. A run of years is not cut in two."""
    if is_literal:
        return _CENTURY_TURNS
    turn = _EARLIEST_TURN if has_word(name, _BIRTHS) else _CENTURY_TURNS
    found = set(years[years.str.fullmatch(r"\d\d")].astype(int))
    if any(turn <= year < turn + _YEARS_APART for year in found):
        for year in sorted(found, reverse=True):
            turn = year if max(turn - _YEARS_APART, _EARLIEST_TURN) <= year < turn else turn
    return turn


def _days(fields: pd.DataFrame, order: str, turn_of: Callable[[pd.Series], int]) -> pd.Series:
    """In ISO form. `order` counts only where neither a long year nor a name settles it."""
    first, second, third = (fields[name].str.lower() for name in ("first", "second", "third"))
    year_first = first.str.len().eq(4) & first.str.isdigit()
    name_first, name_second = first.str.isalpha(), second.str.isalpha()
    is_open = ~(year_first | name_first | name_second)
    year_first |= is_open & (order == "ymd")
    month_first = name_first | (is_open & (order == "mdy"))
    year = first.where(year_first, third)
    month = first.where(month_first, second)
    day = third.where(year_first, second.where(month_first, first))
    is_earlier = year >= str(turn_of(year))
    year = year.mask(year.str.len().eq(2), ("19" + year).where(is_earlier, "20" + year))
    month = month.map(_MONTH_NUMBERS).astype("str").fillna(month)
    days = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)
    return days.where(days.str.fullmatch(r"\d{4}-\d\d-\d\d"))


def _times(fields: pd.DataFrame) -> pd.Series:
    """In ISO form, to follow the day."""
    half = fields["half"].str.lower()
    hour = fields["hour"].replace("", "0").astype(int)
    hour = hour.mask((half != "") & (hour <= 12), hour % 12 + 12 * (half == "pm"))
    zone = fields["zone"].str.replace("(?i)z|utc|gmt", "", regex=True)
    minute, seconds = fields["minute"].str.zfill(2), fields["seconds"].str.replace(",", ".")
    return "T" + hour.astype("str").str.zfill(2) + ":" + minute + seconds + zone
