"""One call of a step: its function, and the tables and times that its arguments stand for."""

import inspect
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

import features
from features._core.arguments import MissingColumnError, without_infinities
from features._core.keys import key_pairs
from features._core.times import offset_name
from features.steps import StepKind, Traits, has_index, traits_of
from pipeline.cache.fingerprints import named_files
from pipeline.errors import UserError, check_choice
from pipeline.featurize.searching import discover
from pipeline.settings.features import HISTORY, TABLE_ARGUMENTS, Step
from pipeline.settings.reading import Reading
from pipeline.user_code.functions import find_function, find_object, home_of


@dataclass(frozen=True)
class StepCall:
    key: str  # of the config, for messages
    step: Step
    function: Any
    traits: Traits
    tables: dict[str, str]  # The table that each such argument names.

    @classmethod
    def of(cls, key: str, step: Step, table_names: list[str]) -> "StepCall":
        function = _find_step(f"{key}.step", step)
        # A user's wrapper of a built-in step inherits its traits, but keeps only to its kind.
        traits = traits_of(function) if step.is_built_in else Traits(traits_of(function).kind)
        for name in traits.imports:
            if isinstance(path := step.args.get(name), str):
                # Found here, so that it may lie in a file, and the cache knows its code.
                step = replace(step, args={**step.args, name: find_object(f"{key}: {name}", path)})
        tables = {name: step.args[name] for name in TABLE_ARGUMENTS if name in step.args}
        if traits.kind == StepKind.UNMARKED:  # whose `source` may mean something else
            tables = {name: table for name, table in tables.items() if table in table_names}
        for name, table in tables.items():
            check_choice(f"{key}: {name} (one of the tables)", str(table), table_names)
        call = cls(key, step, function, traits, tables)
        call._check_arguments()
        return call

    @property
    def kind(self) -> StepKind:
        return self.traits.kind

    @property
    def reads_history(self) -> bool:
        return HISTORY in self.tables.values()

    @property
    def learns_from_labels(self) -> bool:
        return self.kind in (StepKind.SUPERVISED, StepKind.SEARCH) or self.reads_history

    @property
    def join_keys(self) -> dict[str, str]:
        return key_pairs(self.step.args.get("by")) if self.tables else {}

    @property
    def joined(self) -> str:
        """The argument whose table those keys lead to."""
        return "through" if "through" in self.tables else "source"

    @property
    def prefix(self) -> str:
        """Of its columns' names."""
        usual = f"{self.tables['source']}_" if "source" in self.tables else ""
        return usual if self.step.prefix is None else self.step.prefix

    @property
    def code(self) -> list[Any]:
        """For a key of the cache. With a user's undeclared code in it, that has no digest."""
        return [self.step, self.function, named_files(self.step.args)]

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    def texts(self) -> Iterator[str]:
        """Whatever in its arguments may be a column's name, or an expression that holds one."""
        for argument, value in self.step.args.items():
            if argument in self.traits.options:
                yield from map(str, value) if isinstance(value, Mapping) else ()
            elif argument not in self.tables:
                yield from texts_in(value)

    def reads(self, of_source: bool) -> list[str | None]:
        """The `texts` by which it reads its source, or else its own table. None stands for every
        column, which a built-in step reads only where it has `columns` and is given none."""
        takes_all = "columns" in self.parameters and self.step.args.get("columns") is None
        is_unknown = not self.step.is_built_in or (takes_all and of_source == bool(self.tables))
        return [None] if is_unknown else [*self.texts()]

    def timed(self, cutoff: pd.Series | None, time: pd.Series | None) -> dict[str, Any]:
        """The arguments, with the rows' cutoff and time for a step that reads another table."""
        arguments = dict(self.step.args)
        if not self.tables or cutoff is None:
            return arguments
        if "cutoff" in arguments:
            advice = "To look further back, use the step's delay or offset."
            raise UserError(f"the competition sets the cutoff. {advice}", key=self.key)
        if "cutoff" not in self.parameters:
            raise UserError(
                "under a cutoff, a step with a source must take `cutoff`.", key=self.key
            )
        if time is not None and "time" in self.parameters:
            arguments.setdefault("time", time)
        return arguments | {"cutoff": cutoff}

    def checked(self, result: Any, table: pd.DataFrame, options: Reading) -> pd.DataFrame:
        """An infinity, as from a / 0, is a missing value here as it is in a file."""
        if not has_index(result, table.index):
            raise UserError(f"{self.key} must return a data frame with its input's index.")
        return (result if options.literal else without_infinities(result)).add_prefix(self.prefix)

    @contextmanager
    def blamed(self, table: pd.DataFrame, reasons: Mapping[str, str]) -> Iterator[None]:
        """`reasons` says why each column that exists is not in `table`."""
        try:
            yield
        except UserError as error:
            raise replace(error, within=(self.key, *error.within)) from error
        except (KeyError, TypeError, ValueError) as error:
            is_missing = isinstance(error, KeyError | MissingColumnError)
            asked = missed_columns(error, reasons) if is_missing else []
            problem = f"{error} ({asked[0]!r} {reasons[asked[0]]})" if asked else str(error)
            if isinstance(error, KeyError):
                near = get_close_matches(" ".join(map(str, error.args)), list(map(str, table)), 1)
                hint = f". Did you mean {near[0]!r}?" if near and not asked else ""
                problem = f"no such column: {problem}{hint}"
            # The line of a user's step stands in for a traceback.
            home, frames = home_of(self.function), traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if home and frame.filename == home.file]
            file, line = (Path(own[-1].filename).name, own[-1].lineno) if own else (None, None)
            raise UserError(problem, key=self.key, file=file, line=line) from error

    def _check_arguments(self) -> None:
        step, parameters = self.step, self.parameters
        # Any function of the user's may be allowed all rows, whatever its mark is or becomes.
        is_allowed = self.kind == StepKind.POOLED or (step.scope == "all" and not step.is_built_in)
        if step.scope == "train" and self.kind == StepKind.UNMARKED:
            raise UserError("for scope: train, mark the function @features.pooled.", key=self.key)
        if step.offered and (self.kind != StepKind.ROWWISE or self.reads_history):
            problem = "only a row-wise step that reads no labels can be offered to a search."
            raise UserError(problem, key=self.key)
        if step.scope is not None and not is_allowed:
            raise UserError(f"{step.step} takes no scope.", key=self.key)
        if all(each.kind != each.VAR_KEYWORD for each in parameters.values()):
            supplied = 2 if self.kind == StepKind.SUPERVISED else 1  # the table, and the labels
            is_pooled = self.kind == StepKind.POOLED
            offered = [name for name in [*parameters][supplied:] if name != "fit" or not is_pooled]
            for name in step.args:
                check_choice(f"{self.key}: an argument of {step.step}", str(name), offered)


def missed_columns(error: Exception, candidates: Iterable[str]) -> list[str]:
    """Those that the code failed for want of."""
    if isinstance(error, MissingColumnError):
        return [name for name in candidates if name == error.column]
    # What a user's code gets from pandas or another library names the column only in its text.
    text = "" if isinstance(error, UserError) else f"{error} {error.__cause__}"
    return [name for name in candidates if repr(name) in text or f'"{name}"' in text]


def mentions(texts: Iterable[str | None], column: str) -> bool:
    """Whether any of them may read the column. In doubt, it does."""
    column = column.removesuffix(offset_name(""))  # A time's offsets go where it does.
    spellings = "|".join(map(re.escape, (column, column.replace('"', '""'))))
    word = re.compile(rf"(?<!\w)(?:{spellings})(?!\w)", re.IGNORECASE)
    return column.startswith("\t") or any(text is None or word.search(text) for text in texts)


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.items() if isinstance(value, Mapping) else value:
            yield from texts_in(each)
    elif value is not None:
        yield str(value)


def _find_step(key: str, step: Step) -> Any:
    if not step.is_built_in:
        return find_function(key, step.step)

    def is_step(name: str) -> bool:
        return traits_of(getattr(features, name, None)).kind != StepKind.UNMARKED

    if step.step == discover.__name__:
        return discover
    if not is_step(name := step.step.removeprefix("features.")):
        check_choice(key, name, [*filter(is_step, dir(features)), discover.__name__])
    return getattr(features, name)
