"""Mistakes that the user can fix, as opposed to bugs."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice

_MOST_LISTED = 12


class UserError(Exception):
    """A mistake in the settings or the data. The command line prints it without a traceback."""


@contextmanager
def exit_on_mistake() -> Iterator[None]:
    """End the process with a message, and no traceback, for what is not a bug."""
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Put the config's key before a refusal. The libraries refuse with a ValueError."""
    try:
        yield
    except (UserError, ValueError) as error:
        raise UserError(f"{key}: {error}") from error
    except KeyError as error:
        raise UserError(f"{key}: no such column: {error}") from error


def listing(values: Iterable[object], limit: int = _MOST_LISTED) -> str:
    """The first few values, quoted, for a message."""
    first = [repr(str(value)) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")


def check_choice(what: str, value: str, choices: Collection[str]) -> None:
    """Reject a value that is not among the choices, naming the nearest one."""
    if value not in choices:
        nearest = get_close_matches(value, list(choices), n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"There are: {listing(choices)}."
        raise UserError(f"{what}: there is no {value!r}. {hint}")
