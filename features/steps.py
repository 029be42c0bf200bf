"""The traits of a step. Its kind says what it may be shown, so that none leaks by accident."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import StrEnum, auto
from functools import update_wrapper, wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar, cast

import pandas as pd

from features.labels import Labels, Values

Function = TypeVar("Function", bound=Callable[..., pd.DataFrame])
Step = TypeVar("Step", bound=Callable[..., object])
Args = ParamSpec("Args")


class StepKind(StrEnum):
    ROWWISE = auto()
    POOLED = auto()
    SUPERVISED = auto()
    SEARCH = auto()
    UNMARKED = auto()


class Traits(NamedTuple):
    """What a step tells the pipeline about itself."""

    kind: StepKind = StepKind.UNMARKED
    by_key: bool = False  # A row needs only the source rows of its key, so these may stay on disk.
    options: Collection[str] = ()  # Arguments that name no column, except as a mapping's keys.
    imports: Collection[str] = ()  # Arguments that may be the name of a class to import.
    takes_copies: bool = (
        False  # A forecast's copies of rows change nothing, so `fit` may hold them.
    )


def traits_of(step: object) -> Traits:
    found = inspect.getattr_static(step, "traits", None)
    return found if isinstance(found, Traits) else Traits()


def traits(**given: Any) -> Callable[[Step], Step]:
    """Give a built-in step these `Traits`, beside its kind."""
    return lambda step: _marked(step, Traits(traits_of(step).kind, **given))


def rowwise(step: Function) -> Function:
    """Mark your own function as a step whose result for a row depends on no other row.

    Args:
        step: `step(table, ...)` returns a data frame of new columns with `table`'s index.
    """
    return _marked(step, Traits(StepKind.ROWWISE))


def pooled(step: Function) -> Function:
    """Mark your own function as a step that learns from many rows, but from no label.

    Args:
        step: `step(table, ..., fit)` returns a data frame of new columns with `table`'s index.
            It may learn only from the rows in `fit`, a boolean mask.
    """
    return _marked(step, Traits(StepKind.POOLED))


def searching(step: Step) -> Step:
    """Mark a step that trains models to choose its columns. Only the pipeline can run one."""
    return _marked(step, Traits(StepKind.SEARCH))


class SupervisedStep(Protocol[Args]):
    def __call__(
        self, table: pd.DataFrame, labels: Labels | Values, *a: Args.args, **k: Args.kwargs
    ) -> pd.DataFrame: ...

    def for_each(
        self, table: pd.DataFrame, labels: Sequence[Labels], *a: Args.args, **k: Args.kwargs
    ) -> Iterator[pd.DataFrame]: ...


def supervised(
    for_each: Callable[Concatenate[pd.DataFrame, Sequence[Labels], Args], Iterator[pd.DataFrame]],
) -> SupervisedStep[Args]:
    """Make a step of a generator that yields a frame for each fold's `Labels`, so that the folds
    share whatever work does not depend on a label."""

    def step(table: pd.DataFrame, labels: Labels | Values, *a: Any, **k: Any) -> pd.DataFrame:
        checked = labels if isinstance(labels, Labels) else Labels.of(labels)
        if len(checked.values) != len(table):
            raise ValueError(f"there are {len(checked.values)} labels for {len(table)} rows")
        if isinstance(labels, pd.Series) and not labels.index.equals(table.index):
            raise ValueError("the labels must have the table's index")
        return next(for_each(table, [checked], *a, **k))

    # `help` shows the generator's arguments, but with one set of labels and one frame.
    own, listed = step.__annotations__, inspect.signature(for_each).parameters.values()
    shown = [each.replace(annotation=own.get(each.name, each.annotation)) for each in listed]
    signature = inspect.Signature(shown, return_annotation=pd.DataFrame)
    vars(update_wrapper(step, for_each)).update(for_each=for_each, __signature__=signature)
    step.__annotations__ = step.__annotations__ | own
    return cast(SupervisedStep[Args], _marked(step, Traits(StepKind.SUPERVISED)))


def cross_fitted(
    function: Callable[Concatenate[pd.DataFrame, pd.DataFrame, pd.Series, Args], pd.DataFrame],
) -> SupervisedStep[Args]:
    """Make a supervised step of your own function, which never gets the label of a row it encodes.

    Args:
        function: `function(table, train, target, ...)` is called for each inner fold, with the
            rows to encode, the rows to learn from, and their labels (classes as 0, 1, ...). It
            returns a data frame of new columns with `table`'s index.

    Returns:
        A step that is called as `step(table, labels, ...)`, as `target_encode` is.
    """

    @wraps(function)
    def for_each(
        table: pd.DataFrame, labels: Sequence[Labels], /, *a: Args.args, **k: Args.kwargs
    ) -> Iterator[pd.DataFrame]:
        numbered = table.reset_index(drop=True)
        for fold in labels:
            frames = []
            for fit, rows in fold.splits():
                target = pd.Series(fold.values[fit], index=fit)
                frame = function(numbered.iloc[rows], numbered.iloc[fit], target, *a, **k)
                if not has_index(frame, pd.Index(rows)):
                    raise ValueError("the function must return a data frame with its input's index")
                frames.append(frame)
            if not frames:
                raise ValueError("no row has labels that it may learn from")
            yield pd.concat(frames).reindex(numbered.index).set_axis(table.index)

    return supervised(for_each)


def has_index(result: object, index: pd.Index) -> bool:
    """Whether a step's result is a data frame of the right rows."""
    return isinstance(result, pd.DataFrame) and result.index.equals(index)


def _marked(step: Step, marks: Traits) -> Step:
    vars(step)["traits"] = marks
    return step
