"""What a check found."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pipeline.errors import listing

PASSED, WARNING, FAILED, SKIPPED = "passed", "warning", "failed", "skipped"


class Finding(NamedTuple):
    """The result of one check of the audit.

    Attributes:
        check: Its name, such as `own label`.
        status: `passed`, `warning`, `failed` or `skipped`.
        cause: What was found, in a sentence.
        remedy: What to do about a warning or a failure.
        columns: The features at fault, by feature group.
    """

    check: str
    status: str
    cause: str
    remedy: str = ""
    columns: Mapping[str, Sequence[str]] = {}


def by_group(columns: Mapping[str, Sequence[str]]) -> str:
    return "; ".join(f"group {group}: {listing(names, 4)}" for group, names in columns.items())
