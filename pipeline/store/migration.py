"""The config of a stored run, with the keys that make its files read as they were read then."""

from collections.abc import Mapping
from typing import Any

from pipeline.settings.competition import AS_WRITTEN


def as_trained(config: Mapping[str, Any], classes: list[str] | None) -> dict[str, Any]:
    """`classes` are the run's own, in their order: new files need not settle them again."""
    competition, tables = dict(config["competition"]), config.get("tables", {})
    if "classes" not in competition:  # Up to 0.2.0, none of these keys was there.
        competition = _read_as_then(competition) | {"classes": AS_WRITTEN, "counters": []}
        tables = {name: _read_as_then(table) for name, table in tables.items()}
    elif classes is not None:
        competition |= {"classes": classes}
    return {**config, "competition": competition, "tables": tables}


def _read_as_then(owner: Mapping[str, Any]) -> dict[str, Any]:
    return {**owner, "read": {**owner.get("read", {}), "literal": True}}
