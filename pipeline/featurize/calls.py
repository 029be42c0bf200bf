"""One call of a step: its function, and the tables and times that its arguments stand for."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

import features
from features._core.arguments import without_infinities
from features.steps import traits_of
from pipeline.cache.fingerprints import named_files
from pipeline.errors import UserError, check_choice
from pipeline.settings.features import TABLE_ARGUMENTS, Step
from pipeline.settings.reading import Reading
from pipeline.user_code.functions import find_function, find_object, home_of

_NOT_STEPS = {"Labels", "Source", "cross_fitted", "pooled", "rowwise"}


@dataclass(frozen=True)
class StepCall:
    key: str  # of the config, for messages
    step: Step
    function: Any
    tables: dict[str, str]  # The table that each such argument names.

    @classmethod
    def of(cls, key: str, step: Step, table_names: list[str]) -> "StepCall":
        if "." in step.step:
            function = find_function(f"{key}.step", step.step)
        else:
            check_choice(f"{key}.step", step.step, sorted(set(dir(features)) - _NOT_STEPS))
            function = getattr(features, step.step)
        if _takes_transformer(function) and isinstance(name := step.args.get("transformer"), str):
            # Found here, so that it may lie in a file, and the cache knows its code.
            found = find_object(f"{key}: transformer", name)
            step = replace(step, args={**step.args, "transformer": found})
        tables = {name: step.args[name] for name in TABLE_ARGUMENTS if name in step.args}
        if traits_of(function).kind == "unmarked":  # whose `source` may mean something else
            tables = {name: table for name, table in tables.items() if table in table_names}
        for name, table in tables.items():
            check_choice(f"{key}: {name} (one of the tables)", str(table), table_names)
        call = cls(key, step, function, tables)
        call._check_arguments()
        return call

    @property
    def kind(self) -> str:
        return traits_of(self.function).kind

    @property
    def code(self) -> list[Any]:
        """For a key of the cache. With a user's undeclared code in it, that has no digest."""
        return [self.step, self.function, named_files(self.step.args)]

    @property
    def prefix(self) -> str:
        if self.step.prefix is not None:
            return self.step.prefix
        return f"{self.tables['source']}_" if "source" in self.tables else ""

    def timed(self, cutoff: pd.Series | None, time: pd.Series | None) -> dict[str, Any]:
        """The arguments, with the rows' cutoff and time for a step that reads another table."""
        arguments = dict(self.step.args)
        if not self.tables or cutoff is None:
            return arguments
        if "cutoff" in arguments:
            raise UserError(
                f"{self.key}: the competition sets the cutoff. To look further back, use the "
                "step's delay or offset."
            )
        if "cutoff" not in self._parameters:
            raise UserError(f"{self.key}: under a cutoff, a step with a source must take `cutoff`.")
        if time is not None and "time" in self._parameters:
            arguments.setdefault("time", time)
        return arguments | {"cutoff": cutoff}

    def checked(self, result: Any, table: pd.DataFrame, options: Reading) -> pd.DataFrame:
        """An infinity, as from a / 0, is a missing value here as it is in a file."""
        if not isinstance(result, pd.DataFrame) or not result.index.equals(table.index):
            raise UserError(f"{self.key} must return a data frame with its input's index.")
        return (result if options.literal else without_infinities(result)).add_prefix(self.prefix)

    @contextmanager
    def blamed(self, table: pd.DataFrame, withheld: Mapping[str, str]) -> Iterator[None]:
        """`withheld` gives the reason for each column that exists but is not in `table`."""
        try:
            yield
        except KeyError as error:
            message = f"no such column: {error}"
            nearest = get_close_matches(str(error).strip("'"), list(map(str, table.columns)), n=1)
            hint = _why(message, withheld) or (f". Did you mean {nearest[0]!r}?" if nearest else "")
            raise UserError(f"{self._place(error)}: {message}{hint}") from error
        except (UserError, TypeError, ValueError) as error:
            raise UserError(f"{self._place(error)}: {error}{_why(str(error), withheld)}") from error

    def _place(self, error: Exception) -> str:
        """With the line of a user's step, since the message stands in for a traceback."""
        home = None if self.step.is_built_in else home_of(self.function)
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if home and frame.filename == home.file]
        if not own:
            return self.key
        return f"{self.key} ({Path(own[-1].filename).name}, line {own[-1].lineno})"

    @property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        function: Callable[..., Any] = getattr(self.function, "for_each", self.function)
        return inspect.signature(function).parameters

    def _check_arguments(self) -> None:
        # Any function of the user's may be allowed all rows, whatever its mark is or becomes.
        is_allowed = self.step.scope == "all" and not self.step.is_built_in
        if (
            self.step.scope is not None
            and self.kind not in ("pooled", "unmarked")
            and not is_allowed
        ):
            raise UserError(f"{self.key}: {self.step.step} takes no scope.")
        if self.step.scope == "train" and self.kind == "unmarked":
            raise UserError(f"{self.key}: for scope: train, mark the function @features.pooled.")
        if all(each.kind != each.VAR_KEYWORD for each in self._parameters.values()):
            supplied = {"pooled": ["fit"], "supervised": ["labels"]}.get(self.kind, [])
            offered = [name for name in list(self._parameters)[1:] if name not in supplied]
            for name in self.step.args:
                check_choice(f"{self.key}: an argument of {self.step.step}", str(name), offered)


def _takes_transformer(function: Any) -> bool:
    return getattr(function, "__module__", None) == "features.encoders.transformers"


def _why(message: str, withheld: Mapping[str, str]) -> str:
    if "column" not in message:
        return ""
    return next(
        (f" ({name!r} {why})" for name, why in withheld.items() if repr(name) in message), ""
    )
