"""Names and types of the columns that the CSV reader returns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from pipeline.errors import UserError

# Digits among the marks of amounts and dates: 1,5  $3  (12)  01/02/2024  2 Jan.
_MARKS = "[-+\u2212(.,'\u2019/:%$€£) \u00a0\u202f]"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_LIKE = rf"(?:{_MARKS}|{_MONTH} )*\d(?:\d|[et]|{_MARKS}|{_MONTH})*"
_MISSING_MARKERS = [*pyarrow.csv.ConvertOptions().null_values, "?"]
_FLAGS = {"true": 1.0, "false": 0.0}


def name_key(name: str) -> str:
    """What two spellings of one name share."""
    return name.strip().casefold().replace(" ", "_")


def respell(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Rename the columns that are other spellings of `names`."""
    spellings = {name_key(name): name for name in names}
    return table.rename(columns=lambda name: spellings.get(name_key(name), name))


class Roles(NamedTuple):
    """What the config knows of the columns. A file need not have any of them."""

    ids: Sequence[str] = ()  # text, exactly as written
    labels: Sequence[str] = ()  # text, whatever they look like
    expected: Sequence[str] = ()  # names that help to find the header

    @property
    def text_keys(self) -> set[str]:
        return {name_key(name) for name in (*self.ids, *self.labels)}


def type_columns(table: pa.Table, roles: Roles, file: str, missing: Sequence[str]) -> pd.DataFrame:
    """Leave number, time and text columns, and no empty rows.

    One odd value makes the reader take a whole number column for text, which a model would
    accept without complaint. So such a column is an error, unless it is declared to be text.
    """
    schema = pa.schema([field.with_type(_plain_type(field.type)) for field in table.schema])
    frame = table.cast(schema).to_pandas()
    text_columns = frame.select_dtypes("str").columns
    for name in text_columns:
        stripped = frame[name].str.strip()
        is_id = name_key(name) in map(name_key, roles.ids)  # which must go back as it came
        frame[name] = (frame[name] if is_id else stripped).mask(stripped.isin(["", *missing]))
    empty = frame.isna().all(axis=1)
    if empty.all():
        raise UserError(f"{file} has no rows.")
    if empty.any():
        frame = frame[~empty].reset_index(drop=True)
    for name in text_columns:
        if name_key(name) not in roles.text_keys:
            frame[name] = _text_or_numbers(frame[name], file)
    return frame


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Replace the types that pandas would hold as Python objects."""
    if pa.types.is_null(kind) or pa.types.is_boolean(kind):
        return pa.float64()
    if pa.types.is_date(kind):
        return pa.timestamp("s")
    return pa.string() if pa.types.is_time(kind) else kind


def _text_or_numbers(column: pd.Series, file: str) -> pd.Series:
    values = column[column.notna() & ~column.isin(_MISSING_MARKERS)]
    if len(values) and values.iloc[0].lower() in _FLAGS:  # padding hides flags from the reader
        flags = values.str.lower().map(_FLAGS)
        return flags.reindex(column.index) if flags.notna().all() else column
    if values.empty or values.str.fullmatch(_NUMBER_LIKE, case=False).mean() <= 0.5:
        return column
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.notna().all():  # only padding around a missing value stood in the way
        return numbers.reindex(column.index)
    if values.str.fullmatch(r"\d{6} 00:00:00").all():
        return pd.to_datetime(column, format="%y%m%d %H:%M:%S")
    if not values.str.fullmatch(_NUMBER_LIKE, case=False).mean() > 0.9:
        return column
    dates = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True)
    row = (numbers if numbers.notna().any() else dates).isna().idxmax()
    raise UserError(
        f"{file}: column {column.name!r} looks like numbers or dates, but data row {row + 1} holds "
        f"{column[row]!r}. Write numbers as 1234.5, dates as 2024-01-31 and missing values as "
        "nothing or NA. If these are labels, list the column in competition.categorical."
    )
