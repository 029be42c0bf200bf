"""What a check found."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pipeline.errors import listing

PASSED, WARNING, FAILED, SKIPPED = "passed", "warning", "failed", "skipped"


class Finding(NamedTuple):
    check: str
    status: str
    cause: str
    remedy: str = ""
    columns: Mapping[str, Sequence[str]] = {}  # Those at fault, by feature group.


def by_group(columns: Mapping[str, Sequence[str]]) -> str:
    return "; ".join(f"group {group}: {listing(names, 4)}" for group, names in columns.items())
