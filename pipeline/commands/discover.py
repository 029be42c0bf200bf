"""Search for features, and write those that help as ordinary steps of a config."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.discovery.candidates import Candidate, Formula, Offered
from pipeline.errors import listing
from pipeline.evaluation.comparison import Candidates
from pipeline.evaluation.direction import directed
from pipeline.evaluation.nested_selection import unless_luck
from pipeline.executors.factory import open_executor
from pipeline.experiment import prepare
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import ModelSpec
from pipeline.models.stage import TrainedModel, check_model, train_model
from pipeline.progress import progress_bar
from pipeline.report.charts import bars
from pipeline.search.discovery import Discovered, Discoverer, without_searches
from pipeline.search.results import Findings, SearchResult, publish
from pipeline.search.subject import SearchedModel
from pipeline.settings import Settings
from pipeline.store import choose_output_dir

_SHOWN = 12  # features, in the terminal
_CHARTED = 30
_HELD_OUT = "the columns that the same search chooses on that fold's training rows"


def main(given: Settings) -> SearchResult:
    folder, settings = choose_output_dir(given), without_searches(given)
    SearchedModel.of(settings)  # Mistakes show before any data is read.
    with progress_bar() as bar, open_executor(settings) as executor:
        experiment = prepare(settings, bar.start_stage)
        scorer, trained = experiment.scorer, dict[str, TrainedModel]()
        subject = SearchedModel.of(directed(experiment.settings, scorer.metric))
        data = experiment.dataset(subject.spec.groups)
        check_model(subject.name, subject.spec, data)
        discoverer = Discoverer(experiment, subject.spec.groups)

        def train(label: str, spec: ModelSpec, part: Dataset) -> None:
            on_round = executor.follow(bar, f"{subject.name}: {label}")
            spec = replace(spec, groups=list(part.features.blocks))
            trained[label] = train_model(
                subject.name, spec, part, experiment.cache, on_round, executor
            )

        bar.start_stage("search")
        *folds, final = discoverer.results
        train("current", subject.spec, data)
        trained["held out"] = trained["winner"] = trained["current"]
        if any(each.found or each.dropped for each in folds):
            train("held out", subject.spec, discoverer.held_out(data))
        scores = Candidates[str](scorer, lambda name: trained[name].predictions.valid)
        scored = list(range(len(experiment.plan.folds)))
        is_confirmed = unless_luck(scores, "held out", "current", scored) == "held out"
        changes = discoverer.changes(is_confirmed)
        winner, groups = discoverer.winner(changes), subject.spec.groups
        if is_changed := is_confirmed and bool(
            changes
        ):  # By way of the config, so that it is what a run will do.
            again = prepare(winner, bar.start_stage, experiment.tables)
            train("winner", subject.spec, again.dataset([*groups, *changes.get("features", [])]))

    table = _table(final, folds, trained["winner"].importance, f"{discoverer.name}_")
    if not is_confirmed:  # No model has had them.
        table["importance"] = np.nan
    notes = _notes(final, len(folds), scores, scorer.metric.maximize)
    if not is_changed:
        unused = f" It has the new features, but `without` lists {discoverer.name}."
        cause = "That is no clear gain" if final.found or final.dropped else "Nothing was kept"
        notes.append(
            f"{cause}, so the winning config trains as before.{unused * bool(final.found)}"
        )
    if settings.features != given.features:
        advice = "" if is_changed else " You may do better to keep the config that you have."
        left_out = "The config's own step `discover` is left out, of every score and the winner."
        notes.append(left_out + advice)
    if is_confirmed and final.found and discoverer.name not in SearchedModel.of(winner).spec.groups:
        notes.append(f"The preset lists its model's groups, so add {discoverer.name} to them.")
    title = f"{settings.competition.name}: features for {subject.name}"
    title += ", the most used first" * is_changed
    used = table[table["importance"] > 0].head(_CHARTED)
    chart = bars(dict(zip(used["feature"], used["importance"], strict=True)))
    expected = "held out" if is_changed else "current"
    values = scores.score("current"), scores.score("winner"), scores.score(expected)
    brief = table.head(_SHOWN) if is_changed else table.head(_SHOWN).drop(columns="importance")
    choice = _HELD_OUT if is_changed else "the current columns, as the winner has no others"
    findings = Findings("features", title, table, notes, chart, brief, values, choice, changes)
    return publish(folder, findings, winner, f"{settings.competition.name}_discovered")


def _table(
    final: Discovered, folds: list[Discovered], importance: Mapping[str, float], prefix: str
) -> pd.DataFrame:
    def share(candidate: Candidate) -> float:
        """A target encoding has a column for each class."""
        name = prefix + candidate.name
        by_class = (value for key, value in importance.items() if key.startswith(f"{name}_"))
        is_encoding = _step(candidate) == "target_encode"
        return importance.get(name, sum(by_class) if is_encoding else 0.0)

    rows = [
        (each.name, _step(each), share(each), sum(each in fold.found for fold in folds))
        for each in final.found
    ]
    rows.sort(key=lambda row: -row[2])
    rows += [(n, "dropped", np.nan, sum(n in f.dropped for f in folds)) for n in final.dropped]
    table = pd.DataFrame(rows, columns=["feature", "step", "importance", "folds"])
    return table.astype({"importance": float, "folds": int})


def _step(candidate: Candidate) -> str:
    if isinstance(candidate, Offered):
        return "offered"
    return "derive" if isinstance(candidate, Formula) else candidate.step


def _notes(final: Discovered, n_folds: int, scores: Candidates[str], maximize: bool) -> list[str]:
    mean, low, high = scores.difference("held out", "current")
    dropped = f", and drops {listing(final.dropped)}" if final.dropped else ""
    more = f" A terminal shows the first {_SHOWN}." * (
        len(final.found) + len(final.dropped) > _SHOWN
    )
    return [
        f"The search on all rows screened {final.screened:,} candidates. It keeps "
        f"{len(final.found)}{dropped}.{more} `folds` says in how many of the {n_folds} folds "
        "the fold's own search made the same choice.",
        f"Held out, searching changes the CV score by {mean:+.5f} ({low:+.5f} to {high:+.5f}), "
        f"where {'higher' if maximize else 'lower'} is better.",
    ]
