"""The searches of `command=discover`: one on all rows, and one inside each fold to score it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from features._core.threads import in_parallel
from pipeline.cache.fingerprints import own_code
from pipeline.discovery.candidates import Candidate, Offered, columns_in
from pipeline.discovery.proposals import Point
from pipeline.discovery.pruning import harmful
from pipeline.discovery.recipes import as_steps
from pipeline.discovery.sample import SearchRows
from pipeline.discovery.search import Search, judge_of
from pipeline.errors import UserError, blaming
from pipeline.experiment import Experiment
from pipeline.featurize.blocks import Block, FoldColumns
from pipeline.featurize.dataset import Dataset
from pipeline.featurize.searching import discover, frame_of, read_families, read_points
from pipeline.settings import Settings
from pipeline.settings.features import RAW_GROUP, SEARCHED_GROUP

_PRUNING_SHARE = 0.25  # of the work
_CONFIDENCE = 1.0  # standard errors: more than the step asks, since one list serves every fold


class Discovered(NamedTuple):
    found: list[Candidate]
    dropped: list[str]  # of the columns that the model had
    screened: int


def without_searches(settings: Settings) -> Settings:
    """The command's winners take the place of any step `discover`."""
    groups = settings.steps.items()
    gone = [name for name, steps in groups if any(s.step == discover.__name__ for s in steps)]
    return replace(
        settings,
        features=settings.features | dict.fromkeys(gone),
        without=[name for name in settings.without if name not in gone],
        optional=[name for name in settings.optional if name not in gone],
        without_columns={n: c for n, c in settings.without_columns.items() if n not in gone},
    )


def _search(
    rows: SearchRows, work: float, families: list[str], points: list[Point], kept: list[str] | None
) -> Discovered | None:
    """`kept` is None where no column may be dropped."""
    pruning = 0 if kept is None else _PRUNING_SHARE * work
    if not (judge := judge_of(rows, work - pruning)):
        return None
    search = Search(judge, work - pruning, families, points)
    found = search.run(_CONFIDENCE)
    bad = [] if kept is None else harmful(judge, found, kept, pruning)
    dropped = [each for each in bad if isinstance(each, str)]
    return Discovered([each for each in found if each not in bad], dropped, search.screened)


@dataclass(eq=False)
class Discoverer:
    experiment: Experiment
    groups: list[str]  # that the model has

    def __post_init__(self) -> None:
        featurizer, options = self.experiment.featurizer, self.experiment.settings.discover
        self._inputs = inputs = featurizer.search_inputs(self.groups)
        with blaming("discover"):
            self._table = inputs.table(options.columns)
            self._points = read_points(self._table, options.coordinates)
            self._families = read_families(options.families)
        splits = [*range(len(self.experiment.plan.validated)), None]
        # The last split's learnt columns serve for all rows, since none holds its own row's label.
        seen = [inputs.seen.of(-1 if split is None else split) for split in splits]
        self._rows = list(map(partial(inputs.guards.search_rows, table=self._table), splits, seen))
        if "offers" in self._families and options.columns is None:
            offers = inputs.offers()
            self._rows = [replace(rows, offers=offers) for rows in self._rows]

    @cached_property
    def results(self) -> list[Discovered]:
        """Of each validated split, and then of all rows."""
        settings = self.experiment.settings
        kept = self._inputs.guards.constrained if settings.discover.drop else None
        arguments = settings.discover.work / len(self._rows), self._families, self._points, kept

        def search(rows: SearchRows) -> Discovered | None:
            key = [own_code(), rows, arguments]
            return self.experiment.cache.get("discover", key, partial(_search, rows, *arguments))

        if (results := in_parallel(search, self._rows))[-1] is None:
            raise UserError(
                f"cannot search {len(self._rows[-1].train):,} rows of {self._table.shape[1]} "
                "usable column(s). It needs at least 200 rows, and enough discover.work.",
                key="command=discover",
            )
        return [each or Discovered([], [], 0) for each in results]

    @cached_property
    def name(self) -> str:
        """Of the new feature group."""
        taken = self.experiment.settings.steps
        names = [SEARCHED_GROUP, *(f"{SEARCHED_GROUP}_{n + 2}" for n in range(len(taken)))]
        return next(name for name in names if name not in taken)

    def held_out(self, data: Dataset) -> Dataset:
        """With the columns that each split's own search has left it."""
        count, first = len(data.plan.splits), self.experiment.featurizer.rows.first_kept
        results = self.results[:count]
        made = [frame_of(each.found, rows) for each, rows in zip(results, self._rows, strict=False)]
        own = [frame.add_prefix(f"{self.name}_") for frame in made]
        new = Block(FoldColumns(own[0].iloc[:, :0], own).take(slice(first, None)))
        features = data.features.without_columns([each.dropped for each in results])
        return replace(data, features=replace(features, blocks=features.blocks | {self.name: new}))

    def steps(self, found: Sequence[Candidate]) -> list[dict[str, Any]]:
        featurizer = self.experiment.featurizer
        used = {name for each in found for name in columns_in(each)}
        columns = {group: featurizer.columns_of(group) for group in self.groups}
        needs = [group for group in columns if group != RAW_GROUP and used & set(columns[group])]
        known = {name for group in (RAW_GROUP, *needs) for name in featurizer.columns_of(group)}
        steps = [
            *self._offering_steps(found),
            *as_steps(found, self._table, f"{self.name}_", known),
        ]
        needs += steps[0].get("needs", [])
        return [steps[0] | {"needs": [*dict.fromkeys(needs)]}, *steps[1:]] if needs else steps

    def _offering_steps(self, found: Sequence[Candidate]) -> Iterator[dict[str, Any]]:
        """Hidden copies of those that offered a winner."""
        featurizer = self.experiment.featurizer
        wanted = [each.name for each in found if isinstance(each, Offered)]
        for group in self.groups if wanted else ():
            for call in featurizer.offering.get(group, []):
                if names := list(featurizer.offered_by(call, group).columns.intersection(wanted)):
                    keep = [name.removeprefix(call.prefix) for name in names]
                    args = call.step.args | ({"keep": keep} if "keep" in call.parameters else {})
                    needs = [*call.step.needs, *[group] * bool(featurizer.calls[group])]
                    step = replace(call.step, args=args, hidden=True, offered=False, needs=needs)
                    yield {
                        name: value for name, value in asdict(step).items() if value or value == ""
                    }

    def changes(self, is_confirmed: bool) -> dict[str, Any]:
        """The keys that the config gains. Winners that may be luck are written, but left out."""
        settings, (found, dropped, _) = self.experiment.settings, self.results[-1]
        changes: dict[str, Any] = {"features": {self.name: self.steps(found)}} if found else {}
        if not is_confirmed:
            return changes | {"without": [*settings.without, self.name]} if found else {}
        unwanted = {group: list(names) for group, names in settings.without_columns.items()}
        for group in self.groups:
            for name in (n for n in self.experiment.featurizer.columns_of(group) if n in dropped):
                unwanted.setdefault(group, []).append(name)
        return changes | {"without_columns": unwanted} if dropped else changes

    def winner(self, changes: dict[str, Any]) -> Settings:
        settings, new = self.experiment.settings, changes.get("features", {})
        # Last, since a group needs only earlier ones.
        features = {n: steps for n, steps in settings.features.items() if n not in new} | new
        models = {
            name: replace(model, groups=model.groups and [*dict.fromkeys([*model.groups, *new])])
            for name, model in settings.model.items()
        }
        changes = changes | {"features": features, "model": models}
        return replace(settings, **changes)
