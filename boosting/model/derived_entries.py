"""Derived columns in a model's file: each formula's kind, and an entry for each of its arrays."""

import zipfile
from typing import Any

from boosting.model.entries import array_entries, read_arrays
from boosting.table.derived import Arithmetic, Derived, LinearScores, Statistics

_KINDS: dict[str, tuple[Any, dict[str, str]]] = {
    "arithmetic": (Arithmetic, {"sources": "<i8", "operation": "|u1", "factor": "<f8"}),
    "linear": (
        LinearScores,
        {"sources": "<i8", "centres": "<f8", "spreads": "<f8", "weights": "<f8"},
    ),
    "statistics": (Statistics, {"sources": "<i8", "edges": "<f8", "keys": "<i8", "values": "<f4"}),
}
_NAMES = {kind: name for name, (kind, _) in _KINDS.items()}


def derived_entries(derived: Derived) -> tuple[dict[str, list[str]], dict[str, bytes]]:
    """After the document's key that describes them, which a model without any lacks."""
    kinds, entries = [_NAMES[type(each)] for each in derived.formulas], dict[str, bytes]()
    for number, (kind, formula) in enumerate(zip(kinds, derived.formulas, strict=True)):
        types = _types(number, kind)
        entries |= array_entries(dict(zip(types, formula, strict=True)), types)
    return {"derived": kinds} if kinds else {}, entries


def read_derived(document: dict[str, Any], archive: zipfile.ZipFile) -> Derived:
    return Derived(
        tuple(
            _KINDS[kind][0](*read_arrays(archive, _types(number, kind)).values())
            for number, kind in enumerate(document.get("derived", ()))
        )
    )


def _types(number: int, kind: str) -> dict[str, str]:
    return {f"derived_{number}_{name}": dtype for name, dtype in _KINDS[kind][1].items()}
