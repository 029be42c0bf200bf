"""The stages that every command shares: tables, folds and features."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from pipeline.cache.stage_cache import Cache
from pipeline.data.load import load_tables
from pipeline.data.tables import Tables
from pipeline.data.target import Target, read_margins, read_targets, training_weight
from pipeline.data.timeline import read_timeline
from pipeline.evaluation.scores import Scorer, find_metric
from pipeline.featurize.dataset import Dataset, TargetTransform
from pipeline.featurize.main_rows import MainRows
from pipeline.featurize.stage import Featurizer
from pipeline.folds.measured.mismatch import Mismatch
from pipeline.folds.measured.stage import Measurements
from pipeline.folds.stage import FoldPlan, make_plan
from pipeline.settings import Settings
from pipeline.submission import SubmissionLayout, plan_submission

logger = logging.getLogger(__name__)

_SCORING = ("run", "tune", "ablate", "discover")  # the commands that report a CV score


@dataclass(frozen=True, eq=False)
class Experiment:
    settings: Settings
    tables: Tables
    target: Target  # of train's rows
    plan: FoldPlan
    layout: SubmissionLayout
    scorer: Scorer
    cache: Cache
    featurizer: Featurizer
    measurements: Measurements

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        """How the folds fail to stand to each other as test stands to train."""
        return self.measurements.mismatches(self.settings, self.plan)

    def dataset(self, groups: Iterable[str]) -> Dataset:
        """For models that use these feature groups. Only they are computed."""
        competition, rows = self.settings.competition, self.plan.rows
        scale = self.featurizer.target_transform()
        weight = training_weight(self.tables, competition, self.target)
        target = scale.weighted(replace(self.target, weight=weight).take(rows))
        train_margin, test_margin = read_margins(self.tables, competition, self.target)
        return Dataset(
            self.featurizer.features(groups),
            replace(target, values=scale.apply(target.values)),
            self.plan,
            scale,
            None if train_margin is None else train_margin[rows],
            test_margin,
        )


def prepare(
    settings: Settings,
    announce: Callable[[str], None] = lambda _: None,
    tables: Tables | None = None,
    n_new: int = 0,  # The last rows of test came after training, so nothing may depend on them.
) -> Experiment:
    """Finds every mistake that can be found without features. `announce` is told each stage."""
    competition, metric = settings.competition, find_metric(settings.competition.metric)
    if tables is None:
        announce("load")
        tables = load_tables(settings)
    target, test_target = read_targets(tables, competition)
    read_margins(tables, competition, target)
    layout = plan_submission(tables, competition, target)

    announce("folds")
    earlier = replace(tables, test=tables.test.iloc[: len(tables.test) - n_new])
    cache = Cache.of(settings)
    measurements = Measurements(settings, earlier, target, cache)
    settings = measurements.settled()
    plan = make_plan(settings, earlier, target)
    if n_new and plan.origins is not None:  # Every test row is seen from the end of train.
        end = read_timeline(earlier, competition).train_time.nlargest(1).repeat(n_new)
        plan = replace(plan, origins=pd.concat([plan.origins, end], ignore_index=True))
    scorer = Scorer(metric, target.take(plan.rows), plan, test_target).settled(settings)

    # Encodings of the target are means, which suit the scale that models learn on.
    curved = replace(target, values=TargetTransform(competition.transform).apply(target.values))
    featurizer = Featurizer(MainRows(settings, tables, curved, plan, n_new), cache, announce)
    experiment = Experiment(
        settings, tables, target, plan, layout, scorer, cache, featurizer, measurements
    )
    for mismatch in experiment.mismatches if settings.command in _SCORING else []:
        logger.warning("%s", mismatch)
    return experiment
