"""Train and test as the run will see them, with the kind of each column that both have."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import pandas as pd

from pipeline.auto.decisions import Draft
from pipeline.auto.inputs.folder import Folder
from pipeline.auto.inputs.task import choose_positive
from pipeline.data.column_kinds import Kind, kind_of, numeric_dates
from pipeline.data.column_names import quoted
from pipeline.data.derived_columns import complete_tables
from pipeline.data.load import without_row_labels
from pipeline.data.readers.columns import name_key, respell
from pipeline.data.readers.companions import companions
from pipeline.data.tables import Tables, evaluated
from pipeline.errors import UserError, check_choice, listing
from pipeline.featurize.row_counters import find_counters
from pipeline.featurize.visibility import ancestors, descendants
from pipeline.settings.competition import Competition

_CELLS = 8_000_000  # of added features: about what the models can take in their time
_NARROWEST, _WIDEST = 40, 400
_DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S"]


@dataclass
class MainTable:
    draft: Draft
    train: pd.DataFrame
    test: pd.DataFrame
    id: str
    targets: list[str]
    kinds: dict[str, Kind] = field(default_factory=dict)  # of the columns that steps may use
    unused: dict[str, str] = field(default_factory=dict)  # by models, and why
    joined: set[str] = field(default_factory=set)  # keys, and the columns of side tables

    @cached_property
    def both(self) -> pd.DataFrame:
        """Train's rows, then test's."""
        names = [name for name in self.train if name in self.test]
        return pd.concat([self.train[names], self.test[names]], ignore_index=True)

    @property
    def n_outputs(self) -> int:
        """How many columns one target encoding makes."""
        is_multiclass = self.draft.get("competition.task") == "multiclass"
        return int(self.train[self.targets[0]].nunique()) if is_multiclass else 1

    @property
    def width(self) -> int:
        """How many columns one family of features may add."""
        return min(max(_CELLS // (len(self.train) * self.n_outputs), _NARROWEST), _WIDEST)

    def named(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind.name in kinds]

    def free_name(self, name: str) -> str:
        while name_key(name) in map(name_key, [*self.train.columns, *self.test.columns]):
            name += "_"
        return name

    def derive(self, name: str, expression: str) -> str:
        """Add a column to train, test and the config."""
        train = evaluated(f"competition.columns.{name}", self.train, expression)
        test = evaluated(name, self.test, expression) if len(self.test) else train.iloc[:0]
        return self.add(name, expression, train, test)

    def add(self, name: str, expression: str, train: pd.Series, test: pd.Series) -> str:
        earlier = self.draft.decided["competition"].get("columns", {})
        why = "times, and parts of labels, that the files do not give as such"
        self.draft.decide("competition.columns", earlier | {name: expression}, why)
        self.train[name], self.test[name] = train, test
        vars(self).pop("both", None)
        self.kinds[name] = kind_of(self.both[name], counts_rows=False)
        return name


def as_the_run_reads(draft: Draft, tables: Tables) -> Tables:
    """The run leaves out a nameless first column, unless the config names it."""
    values = draft.get("competition").values()
    named = [name for value in values for name in (value if isinstance(value, list) else [value])]
    train, test = (without_row_labels(table, named) for table in (tables.train, tables.test))
    return replace(tables, train=train, test=test)


def with_given_columns(draft: Draft, tables: Tables) -> Tables:
    """The target may be one of the user's expressions."""
    train = tables.train.copy(deep=False)
    for name, expression in (draft.asked("competition.columns") or {}).items():
        train[name] = evaluated(f"competition.columns.{name}", train, expression)
    return replace(tables, train=train)


def profile_rows(folder: Folder, tables: Tables, id_name: str, targets: list[str]) -> MainTable:
    draft = folder.draft
    values = {k: v for k, v in draft.get("competition").items() if k not in ("files", "read")}
    competition = Competition(**values)
    train, test = (respell(table, [id_name]) for table in (tables.train, tables.test))
    tables = complete_tables(Tables(train, test, tables.sample), competition)
    for key, name in competition.train_columns:
        check_choice(f"competition.{key} (a column of train)", name, tables.train.columns)
    choose_positive(draft, tables, competition)
    rows = MainTable(draft, tables.train, tables.test, id_name, targets)

    roots = [id_name, *targets, competition.weight, competition.train_weight]
    roots += [*competition.margin_columns, draft.asked("cv.column")]
    roots += ancestors(competition.columns, competition.target, rows.train)
    hidden = descendants(competition.columns, filter(None, roots), rows.train, competition.time)
    hidden |= set(competition.drop) - {competition.time, draft.asked("cv.group")}
    hidden |= companions(rows.train.columns)  # They go wherever their own columns go.
    counters = find_counters(competition, rows.train, rows.test)
    shared = [name for name in rows.both if name not in hidden]
    lone = [name for name in rows.train if name not in rows.test and name not in hidden]
    for name in shared:
        if len(rows.test) and rows.test[name].isna().all():
            lone.append(name)
            rows.unused[name] = "empty in test"
        else:
            rows.kinds[name] = kind_of(rows.both[name], name in counters)
    if lone:
        draft.notes.append(f"Left out, because only train has them: {listing(lone)}.")

    if id_name in train and train[id_name].dtype.kind == "M":
        _time_from_id(folder, rows, train[id_name], test[id_name])
    for name, expression in numeric_dates(rows.both[list(rows.kinds)]).items():
        rows.derive(name, expression)
    _join_date_parts(rows)
    return rows


def _time_from_id(folder: Folder, rows: MainTable, train: pd.Series, test: pd.Series) -> None:
    """The run keeps an id as text, so its time needs the SQL that reads it as the reader did."""
    file = rows.draft.get("competition.files.train")
    file = folder.known_as("competition.files.train", file[0] if isinstance(file, list) else file)
    written = respell(folder.with_text([rows.id], file)[0], [rows.id])[[rows.id]]
    name, column = rows.free_name("time"), quoted(rows.id)
    spelled = (f"try_strptime({column}, '{day}{clock}')" for day, clock in product(_DAYS, _CLOCKS))
    for expression in (f"TRY_CAST({column} AS TIMESTAMP)", *spelled):
        times = evaluated("competition.id", written, expression)
        if (times == train[: len(written)].dt.tz_localize(None)).all():
            rows.add(name, expression, train.dt.tz_localize(None), test.dt.tz_localize(None))
            return
    if not rows.draft.is_given("competition.time"):
        raise UserError(
            f"Cannot tell how to read the times in the id {rows.id!r}. Add a column for them to "
            "competition.columns and name it in competition.time, or set competition.time=null."
        )


def _join_date_parts(rows: MainTable) -> None:
    spelled = {name_key(name): name for name in rows.kinds}
    parts = [spelled.get(part, "") for part in ("year", "month", "day")]
    if rows.named("date") or not all(parts):
        return
    numbers = rows.both[parts].set_axis(["year", "month", "day"], axis=1)
    are_whole = all(dtype.kind in "iu" for dtype in numbers.dtypes)
    if are_whole and pd.to_datetime(numbers.drop_duplicates(), errors="coerce").notna().all():
        rows.derive(rows.free_name("date"), f"make_date({', '.join(map(quoted, parts))})")
