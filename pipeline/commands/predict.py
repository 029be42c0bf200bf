"""Scores new raw files with a stored run's models, features included. Nothing is retrained."""

import json
import logging
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.blend.stage import blend_new_rows
from pipeline.data.column_names import respell, spelling_of
from pipeline.data.derived_columns import keyed_sample
from pipeline.data.load import checked_tables, data_folder
from pipeline.data.tables import Tables
from pipeline.data.timeline import read_timeline
from pipeline.errors import UserError, check_choice
from pipeline.experiment import Experiment, prepare
from pipeline.featurize.blocks import FeatureSet
from pipeline.models.stored import load_stored_model
from pipeline.progress import ProgressBar, progress_bar
from pipeline.report.terminal import show
from pipeline.serving.checks import check_reach, check_unchanged, conformed
from pipeline.serving.refresh import places_in
from pipeline.serving.tables import has_loader, new_tables, training_tables
from pipeline.settings import Settings
from pipeline.store import StoredRun, choose_output_dir, whole_folder, write_submission
from pipeline.store.reading import named_run
from pipeline.submission import make_submission, plan_submission

logger = logging.getLogger(__name__)


class Prediction(NamedTuple):
    """What `command=predict` made.

    Attributes:
        output_dir: The folder of submission.csv.
        submission: The predictions for the new rows.
    """

    output_dir: Path
    submission: pd.DataFrame


def main(settings: Settings) -> Prediction:
    place = replace(named_run(settings).settings_for(settings), command="predict")
    output_dir = choose_output_dir(replace(place, output_dir=settings.output_dir))
    return save(submission_of(settings), output_dir)


def save(submission: pd.DataFrame, output_dir: Path) -> Prediction:
    with whole_folder(output_dir) as draft:
        write_submission(submission, draft)
    show(f"Submission: {output_dir / 'submission.csv'}")
    return Prediction(output_dir, submission)


def submission_of(settings: Settings) -> pd.DataFrame:
    stored = named_run(settings)
    if not stored.has_members:
        raise UserError(
            f"{stored.folder} is of format 1, which kept no models. "
            "command=replay with an output_dir makes a copy that has them."
        )
    if stored.borrowed():
        raise UserError(f"{stored.folder} blends other runs' models. Predict with those runs.")
    trained = stored.settings_for(settings)
    modes = {name: table.refresh for name, table in settings.tables.items() if table.refresh}
    for name in modes:
        check_choice("tables (those of the run)", name, trained.tables)
    folder = None if settings.data_dir is None else data_folder(settings).resolve()

    with chdir(stored.working_dir), progress_bar() as bar:
        bar.start_stage("load")
        found = training_tables(stored, trained, folder)
        test = stored.test() if stored.manifest["test_rows"] else found.train.iloc[:0]
        old = Tables(found.train, test, side=found.side)
        if folder is None and has_loader(trained):
            new = replace(found, test_target=None)
        else:
            new = new_tables(old, trained, folder or data_folder(trained), modes)
        old, new = (checked_tables(each, trained.competition) for each in (old, new))
        if not len(new.test):
            raise UserError("There is no test row to predict.")
        return _submission(stored, prepare(trained, bar.start_stage, old), new, bar)


def _submission(stored: StoredRun, then: Experiment, new: Tables, bar: ProgressBar) -> pd.DataFrame:
    settings, members = then.settings, stored.members()
    if new.sample is None:
        new = replace(new, sample=_sample(stored, then, new.test))
    layout = plan_submission(new, settings.competition, then.target)
    groups = list(stored.manifest["feature_hashes"])
    # A search is not repeated, since a later release might choose other features.
    if (winners := stored.folder / "discovered.json").exists():
        then.featurizer.recalled = json.loads(winners.read_text(encoding="utf-8"))
    trained = then.dataset(groups)
    models = {
        name: load_stored_model(stored.folder / f"models/{n}") for n, name in enumerate(members)
    }
    check_unchanged(stored, trained, models)

    now, places = _extended(then, new, bar)
    now.featurizer.recalled = then.featurizer.recalled
    data = now.dataset(groups)
    data = replace(data, features=conformed(data.features, trained.features))
    if then.plan.origins is not None:
        _check_forecast(then, now, data.features)
    predicted = {}
    for name, model in models.items():
        bar.start_stage(f"model {name}")
        predicted[name] = model.predict(data, settings.threads)[places]
    bar.start_stage("blend")
    method = stored.metrics["blend"]["method"]
    final = blend_new_rows(members, predicted, method, stored.final(), then.scorer, settings)
    return make_submission(layout, layout.test_ids, final)


def _extended(then: Experiment, new: Tables, bar: ProgressBar) -> tuple[Experiment, np.ndarray]:
    """With the new rows after the run's test rows, and the place of each in that test table.

    A row that the run already had is not added again, or windows would count it twice.
    """
    old = then.tables.test
    if not len(old):
        old = new.test.iloc[:0]
    places = places_in(old, new.test)
    added = new.test[places < 0]
    places[places < 0] = len(old) + np.arange(len(added))
    if then.plan.origins is not None:
        clock = read_timeline(new, then.settings.competition)
        if (clock.test_time <= clock.train_time.max()).any():
            raise UserError("The rows of a forecast must lie wholly after train.")
    test = pd.concat([old, added], ignore_index=True) if len(added) else old
    tables = Tables(new.train, test, side=new.side)
    return prepare(then.settings, bar.start_stage, tables, len(added)), places


def _check_forecast(then: Experiment, now: Experiment, features: FeatureSet) -> None:
    """Rows beyond the run's own test rows need what the furthest rows of train had."""
    old, new = (read_timeline(each.tables, then.settings.competition) for each in (then, now))
    if not new.test_time.max() <= old.test_time.max():
        times = old.train_time.iloc[then.plan.rows]
        is_last = (times == times.max()).to_numpy()
        origins = np.asarray(then.plan.origins)[: len(times)]
        is_furthest = is_last & (origins == origins[is_last].min())
        check_reach(features, is_furthest, (new.test_time == new.test_time.max()).to_numpy())
        logger.warning("Some rows lie further ahead than the run's own test rows did.")


def _sample(stored: StoredRun, then: Experiment, test: pd.DataFrame) -> pd.DataFrame | None:
    """The stored submission's columns; and its order, for the same ids."""
    if (old := stored.submission()) is None:
        return None
    competition = then.settings.competition
    old = keyed_sample(old, then.tables.test, competition)
    ids = spelling_of(competition.id, old.columns)
    if set(old[ids]) == set(test[competition.id]):
        return old
    sample = respell(test, old.columns).filter(old.columns)
    for name in old.columns.difference(sample.columns):  # Its values show how to spell a label.
        sample[name] = pd.Series(np.resize(old[name].unique(), len(sample)), dtype="str")
    sample = sample[old.columns]
    sample.attrs = old.attrs
    return sample
