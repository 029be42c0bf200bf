"""A run from end to end: load, folds, features, models, blend, submit."""

import logging
from collections.abc import Mapping
from typing import Any

from pipeline.blend import blend_members
from pipeline.display import progress_bar, show_scores
from pipeline.experiment import prepare
from pipeline.manifest import make_manifest
from pipeline.models import check_model, choose_models, train_model
from pipeline.scores import Score
from pipeline.settings import Settings
from pipeline.store import RunResult, choose_output_dir, save_run
from pipeline.submission import make_submission

logger = logging.getLogger(__name__)


def main(settings: Settings) -> RunResult:
    """Every mistake that can be found without training is found before it."""
    output_dir = choose_output_dir(settings)
    recipes = choose_models(settings)

    with progress_bar() as bar:
        if settings.is_synthetic:
            logger.warning("SYNTHETIC data: the scores say nothing about the real competition.")
        experiment = prepare(settings, bar.start_stage)
        tables, plan, layout = experiment.tables, experiment.plan, experiment.layout
        data = experiment.dataset(group for recipe in recipes.values() for group in recipe.groups)
        for name, recipe in recipes.items():
            check_model(name, recipe, data)

        members = {}
        for name, recipe in recipes.items():
            bar.start_stage(f"model {name}")
            members[name] = train_model(name, recipe, data, experiment.cache, bar.show_round)

        bar.start_stage("blend")
        predictions = {name: member.predictions for name, member in members.items()}
        final = blend_members(predictions, experiment.scorer, settings).predictions
        model_scores = {name: experiment.scorer(each) for name, each in predictions.items()}
        final_score = experiment.scorer(final)

        bar.start_stage("submit")
        oof = layout.name_columns(plan.out_of_fold(final.valid, len(tables.train)))
        oof.insert(0, "fold", plan.fold_of_each_row(len(oof)))
        oof.attrs["data"] = settings.data  # saved in the Parquet file's metadata
        run = RunResult(
            output_dir=output_dir,
            submission=make_submission(layout, layout.test_ids, final.test),
            oof=oof,
            metrics=_metrics(settings, model_scores, final_score),
            manifest=make_manifest(settings, tables, plan.folds),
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
