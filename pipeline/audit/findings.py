"""What a check found."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pipeline.errors import listing

PASSED, WARNING, FAILED, SKIPPED = "passed", "warning", "failed", "skipped"

Feature = tuple[str, str]  # its group and its column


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


def at_fault(check: str, status: str, cause: str, remedy: str, found: Iterable[Feature]) -> Finding:
    """The features are listed after the cause."""
    columns = by_group(found)
    listed = "; ".join(f"group {group}: {listing(names, 4)}" for group, names in columns.items())
    return Finding(check, status, f"{cause}: {listed}.", remedy, columns)


def by_group(features: Iterable[Feature]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for group, name in dict.fromkeys(features):
        columns.setdefault(group, []).append(name)
    return columns
