"""A run from end to end: load, folds, features, models, blend, submit."""

import logging
from collections.abc import Mapping
from typing import Any

from pipeline.blend import blend_predictions
from pipeline.display import progress_bar, show_scores
from pipeline.featurize import build_features
from pipeline.folds import fold_of_each_row, make_folds
from pipeline.load import load_tables
from pipeline.manifest import make_manifest
from pipeline.models import Dataset, check_model, train_model
from pipeline.parameters import model_params
from pipeline.scores import Score, Scorer, find_metric
from pipeline.settings import Settings
from pipeline.store import RunResult, choose_output_dir, save_run
from pipeline.submission import make_submission, plan_submission
from pipeline.target import read_margins, read_targets

logger = logging.getLogger(__name__)


def run_stages(settings: Settings) -> RunResult:
    """Every mistake that can be found without training is found before it."""
    competition = settings.competition
    output_dir = choose_output_dir(settings)
    metric = find_metric(competition.metric)
    params = {name: model_params(settings, name) for name in settings.model}

    with progress_bar() as bar:
        if settings.is_synthetic:
            logger.warning("SYNTHETIC data: the scores say nothing about the real competition.")

        bar.start_stage("load")
        tables = load_tables(settings)
        target, test_target = read_targets(tables, competition)
        margins = read_margins(tables, competition, target)
        layout = plan_submission(tables, competition, target)

        bar.start_stage("folds")
        times = tables.train[competition.time] if competition.time else None
        folds = make_folds(settings.cv, target, times, settings.seed)
        scorer = Scorer(metric, target, folds, test_target)
        scorer.check()

        bar.start_stage("features")
        features = build_features(tables, competition, settings.features)
        dataset = Dataset(features, target, folds, *margins)
        for name, model in settings.model.items():
            check_model(name, model.learner, params[name], dataset)

        members = {}
        for name, model in settings.model.items():
            bar.start_stage(f"model {name}")
            members[name] = train_model(name, model.learner, params[name], dataset, bar.show_round)

        bar.start_stage("blend")
        final = blend_predictions(members.values(), settings.blend)
        model_scores = {name: scorer(member) for name, member in members.items()}
        final_score = scorer(final)

        bar.start_stage("submit")
        oof = layout.name_columns(final.oof)
        oof.insert(0, "fold", fold_of_each_row(folds, len(oof)))
        oof.attrs["data"] = settings.data  # saved in the Parquet file's metadata
        run = RunResult(
            output_dir=output_dir,
            submission=make_submission(layout, tables.test[competition.id], final.test),
            oof=oof,
            metrics=_metrics(settings, model_scores, final_score),
            manifest=make_manifest(settings, tables, folds),
            settings=settings,
        )
        save_run(run)

    show_scores(settings, model_scores, final_score, output_dir)
    return run


def _metrics(settings: Settings, models: Mapping[str, Score], final: Score) -> dict[str, Any]:
    metrics = {
        "competition": settings.competition.name,
        "data": settings.data,
        "metric": settings.competition.metric,
        "cv_score": final.cv,
        "fold_scores": final.folds,
        "models": {name: score.cv for name, score in models.items()},
    }
    return metrics if final.test is None else metrics | {"test_score": final.test}
