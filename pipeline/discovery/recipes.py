"""Winners in writing: as ordinary steps for a config, and as plain values for a run's folder."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from pipeline.discovery.candidates import Candidate, Formula, Grouped, Offered

# In the order of `kernels`. Stored runs hold these words.
_FORMULAS = ["sum", "product", "ratio", "distance", "digit", "rounded"]


def as_steps(
    found: Sequence[Candidate], table: pd.DataFrame, prefix: str, known: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Steps that give the winners' columns. What they draw on is hidden, unless it is `known`."""
    grouped = [each for each in found if isinstance(each, Grouped)]
    parts = (term for each in grouped for term in each.terms if isinstance(term, Formula))
    hidden = {each.name: each.sql(table) for each in parts if each.name not in known}
    formulas = {each.name: each.sql(table) for each in found if isinstance(each, Formula)}
    formulas |= {each.name: each.name for each in found if isinstance(each, Offered)}
    merged: dict[object, dict[str, Any]] = {}
    if formulas:
        merged["derive"] = {"step": "derive", "prefix": prefix, "args": {"columns": formulas}}
    if hidden:
        merged["hidden"] = {"step": "derive", "hidden": True, "args": {"columns": hidden}}
    for each in grouped:
        step = {"step": each.step, "prefix": prefix, "args": each.args | {"columns": []}}
        key = each.step, each.statistic, each.column is not None and each.by
        merged.setdefault(key, step)["args"]["columns"] += each.args["columns"]
    return list(merged.values())


def to_plain(part: Candidate | str | None) -> Any:
    if isinstance(part, Formula):
        operands = {"left": to_plain(part.left), "right": to_plain(part.right)}
        return {"formula": _FORMULAS[part.kind], **operands, "p": part.p, "q": part.q}
    if isinstance(part, Offered):
        return {"offered": part.name}
    if isinstance(part, Grouped):
        terms = {"by": list(map(to_plain, part.by)), "column": to_plain(part.column)}
        return {"step": part.step, "statistic": part.statistic, **terms}
    return part


def from_plain(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    if "offered" in plain:
        return Offered(plain["offered"])
    if "formula" in plain:
        operands = from_plain(plain["left"]), from_plain(plain["right"])
        return Formula(_FORMULAS.index(plain["formula"]), *operands, plain["p"], plain["q"])
    by = tuple(map(from_plain, plain["by"]))
    return Grouped(plain["step"], by, plain["statistic"], from_plain(plain["column"]))
