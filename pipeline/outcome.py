"""What the stages of a run made, and the scores and tables that follow from it."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import pandas as pd

from pipeline.blend.stage import Blended
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import Score
from pipeline.experiment import Experiment
from pipeline.featurize.dataset import Dataset
from pipeline.models.stage import TrainedModel
from pipeline.run_metrics import CVScores, ModelDetails, RunMetrics, StepDetails
from pipeline.submission import make_submission


@dataclass(frozen=True, eq=False)
class Outcome:
    experiment: Experiment
    raw_test: pd.DataFrame
    data: Dataset | None  # None where only stored runs were blended
    members: dict[str, TrainedModel]
    predictions: dict[str, Predictions]  # of the members, and then of stored runs' models
    blended: Blended
    timings: dict[str, float]  # by stage
    left_out: dict[str, str]  # When a preset dropped each of these models or feature groups.

    @cached_property
    def metrics(self) -> RunMetrics:
        settings, scorer = self.experiment.settings, self.experiment.scorer
        scores = {name: scorer(each) for name, each in self.predictions.items()}
        notes = self.data.features.notes if self.data else []
        # A model from the cache counts with the time that it once took.
        others = sum(time for stage, time in self.timings.items() if not stage.startswith("model "))
        return {
            "competition": settings.competition.name,
            "data": settings.data,
            "metric": settings.competition.metric,
            "maximize": bool(scorer.metric.maximize),
            **_scores(scorer(self.blended.predictions)),
            "n_folds": len(scorer.plan.folds),
            "scored_folds": [list(part) for part in scorer.parts()],
            "fold_mismatches": list(map(str, self.experiment.mismatches)),
            "naive_score": scorer.naive(self.data.scale.baseline if self.data else None),
            "seconds": others + sum(member.seconds for member in self.members.values()),
            "models": {name: score.cv for name, score in scores.items()},
            "model_details": {name: self._details(name, score) for name, score in scores.items()},
            "blend": {
                "method": self.blended.method,
                "weights": {name: float(each) for name, each in self.blended.weights.items()},
                "threshold": self.blended.threshold,
            },
            "left_out": self.left_out,
            "feature_steps": [cast(StepDetails, note._asdict()) for note in notes],
            "timings": dict(self.timings),
        }

    @property
    def feature_hashes(self) -> dict[str, str]:
        blocks = self.data.features.blocks if self.data else {}
        return {name: block.digest for name, block in blocks.items()}

    @cached_property
    def submission(self) -> pd.DataFrame | None:
        if not len(self.experiment.tables.test):
            return None
        layout = self.experiment.layout
        return make_submission(layout, layout.test_ids, self.blended.predictions.test)

    @cached_property
    def oof(self) -> pd.DataFrame:
        plan, n_train = self.experiment.plan, len(self.experiment.tables.train)
        final = plan.out_of_fold(self.blended.predictions.valid, n_train)
        oof = self.experiment.layout.name_columns(final)
        if labels := self.experiment.layout.labels:
            oof = oof.apply(pd.Series.map, args=(_as_pandas_reads(labels),))
        oof.insert(0, "fold", plan.fold_of_each_row(n_train))
        oof.attrs["data"] = self.experiment.settings.data  # saved in the Parquet file's metadata
        return oof

    def _details(self, name: str, score: Score) -> ModelDetails:
        if (model := self.members.get(name)) is None:
            return {**_scores(score), "borrowed": True}
        seconds, rounds = model.seconds, model.rounds
        return {**_scores(score), "seconds": seconds, "rounds": rounds, "borrowed": False}


def _as_pandas_reads(labels: list[str]) -> dict[str, object]:
    """Labels are kept as text, but should compare equal to train's numbers or booleans."""
    read = pd.read_csv(io.StringIO(pd.Series(labels).to_csv(index=False))).iloc[:, 0]
    is_typed = read.dtype.kind in "biuf" and read.nunique() == len(labels)
    return dict(zip(labels, read.tolist() if is_typed else labels, strict=True))


def _scores(score: Score) -> CVScores:
    values = CVScores(
        cv_score=score.cv, fold_scores=score.folds, spread=score.spread, pooled_score=score.pooled
    )
    return values if score.test is None else {**values, "test_score": score.test}
