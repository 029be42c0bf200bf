"""Search for a model's parameters, and write them as a model config."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from pipeline.evaluation.direction import directed
from pipeline.evaluation.scores import Scorer
from pipeline.experiment import prepare
from pipeline.progress import progress_bar
from pipeline.report.charts import plot
from pipeline.search.results import Findings, SearchResult, publish
from pipeline.search.subject import SearchedModel
from pipeline.search.tuning import Tuner
from pipeline.search.tuning_plan import TuningPlan
from pipeline.settings import Settings
from pipeline.store import choose_output_dir

_SHOWN = 10  # trials, in the terminal
_OUTCOME = ["trial", "state", "score", "rounds", "seconds"]
_HELD_OUT = "the trial that clearly leads on the other folds, or else with the current config"


def main(settings: Settings) -> SearchResult:
    folder = choose_output_dir(settings)
    TuningPlan.of(
        SearchedModel.of(settings), settings.tune
    )  # Mistakes show before any data is read.
    with progress_bar() as bar:
        experiment = prepare(settings, bar.start_stage)
        subject = SearchedModel.of(directed(settings, experiment.scorer.metric))
        search = TuningPlan.of(subject, settings.tune)
        data = experiment.dataset(subject.spec.groups)
        search.check(data)
        tuner = Tuner(search, experiment, data, bar)
        tuner.run()

    scorer, metric = experiment.scorer, settings.competition.metric
    table = _table(tuner, search).sort_values(
        "score", ascending=not scorer.metric.maximize, kind="stable", ignore_index=True
    )
    scored = table.dropna(subset="score")
    chart = plot({metric: (scored["trial"], scored["score"])}, "trial", f"CV {metric}", False)
    title = f"{settings.competition.name}: CV {metric} of {subject.name}, the best trials first"
    current, best = (float(table.set_index("trial")["score"][n]) for n in (0, tuner.best))
    scores, brief = (current, best, tuner.held_out_score()), table[_OUTCOME].head(_SHOWN)
    notes = _notes(tuner, search, scorer)
    findings = Findings("trials", title, table, notes, chart, brief, scores, _HELD_OUT)

    layers = [search.fixed, tuner.trials[tuner.best].params] if tuner.best else []
    name = f"{subject.name.removesuffix('_tuned')}_tuned"
    winner = replace(settings, model={name: subject.with_params(*layers).model})
    return publish(folder, findings, winner, name)


def _table(tuner: Tuner, search: TuningPlan) -> pd.DataFrame:
    rows = [
        (number, each.state if number else "current", each.score, each.rounds, each.seconds)
        for number, each in enumerate(tuner.trials)
    ]
    table = pd.DataFrame(rows, columns=_OUTCOME).astype({"rounds": "Int64"})
    for name in search.space:
        values = pd.Series([each.params.get(name) for each in tuner.trials], dtype=object)
        table[f"{name} (parameter)" if name in _OUTCOME else name] = values
    if any(errors := [each.error for each in tuner.trials]):
        table["error"] = errors
    return table


def _notes(tuner: Tuner, search: TuningPlan, scorer: Scorer) -> list[str]:
    current, *tried = tuner.trials
    states = Counter(each.state for each in tried)
    counts = ", ".join(f"{states[state]} {state}" for state in ("complete", "pruned", "failed"))
    notes = [f"{len(tried)} of {search.trials} trials: {counts}. Trial 0 is the current config."]
    if len(tried) < search.trials:
        notes.append("The time budget ended the search. Run it again to go on from here.")
    if not tuner.best:
        return [*notes, f"No trial beat the current config's {current.score:.5f}, so that wins."]
    best = tuner.trials[tuner.best]
    difference = tuner.candidates.difference(tuner.best, 0)
    doubt = ", which may be noise" if difference.verdict(scorer.metric.maximize) == "noise" else ""
    mean, low, high = difference
    return [
        *notes,
        f"Trial {tuner.best} wins: {', '.join(f'{k}={v}' for k, v in best.params.items())}.",
        f"It scores {best.score:.5f} against {current.score:.5f}, "
        f"or {mean:+.5f} ({low:+.5f} to {high:+.5f}){doubt}.",
    ]
