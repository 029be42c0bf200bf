"""A run from end to end: load, folds, features, models, blend, submit, report."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from boosting import Params
from boosting.training.rehearsal import rehearsing
from pipeline.blend.stage import blend_models
from pipeline.cache.fingerprints import digest
from pipeline.data.load import checked_tables, raw_tables
from pipeline.data.tables import Tables
from pipeline.errors import UserError
from pipeline.evaluation.direction import directed
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import find_metric
from pipeline.executors.factory import open_executor
from pipeline.executors.local import Executor
from pipeline.experiment import Experiment, prepare
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import ModelSpec
from pipeline.models.race import Race
from pipeline.models.specs import MAIN_MODEL, choose_models, chosen_preset
from pipeline.models.stage import TrainedModel, check_model, suitable_models, train_model
from pipeline.outcome import Outcome
from pipeline.progress import ProgressBar, progress_bar
from pipeline.report.run import run_page, show_scores
from pipeline.settings import Settings
from pipeline.store import RunResult, StoredRun, choose_output_dir, find_runs, open_run, save_run
from pipeline.store.folders import in_use
from pipeline.store.manifest import Manifest, changes, config_hash, is_fully_recorded, make_manifest
from pipeline.store.stored_members import stored_members

logger = logging.getLogger(__name__)

_SCORES = ("cv_score", "fold_scores", "test_score", "maximize")


def main(settings: Settings, in_sweep: bool = False) -> RunResult:
    """Every mistake that can be found without training is found before it."""
    earlier = _runs_of_this_config(settings, in_sweep)
    if not earlier:
        choose_output_dir(settings)
    find_metric(settings.competition.metric)
    specs = choose_models(settings) if settings.blend.train else {}

    with rehearsing(_local_fits(settings, specs.values())), progress_bar() as bar:
        experiment, raw, manifest = start(settings, bar)
        alike = [run for run in earlier if not changes(run.manifest, manifest)]
        same = alike[0] if alike and is_fully_recorded(settings) else None
        if same is None:
            if not alike:
                choose_output_dir(settings)
            outcome = train(experiment, raw, stored_members(experiment.settings, manifest), bar)
            same = _with_same_outcome(alike, outcome)
        if same is None:
            bar.start_stage("submit")
            result = finish(outcome, manifest, choose_output_dir(settings))
        else:
            logger.warning("Already finished, with the same config, data and code: %s", same.folder)
            result = _result_of(same, experiment.settings)
    show_scores(result)
    return result


def start(settings: Settings, bar: ProgressBar) -> tuple[Experiment, Tables, Manifest]:
    """The experiment, the tables as they were read, and the manifest."""
    if settings.is_synthetic:
        logger.warning("SYNTHETIC data: the scores say nothing about the real competition.")
    bar.start_stage("load")
    raw = raw_tables(settings)
    experiment = prepare(settings, bar.start_stage, checked_tables(raw, settings.competition))
    return experiment, raw, make_manifest(settings, experiment, raw)


def train(
    experiment: Experiment, raw: Tables, borrowed: Mapping[str, Predictions], bar: ProgressBar
) -> Outcome:
    settings = experiment.settings
    is_trained = settings.blend.train
    data, members, left_out = _train_members(experiment, bar) if is_trained else (None, {}, {})

    bar.start_stage("blend")
    predictions = {name: member.predictions for name, member in members.items()} | dict(borrowed)
    blended = blend_models(predictions, experiment.scorer, settings)
    timings = bar.timings()
    return Outcome(experiment, raw.test, data, members, predictions, blended, timings, left_out)


def finish(outcome: Outcome, manifest: Manifest, output_dir: Path) -> RunResult:
    is_inside = output_dir.is_relative_to(Path.cwd())
    sample = outcome.experiment.tables.sample
    manifest = manifest | {
        "folder_in_working_dir": str(output_dir.relative_to(Path.cwd())) if is_inside else None,
        "feature_hashes": outcome.feature_hashes,
        "sample_columns": None if sample is None else list(sample.columns),
    }
    results = outcome.submission, outcome.oof, outcome.metrics
    run = RunResult(output_dir, *results, manifest, outcome.experiment.settings)
    save_run(run, outcome, run_page(outcome, manifest))
    return run


def _train_members(
    experiment: Experiment, bar: ProgressBar
) -> tuple[Dataset, dict[str, TrainedModel], dict[str, str]]:
    """The data, the models, and why a preset has left anything out."""

    def train_all(names: list[str], pruned: Dataset) -> dict[str, TrainedModel]:
        def train_one(name: str, part: Executor) -> TrainedModel:
            on_round = part.follow(bar, f"model {name}")
            own = pruned if name == MAIN_MODEL or specs[name].is_raced else data
            return train_model(name, specs[name], own, experiment.cache, on_round, part)

        return dict(zip(names, executor.map(train_one, names), strict=True))

    settings = directed(experiment.settings, experiment.scorer.metric)
    specs, work = choose_models(settings), None if settings.model else chosen_preset(settings).work
    with open_executor(settings) as executor:
        data = experiment.dataset(group for spec in specs.values() for group in spec.groups)
        specs = suitable_models(specs, data)
        for name, spec in specs.items():
            check_model(name, spec, data)
        if work is None:
            return data, train_all(list(specs), data), {}
        stage = experiment.cache, executor, bar.start_stage
        race = Race(work, specs[MAIN_MODEL], data, experiment.scorer, *stage)
        race.drop_harmful(settings.optional)
        raced = {name: spec for name, spec in specs.items() if spec.is_raced}
        members = train_all([name for name in specs if name not in raced], race.data)
        admitted = race.admit(raced, members[MAIN_MODEL].rounds)
        return data, members | train_all(admitted, race.data), race.left_out


def _local_fits(settings: Settings, specs: Iterable[ModelSpec]) -> Iterator[Params]:
    """Those of the engine in this process, if a spare core can compile for them."""
    if settings.executor.name == "local" and settings.threads > 1:
        for spec in specs:
            if spec.learner.name == "boosting":
                with suppress(ValueError):  # `check_model` will say what is wrong.
                    yield Params.parse(spec.params)


def _runs_of_this_config(settings: Settings, in_sweep: bool) -> list[StoredRun]:
    """Those that would stand for this one, if their data and code proved the same."""
    runs: Iterable[StoredRun] = []
    folder = Path(settings.output_dir or ".").expanduser().resolve()
    if settings.blend.runs:  # What it draws on may have changed.
        return []
    if settings.output_dir is None:
        runs = find_runs(settings) if in_sweep else []
    elif (folder / "manifest.json").exists():
        try:
            runs = [open_run(folder)]
        except UserError as error:
            raise in_use(folder) from error
    return [run for run in runs if run.manifest.get("config_hash") == config_hash(settings)]


def _with_same_outcome(runs: Iterable[StoredRun], outcome: Outcome) -> StoredRun | None:
    """For a config whose code may read anything, so that only its results can tell."""
    for run in runs:
        if (
            run.manifest["feature_hashes"] == outcome.feature_hashes
            and all(run.metrics.get(key) == outcome.metrics.get(key) for key in _SCORES)
            and digest(run.members(), run.final().test)
            == digest(outcome.predictions, outcome.blended.predictions.test)
        ):
            return run
    return None


def _result_of(run: StoredRun, settings: Settings) -> RunResult:
    submission = run.submission()
    if submission is not None and not run.manifest["submits_labels"]:
        submission = submission.astype(dict.fromkeys(run.manifest["outputs"], float))
    return RunResult(run.folder, submission, run.oof(), run.metrics, run.manifest, settings)
