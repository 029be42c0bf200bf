"""Train and test as the run will see them, with the kind of each column that both have."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

import features
from features._core.keys import as_list
from features.steps import StepKind, traits_of
from pipeline.auto.inputs.folder import Folder
from pipeline.auto.inputs.task import choose_positive
from pipeline.auto.keys import ConfigBuilder
from pipeline.data.column_kinds import ColumnKind, KindName, kind_of, numeric_dates, of_kind
from pipeline.data.column_names import name_key, respell
from pipeline.data.derived_columns import ancestors, complete_tables, descendants
from pipeline.data.load import without_row_labels
from pipeline.data.readers.auxiliary import auxiliary_names
from pipeline.data.row_counters import find_counters
from pipeline.data.sql import evaluated, quoted
from pipeline.data.tables import Tables, stacked
from pipeline.data.values import empty_columns, naive
from pipeline.errors import UserError, check_choice, listing
from pipeline.settings.competition import Competition
from pipeline.settings.features import Step
from pipeline.settings.validation import ORDERED

_CELLS = 8_000_000  # of added features: about what the models can take in their time
_NARROWEST, _WIDEST = 40, 400
_OFFERED_CELLS, _MOST_OFFERS = 40_000_000, 5000
_FEW_DATES = 150
_DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"]
_TIMES_OF_DAY = ["", " %H:%M", " %H:%M:%S"]


@dataclass
class MainTable:
    config: ConfigBuilder
    train: pd.DataFrame
    test: pd.DataFrame
    id: str
    targets: list[str]
    kinds: dict[str, ColumnKind] = field(default_factory=dict)  # of the columns that steps may use
    unused: dict[str, str] = field(default_factory=dict)  # by models, and why
    outcomes: list[str] = field(default_factory=list)  # other columns that only train has
    series: list[str] = field(default_factory=list)  # the keys of a forecast's
    joined: set[str] = field(default_factory=set)  # keys, and the columns of side tables

    @cached_property
    def both(self) -> pd.DataFrame:
        """Train's rows, then test's."""
        names = [name for name in self.train if name in self.test]
        return stacked(self.train, self.test, names)

    @property
    def n_outputs(self) -> int:
        """How many columns one target encoding makes."""
        is_multiclass = self.config.competition.task.value == "multiclass"
        return int(self.train[self.targets[0]].nunique()) if is_multiclass else 1

    @property
    def width(self) -> int:
        """How many columns one family of features may add."""
        return min(max(_CELLS // (len(self.train) * self.n_outputs), _NARROWEST), _WIDEST)

    @property
    def offers(self) -> int:
        """How many columns the search may be offered. A forecast copies its rows."""
        copies = 3 if self.config.cv.scheme.value == "origin" else 1
        return min(_OFFERED_CELLS // (copies * len(self.both)), _MOST_OFFERS)

    @property
    def has_few_dates(self) -> bool:
        """Whether test has other dates, and train so few that trees learn each one by heart from
        any column that only depends on the date."""
        time, cv = self.time, self.config.cv
        is_apart = cv.scheme.value == "period" or bool(cv.column.decided)
        return bool(is_apart and time in self.train and self.train[time].nunique() < _FEW_DATES)

    @property
    def time(self) -> str | None:
        return self.config.competition.time.value

    @property
    def cutoff(self) -> str | None:
        """The column or expression before which a row's features must be known."""
        return self.config.competition.cutoff.value or self.time or None

    def cutoffs(self) -> pd.Series:
        """Of train's rows, then test's."""
        return evaluated("competition.cutoff", self.both, str(self.cutoff))

    @property
    def has_ordered_folds(self) -> bool:
        return self.config.cv.scheme.value in ORDERED

    @property
    def may_encode(self) -> bool:
        """A forecast has its lags instead, and a ranking's grades hold only within a query."""
        scheme, task = self.config.cv.scheme.value, self.config.competition.task.value
        return scheme != "origin" and task != "ranking"

    def pooled(self, name: str, args: dict[str, Any]) -> Step:
        """Under a cutoff, a step that looks across rows must not see those that come later."""
        if not self.cutoff:
            return Step(name, args)
        return Step(name, args, scope="train" if self.has_ordered_folds else "all")

    def of_kind(self, *names: KindName) -> list[str]:
        return of_kind(self.kinds, *names)

    def leave_out(self, name: str, why: str) -> None:
        """Of both models and steps."""
        self.unused[name] = why
        del self.kinds[name]

    def free_name(self, name: str) -> str:
        taken = set(map(name_key, [*self.train.columns.tolist(), *self.test.columns.tolist()]))
        while name_key(name) in taken:
            name += "_"
        return name

    def derive(self, name: str, expression: str) -> str:
        """Add a column to train, test and the config."""
        train = evaluated(f"competition.columns.{name}", self.train, expression)
        test = evaluated(name, self.test, expression) if len(self.test) else train.iloc[:0]
        return self.add(name, expression, train, test)

    def add(self, name: str, expression: str, train: pd.Series, test: pd.Series) -> str:
        columns = self.config.competition.columns
        why = "helper columns computed from existing ones"
        columns.decide((columns.decided or {}) | {name: expression}, why)
        self.train[name], self.test[name] = train, test
        vars(self).pop("both", None)
        self.kinds[name] = kind_of(self.both[name], counts_rows=False)
        return name


def as_offers(steps: list[Step]) -> list[Step]:
    """Models get only those of their columns that the search takes."""

    def is_offered(step: Step) -> bool:
        return not step.hidden and traits_of(getattr(features, step.step)).kind == StepKind.ROWWISE

    return [replace(step, offered=is_offered(step)) for step in steps]


def as_the_run_reads(config: ConfigBuilder, tables: Tables) -> Tables:
    """The run leaves out a nameless first column, unless the config names it."""
    values = (config.competition.value or {}).values()
    named = [name for value in values for name in (value if isinstance(value, list) else [value])]
    train, test = (without_row_labels(table, named) for table in (tables.train, tables.test))
    return replace(tables, train=train, test=test)


def profile_main_table(
    folder: Folder, tables: Tables, id_name: str, targets: list[str]
) -> MainTable:
    config, values = folder.config, folder.config.competition.value or {}
    competition = Competition(**{k: v for k, v in values.items() if k not in ("files", "read")})
    train, test = (respell(table, [id_name]) for table in (tables.train, tables.test))
    tables = complete_tables(Tables(train, test, tables.sample), competition)
    for key, name in competition.train_columns:
        check_choice(f"competition.{key} (a column of train)", name, tables.train.columns)
    choose_positive(config, tables, competition)
    main = MainTable(config, tables.train, tables.test, id_name, targets)

    roots = [id_name, *targets, competition.weight, competition.train_weight]
    roots += [*competition.margin_columns, config.cv.column.given]
    roots += ancestors(competition.columns, competition.target, main.train)
    hidden = descendants(competition.columns, filter(None, roots), main.train, competition.time)
    hidden |= set(competition.drop) - {competition.time, config.cv.group.given}
    hidden |= auxiliary_names(main.train.columns)  # They go wherever their own columns go.
    counters = find_counters(competition, main.train, main.test)
    shared = [name for name in main.both if name not in hidden]
    lone = [name for name in main.train if name not in main.test and name not in hidden]
    empty = set(empty_columns(main.test)) if len(main.test) else set()
    for name in shared:
        if name in empty:
            lone.append(name)
            main.unused[name] = "empty in test"
        else:
            main.kinds[name] = kind_of(main.both[name], name in counters)
    if lone:
        main.outcomes = lone
        config.notes.append(f"Left out, because only train has them: {listing(lone)}.")

    if id_name in train and train[id_name].dtype.kind == "M":
        _time_from_id(folder, main, train[id_name], test[id_name])
    for name, expression in numeric_dates(main.both, list(main.kinds)).items():
        main.derive(name, expression)
    _join_date_parts(main)
    return main


def _time_from_id(folder: Folder, main: MainTable, train: pd.Series, test: pd.Series) -> None:
    """The run keeps an id as text, so its time needs the SQL that reads it as the reader did."""
    files = main.config.competition.files.train
    file = folder.known_as(files.key, as_list(files.value or [])[0])
    written = respell(folder.read(file, as_text=[main.id])[0], [main.id])[[main.id]]
    name, column = main.free_name("time"), quoted(main.id)
    forms = [day + time for day in _DAYS for time in _TIMES_OF_DAY]
    spelled = (f"try_strptime({column}, '{form}')" for form in forms)
    for expression in (f"TRY_CAST({column} AS TIMESTAMP)", *spelled):
        times = evaluated("competition.id", written, expression)
        if (times == naive(train[: len(written)])).all():
            main.add(name, expression, naive(train), naive(test))
            return
    if not main.config.competition.time.is_given:
        raise UserError(
            f"Cannot tell how to read the times in the id {main.id!r}. Add a column for them to "
            "competition.columns and name it in competition.time, or set competition.time=null."
        )


def _join_date_parts(main: MainTable) -> None:
    spelled = {name_key(name): name for name in main.kinds}
    parts = [spelled.get(part, "") for part in ("year", "month", "day")]
    if main.of_kind("date") or not all(parts):
        return
    numbers = main.both[parts].set_axis(["year", "month", "day"], axis=1)
    are_whole = all(dtype.kind in "iu" for dtype in numbers.dtypes)
    if are_whole and pd.to_datetime(numbers.drop_duplicates(), errors="coerce").notna().all():
        main.derive(main.free_name("date"), f"make_date({', '.join(map(quoted, parts))})")
