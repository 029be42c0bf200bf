"""What a file cannot say about itself."""

import codecs
from dataclasses import dataclass, field

from pipeline.errors import UserError, check_choice


@dataclass
class Reading:
    missing: list[str] = field(default_factory=list)  # beside the usual markers
    decimal: str | None = None  # point or comma
    date_order: str | None = None  # dmy, mdy or ymd
    dates: dict[str, str] = field(default_factory=dict)  # column: a strptime format, or excel
    numbers: list[str] = field(default_factory=list)  # columns, leading zeros notwithstanding
    literal: bool = False  # Words make a column text, any number is one, and clocks are UTC's.
    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice("read.decimal", self.decimal, ["point", "comma"])
        if self.date_order is not None:
            check_choice("read.date_order", self.date_order, ["dmy", "mdy", "ymd"])
        for name, form in self.dates.items():
            if form != "excel" and "%" not in form:
                key = f"read.dates.{name}"
                raise UserError("write excel, or a format such as %y%m%d.", key=key)
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise UserError(f"{self.separator!r} is not one ASCII character.", key="read.separator")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise UserError(f"there is no {self.encoding!r}.", key="read.encoding") from error
