"""The submit stage: predictions under the sample's columns, ids and order."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from boosting.metrics import Metric, find_built_in
from pipeline.data.classes import scores_labels
from pipeline.data.column_names import spelling_of
from pipeline.data.sample_columns import answer_columns, flags_shown, own_columns
from pipeline.data.tables import Tables
from pipeline.data.target import Target
from pipeline.errors import UserError, listing
from pipeline.settings.competition import Competition

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SubmissionLayout:
    """What a submission looks like. It is known, and checked, before anything is trained."""

    columns: list[str]  # in the sample's order, the id among them
    ids: pd.Series  # in the sample's order, and named as in the sample
    outputs: list[str]  # the name of the one predicted column, or of each class's
    test_ids: pd.Series  # in test's order
    labels: list[str] | None = None  # of the classes, where a label is submitted
    decision_point: float = 0.5  # Above it, the label is the second of two.
    copied: dict[str, pd.Series] = field(default_factory=dict)  # from the sample, like the id
    decides: bool = False  # A class's column then holds 1 where it is chosen, and otherwise 0.

    def name_columns(self, prediction: np.ndarray) -> pd.DataFrame:
        if self.labels is not None:
            labels = pd.array(self.labels, "str").take(self._chosen(prediction), allow_fill=True)
            return pd.DataFrame({self.outputs[0]: labels})
        if self.decides:
            chosen = self._chosen(prediction)[:, None]
            classes = np.arange(len(self.outputs)) if len(self.outputs) > 1 else 1
            prediction = np.where(chosen < 0, np.nan, chosen == classes)
        elif prediction.ndim == 1 and len(self.outputs) == 2:
            prediction = np.column_stack([1 - prediction, prediction])
        frame = pd.DataFrame(prediction, columns=self.outputs)
        return frame[[name for name in self.columns if name in self.outputs]]

    def _chosen(self, prediction: np.ndarray) -> np.ndarray:
        """Each row's class; -1 where it has no prediction."""
        if prediction.ndim == 1:
            return np.where(np.isfinite(prediction), prediction > self.decision_point, -1)
        return np.where(np.isfinite(prediction).all(axis=1), prediction.argmax(axis=1), -1)


def decision_point(metric: Metric | None) -> float:
    """The probability above which the metric counts a row as positive."""
    return 0.5 if metric is None or metric.threshold is None else metric.threshold


def plan_submission(tables: Tables, competition: Competition, target: Target) -> SubmissionLayout:
    classes = [] if target.classes is None else [str(label) for label in target.classes]
    outputs = answer_columns(tables, competition, classes)
    is_label = competition.submit == "label" or (len(outputs) == 1 and len(classes) > 2)
    metric = find_built_in(competition.metric)
    decides = is_label or bool(classes and metric and metric.judges == "decisions")
    if is_label and scores_labels(competition.metric, len(classes)) is False:
        logger.warning(
            "Labels are submitted, but %s scores probabilities, so the submission will not get "
            "the CV score. Check competition.submit and competition.metric.",
            competition.metric,
        )
    labels = None
    if is_label and len(outputs) == 1:
        labels = flags_shown(tables, outputs[0], classes) or classes
    test_ids = tables.test.get(competition.id, pd.Series(name=competition.id, dtype="str"))
    columns, point = [competition.id, *outputs], decision_point(metric)
    layout = SubmissionLayout(columns, test_ids, outputs, test_ids, labels, point, decides=decides)
    if (sample := tables.sample) is None:
        return layout

    ids = sample[spelling_of(competition.id, sample.columns)]
    columns = own_columns(sample, competition)
    copied = [name for name in columns if name != ids.name and name not in outputs]
    if extra := [name for name in copied if spelling_of(name, tables.test.columns) is None]:
        logger.warning("Not predicted, but copied from the sample: %s.", listing(extra))
    return replace(
        layout,
        columns=[name for name in columns if name != sample.attrs.get("added")],
        ids=ids,
        copied={name: _as_text(sample[name]) for name in copied},
    )


def _as_text(column: pd.Series) -> pd.Series:
    """A date would otherwise be written with a time."""
    return column.astype("str") if column.dtype.kind == "M" else column


def make_submission(
    layout: SubmissionLayout, test_ids: pd.Series, prediction: np.ndarray
) -> pd.DataFrame:
    """Match predictions to the sample by id, never by position."""
    by_id = layout.name_columns(prediction).set_axis(test_ids)
    submission = by_id.reindex(layout.ids).reset_index()
    for name, column in layout.copied.items():
        submission[name] = column
    submission = submission[layout.columns]
    check_submission(submission, layout)
    return submission


def check_submission(submission: pd.DataFrame, layout: SubmissionLayout) -> None:
    if list(submission.columns) != layout.columns:
        raise UserError("The submission's columns are not the sample's.")
    if not submission.get(layout.ids.name, layout.ids).equals(layout.ids):
        raise UserError("The submission's ids are not the sample's.")
    predicted = submission[layout.outputs].to_numpy()
    finite = (pd.notna(predicted) if layout.labels else np.isfinite(predicted)).all(axis=1)
    if not finite.all():
        raise UserError(f"There is no finite prediction for ids {listing(layout.ids[~finite], 3)}.")
