"""The kinds of step. A step's kind says what it may be shown, so that none leaks by accident."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import update_wrapper, wraps
from typing import Any, TypeVar

import pandas as pd

from features.labels import Labels

Function = TypeVar("Function", bound=Callable[..., pd.DataFrame])


def rowwise(step: Function) -> Function:
    """Mark `step(table, ...)`: each row's result depends on no other row of `table`."""
    vars(step)["kind"] = "rowwise"
    return step


def pooled(step: Function) -> Function:
    """Mark `step(table, ..., fit=mask)`: it learns from the rows in `fit`, and from no label."""
    vars(step)["kind"] = "pooled"
    return step


class Supervised:
    """A step that learns from labels: `step(table, labels, ...)`.

    It wraps a generator that yields a frame for each of several `Labels`, one for each outer
    fold, so that the folds share whatever work does not depend on a label.
    """

    kind = "supervised"

    def __init__(self, for_each: Callable[..., Iterator[pd.DataFrame]]) -> None:
        self.for_each = for_each
        update_wrapper(self, for_each)

    def __call__(self, table: pd.DataFrame, labels: Any, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """`labels` is a `Labels`, or a target with missing values in the rows to predict."""
        view = labels if isinstance(labels, Labels) else Labels.of(labels)
        if len(view.values) != len(table):
            raise ValueError(f"there are {len(view.values)} labels for {len(table)} rows")
        if isinstance(labels, pd.Series) and not labels.index.equals(table.index):
            raise ValueError("the labels must have the table's index")
        return next(self.for_each(table, [view], *args, **kwargs))


def cross_fitted(function: Callable[..., pd.DataFrame]) -> Supervised:
    """Make a step of `function(table, train, target, ...)`, which encodes `table` from `train`.

    It is called for each inner split, and is never handed the label of a row that it encodes.
    """

    @wraps(function)
    def for_each(
        table: pd.DataFrame, views: Sequence[Labels], *args: Any, **kwargs: Any
    ) -> Iterator[pd.DataFrame]:
        numbered = table.reset_index(drop=True)
        for labels in views:
            parts = []
            for fit, rows in labels.splits():
                target = pd.Series(labels.values[fit], index=fit)
                part = function(numbered.iloc[rows], numbered.iloc[fit], target, *args, **kwargs)
                if not isinstance(part, pd.DataFrame) or not part.index.equals(pd.Index(rows)):
                    raise ValueError("the function must return a data frame with its input's index")
                parts.append(part)
            if not parts:
                raise ValueError("no row has labels that it may learn from")
            yield pd.concat(parts).reindex(numbered.index).set_axis(table.index)

    return Supervised(for_each)


def kind_of(step: Callable[..., Any]) -> str:
    """`rowwise`, `pooled`, `supervised`, or `plain` for a function that says nothing of itself."""
    return str(inspect.getattr_static(step, "kind", "plain"))
