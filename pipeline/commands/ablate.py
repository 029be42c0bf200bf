"""Measure what each feature group is worth, and write the config that does best."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.errors import listing
from pipeline.evaluation.direction import directed
from pipeline.executors.factory import open_executor
from pipeline.executors.local import Executor
from pipeline.experiment import prepare
from pipeline.featurize.dataset import Dataset
from pipeline.models.stage import check_model, validate_model
from pipeline.progress import progress_bar
from pipeline.report.charts import intervals
from pipeline.search.ablation import Ablator, Effect, Selection
from pipeline.search.results import Findings, SearchResult, publish
from pipeline.search.subject import SearchedModel
from pipeline.settings import Settings
from pipeline.store import choose_output_dir

_HELD_OUT = "the groups that the same selection takes on the other folds"
_METHODS = {
    "drop": "each group dropped in turn",
    "add": "each group added in turn",
    "greedy": "groups added greedily, and then those that added nothing",
}


def main(settings: Settings) -> SearchResult:
    folder = choose_output_dir(settings)
    SearchedModel.of(settings)  # Mistakes show before any data is read.
    with progress_bar() as bar, open_executor(settings) as executor:
        experiment = prepare(settings, bar.start_stage)
        subject = SearchedModel.of(directed(settings, experiment.scorer.metric))
        data = experiment.dataset(subject.spec.groups)
        check_model(subject.name, subject.spec, data)

        def validate(part: Dataset, label: str, where: Executor) -> list[np.ndarray]:
            on_round = where.follow(bar, f"{subject.name}: {label}")
            spec = replace(subject.spec, groups=list(part.features.blocks))
            return validate_model(spec, part, experiment.cache, on_round, where)

        ablator = Ablator(data, experiment.scorer, validate, settings.seed, executor)
        selection = ablator.select(settings.ablate)
        current = ablator.score(ablator.everything)
        best = ablator.score(ablator.everything - set(selection.without))
        notes = _notes(ablator, selection, experiment.scorer.metric.maximize)
        scores = (current, best, ablator.held_out_score(settings.ablate))

    table = _table(selection.effects)
    title = (
        f"{settings.competition.name}: CV {settings.competition.metric} of {subject.name}, "
        f"{_METHODS[settings.ablate.method]}"
    )
    chart = intervals(*(table[name] for name in ("group", "difference", "low", "high")))
    findings = Findings("ablation", title, table, notes, chart, table, scores, _HELD_OUT)
    winner = replace(settings, without=[*settings.without, *selection.without])
    return publish(folder, findings, winner, f"{settings.competition.name}_ablated")


def _table(effects: list[Effect]) -> pd.DataFrame:
    return pd.DataFrame(
        [(e.group, e.score_with, e.score_without, *e.difference, e.verdict) for e in effects],
        columns=["group", "with", "without", "difference", "low", "high", "verdict"],
    )


def _notes(ablator: Ablator, selection: Selection, maximize: bool) -> list[str]:
    everything, without = ablator.everything, selection.without
    notes = [
        f"The difference is with minus without, and {'higher' if maximize else 'lower'} is better. "
        "The 95% intervals allow for the number of groups compared."
    ]
    if artefacts := [effect.group for effect in selection.effects if effect.is_artefact]:
        notes.append(f"Noise, as the same columns did as well when shuffled: {listing(artefacts)}.")
    if selection.rejected:
        notes.append(
            f"Leaving out all of {listing(selection.rejected)} is worse than keeping them."
        )
    if not without:
        return [*notes, f"The winning config keeps every group: {ablator.score(everything):.5f}."]
    rest = everything - set(without)
    mean, low, high = ablator.difference(rest, everything)
    return [
        *notes,
        f"The winning config leaves out {listing(without, len(without))}: {ablator.score(rest):.5f}"
        f" against {ablator.score(everything):.5f}, or {mean:+.5f} ({low:+.5f} to {high:+.5f}).",
    ]
