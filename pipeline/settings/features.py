"""Side tables and feature steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from pipeline.errors import UserError, check_choice
from pipeline.settings.reading import Reading
from pipeline.settings.unchecked import Unchecked

RAW_GROUP = "columns"  # the main table's own
SEARCHED_GROUP = "discovered"  # auto's feature search, which some members of a preset do without
MAIN, HISTORY = RESERVED_TABLES = ("main", "history")
TABLE_ARGUMENTS = ("source", "through")  # of a step
REFRESHES = ["append", "replace", "update"]

StepConfig = Mapping[str, object]  # as it is written, with the fields of `Step`


@dataclass
class Step:
    step: str
    args: dict[str, Any] = field(default_factory=dict)  # checked against the step's signature
    scope: Literal["train", "all"] | None = None
    prefix: str | None = None
    hidden: bool = False
    offered: bool = False  # to a feature search, which alone may pass its columns on to models
    needs: list[str] = field(default_factory=list)
    uses: list[str] = field(default_factory=list)  # dropped columns that `args` do not name

    @property
    def is_built_in(self) -> bool:
        return "." not in self.step.removeprefix("features.") and ":" not in self.step


@dataclass
class Parent:
    table: str
    by: Unchecked[str | list[str] | dict[str, str] | None]


@dataclass
class Table:
    file: Unchecked[str | list[str] | None] = None  # Several files are stacked.
    read: Reading = field(default_factory=Reading)
    categorical: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    where: str | None = None
    known: str | None = None
    time: str | None = None
    static: bool = False
    reach: Unchecked[str | float | None] = None  # how far it runs on past a forecast's origin
    parent: Parent | None = None
    steps: list[Unchecked[StepConfig]] = field(default_factory=list)
    refresh: str | None = None  # what a new file of it is to `predict`: one of REFRESHES

    def __post_init__(self) -> None:
        if self.refresh is not None:
            check_choice("A table's refresh", self.refresh, REFRESHES)

    def files(self, name: str) -> list[str]:
        """By default, the table's name and .csv."""
        given = self.file or f"{name}.csv"
        return [str(each) for each in (given if isinstance(given, list) else [given])]


def read_steps(key: str, given: StepConfig | list[StepConfig]) -> list[Step]:
    """From one step of the config, or a list of them."""
    return [_read_step(key, each) for each in (given if isinstance(given, list) else [given])]


def _read_step(key: str, given: Any) -> Step:
    if not isinstance(given, Mapping) or not isinstance(given.get("step"), str):
        raise UserError(f"write a step as {{step: NAME, args: {{...}}}}, not {given!r}.", key=key)
    for name in given:
        check_choice(f"{key} (a key of a step)", str(name), [each.name for each in fields(Step)])
    step = Step(**given)
    if not isinstance(step.args, Mapping):
        raise UserError("args must map names to values.", key=key)
    if step.scope is not None:
        check_choice(f"{key}.scope", step.scope, ["train", "all"])
    step.needs = [step.needs] if isinstance(step.needs, str) else step.needs
    step.uses = [str(name) for name in (step.uses if isinstance(step.uses, list) else [step.uses])]
    return step
