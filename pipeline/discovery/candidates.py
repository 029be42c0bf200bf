"""A feature that the search may propose: its name, its values, and the ordinary step for it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

import features
from features.labels import Labels
from pipeline.discovery.kernels import DIGIT, DISTANCE, NUDGE, PRODUCT, RATIO, SUM, compute

Term: TypeAlias = "str | Formula"  # A text is a column's name.


@dataclass(frozen=True)
class Formula:
    """`kernels.compute` says what each kind is."""

    kind: int
    left: Term
    right: Term
    p: float = 0.0
    q: float = 0.0

    @cached_property
    def name(self) -> str:
        """Without the commas, colons and brackets that other libraries refuse in a name."""
        x, y = (_nested(name_of(term), term) for term in (self.left, self.right))
        if self.kind == SUM:
            return f"{x}{_times(self.p, y, '')}"
        if self.kind == PRODUCT:
            return f"{_less(x, self.p, '')}*{_less(y, self.q, '')}"
        if self.kind == RATIO:
            return f"{x}/{y}"
        if self.kind == DISTANCE:
            return f"distance({_less(x, self.p, '')};{_less(y, self.q, '')})"
        return f"digit({x};{1 / self.p:g})" if self.kind == DIGIT else f"{x}//{self.p:g}"

    def sql(self, table: pd.DataFrame) -> str:
        """For `derive`, which then gives the very values of `compute`."""
        x, y = (_operand(term, table) for term in (self.left, self.right))
        if self.kind == SUM:
            return f"{x} {_times(self.p, y, ' ')}"
        if self.kind == PRODUCT:
            return f"{_less(x, self.p, ' ')} * {_less(y, self.q, ' ')}"
        if self.kind == RATIO:
            return f"{x} / nullif({y}, 0)"
        if self.kind == DISTANCE:
            x, y = _less(x, self.p, " "), _less(y, self.q, " ")
            return f"sqrt({x} * {x} + {y} * {y})"
        if self.kind == DIGIT:
            return f"floor(abs({x}) * {self.p:g} + {NUDGE:g}) % 10"
        return f"floor({x} / {self.p:g})"


class Grouped(NamedTuple):
    """A feature of the rows that share the values of `by`."""

    step: str
    by: tuple[Term, ...]
    statistic: str | None = None
    column: "Term | None" = None

    @property
    def name(self) -> str:
        """That of its column, or the start of those of its classes."""
        key = "_x_".join(map(name_of, self.by))
        if self.column is not None:
            return f"{name_of(self.column)}_{self.statistic}_by_{key}"
        ending = {"cross": "", "count": "_count"}.get(self.step, "_target")
        return f"{key}{ending}_{self.statistic}" if self.statistic else f"{key}{ending}"

    @property
    def terms(self) -> list[Term]:
        return [*self.by, *([] if self.column is None else [self.column])]

    @property
    def args(self) -> dict[str, Any]:
        names = list(map(name_of, self.by))
        key = [names] if len(names) > 1 else names
        statistics = {"statistics": [self.statistic]} if self.statistic else {}
        if self.column is None:
            return {"columns": key, **statistics}
        return {"by": key, "columns": [name_of(self.column)], **statistics}


class Offered(NamedTuple):
    """A column of a step that has `offered: true`."""

    name: str


Candidate: TypeAlias = Formula | Grouped | Offered


def name_of(term: Term) -> str:
    return term if isinstance(term, str) else term.name


def columns_in(part: Candidate | str) -> Iterator[str]:
    """The table's columns that it is made from."""
    if isinstance(part, str):
        yield part
    elif not isinstance(part, Offered):
        for term in part.terms if isinstance(part, Grouped) else (part.left, part.right):
            yield from columns_in(term)


def learns_from_labels(candidate: Candidate) -> bool:
    return isinstance(candidate, Grouped) and candidate.step.startswith("target")


def numbers_of(term: Term, table: pd.DataFrame) -> np.ndarray:
    if isinstance(term, str):
        return np.array(table[term].to_numpy(np.float64, na_value=np.nan))
    x, y, values = numbers_of(term.left, table), numbers_of(term.right, table), np.empty(len(table))
    compute(term.kind, x, y, term.p, term.q, values)
    return values


@np.errstate(over="ignore")
def columns_of(
    candidate: Formula | Grouped,
    table: pd.DataFrame,
    pool: np.ndarray | None,
    labels: Labels | None,
) -> dict[str, Any]:
    """Arrays by name: one, or one for each class."""
    if isinstance(candidate, Formula):
        return {candidate.name: _finite(numbers_of(candidate, table))}
    given = {
        name_of(term): table[term] if isinstance(term, str) else numbers_of(term, table)
        for term in candidate.terms
    }
    step, inputs = getattr(features, candidate.step), pd.DataFrame(given, table.index, copy=False)
    if candidate.step == "cross":
        return {candidate.name: step(inputs, **candidate.args)[candidate.name].array}
    shown = {"labels": labels} if learns_from_labels(candidate) else {"fit": pool}
    made = step(inputs, **candidate.args, **shown)
    return {name: _finite(each.to_numpy()) for name, each in made.items()}


def _finite(values: np.ndarray) -> np.ndarray:
    """As models get them: short floats, and missing where they overflow."""
    values = values.astype(np.float32)
    values[np.isinf(values)] = np.nan
    return values


def _nested(text: str, term: Term) -> str:
    return text if isinstance(term, str) and re.fullmatch(r"[\w. ]+", text) else f"({text})"


def _operand(term: Term, table: pd.DataFrame) -> str:
    if isinstance(term, Formula):
        return f"({term.sql(table)})"
    quoted = '"{}"'.format(term.replace('"', '""'))
    # Whole numbers would overflow, and short floats would round.
    return quoted if table[term].dtype == np.float64 else f"{quoted}::DOUBLE"


def _times(factor: float, text: str, gap: str) -> str:
    sign = "-" if factor < 0 else "+"
    return gap.join([sign, text] if abs(factor) == 1 else [sign, f"{abs(factor):g}", "*", text])


def _less(text: str, constant: float, gap: str) -> str:
    sign = "+" if constant < 0 else "-"
    return f"({text}{gap}{sign}{gap}{abs(constant):g})" if constant else text
