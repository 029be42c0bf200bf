"""Mistakes that the user can fix, as opposed to bugs."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from difflib import get_close_matches
from itertools import islice

_MOST_LISTED = 12


@dataclass(eq=False)
class UserError(Exception):
    """A mistake in the settings or the data. The command line prints it without a traceback.

    The message is made from the attributes, so a program reads those and never the text.

    Args:
        problem: What is wrong. After a `column`, it continues the sentence.
        key: The config key, or the model, that is to blame.
        file: The file that holds the mistake.
        line: Its line in a text file, counted from 1.
        row: Its row, counted from 1, in a file that has no lines.
        column: The name of the column that holds it.
        advice: What to do about it, printed on lines of its own.
        within: The keys that led to `key`, the outermost first.

    Example:
        >>> print(UserError("holds 'n/k'.", file="train.csv", line=7, column="age"))
        train.csv, line 7: column 'age' holds 'n/k'.
    """

    problem: str
    _: KW_ONLY
    key: str | None = None
    file: str | None = None
    line: int | None = None
    row: int | None = None
    column: str | None = None
    advice: str | None = None
    within: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__init__(self.problem)  # Pickle passes these arguments, then sets the attributes.

    @property
    def summary(self) -> str:
        """The message without the advice."""
        place = [self.file, self.line and f"line {self.line}", self.row and f"row {self.row}"]
        subject = "" if self.column is None else f"column {self.column!r} "
        parts = [*self.within, self.key, ", ".join(each for each in place if each)]
        return ": ".join([*filter(None, parts), subject + self.problem])

    def __str__(self) -> str:
        return f"{self.summary}\n{self.advice}" if self.advice else self.summary


@contextmanager
def exit_on_mistake() -> Iterator[None]:
    """End the process with a message, and no traceback, for what is not a bug."""
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Give a refusal the config's key. The libraries refuse with a ValueError."""
    try:
        yield
    except UserError as error:
        if error.key is None:
            raise replace(error, key=key) from error
        raise replace(error, within=(key, *error.within)) from error
    except ValueError as error:
        raise UserError(str(error), key=key) from error
    except KeyError as error:
        raise UserError(f"no such column: {error}", key=key) from error


def listing(values: Iterable[object], limit: int = _MOST_LISTED) -> str:
    """The first few values, quoted, for a message."""
    first = [repr(str(value)) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")


def check_choice(key: str, value: str, choices: Collection[str]) -> None:
    """Reject a value that is not among the choices, naming the nearest one."""
    if value not in choices:
        nearest = get_close_matches(value, list(choices), n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"There are: {listing(choices)}."
        raise UserError(f"there is no {value!r}. {hint}", key=key)
