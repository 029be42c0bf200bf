"""The submit stage: predictions under the sample's columns, ids and order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.errors import UserError, listing
from pipeline.reading.columns import name_key
from pipeline.settings.competition import Competition
from pipeline.tables import Tables
from pipeline.target import Target


@dataclass(frozen=True)
class Layout:
    """What a submission looks like. It is known, and checked, before anything is trained."""

    columns: list[str]  # in the sample's order, the id among them
    ids: pd.Series  # in the sample's order, and named as in the sample
    outputs: list[str]  # the name of each column of a prediction
    test_ids: pd.Series  # in test's order

    def name_columns(self, prediction: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame(prediction, columns=self.outputs)
        return frame[[name for name in self.columns if name != self.ids.name]]


def plan_submission(tables: Tables, competition: Competition, target: Target) -> Layout:
    per_class = target.classes is not None and competition.task == "multiclass"
    outputs = [competition.target]
    if target.classes is not None and per_class:
        outputs = [str(label) for label in target.classes]
    test_ids = tables.test.get(competition.id, pd.Series(name=competition.id, dtype="str"))
    if tables.sample is None:
        return Layout([competition.id, *outputs], test_ids, outputs, test_ids)

    offered = {name_key(name): name for name in tables.sample.columns}
    ids = tables.sample[offered.pop(name_key(competition.id))]
    if per_class and sorted(offered) == sorted(map(name_key, outputs)):
        outputs = [offered[name_key(label)] for label in outputs]
    elif not per_class and len(offered) == 1:
        outputs = list(offered.values())
    else:
        needed = f"a column for each class of train ({listing(outputs)})" if per_class else "one"
        raise UserError(
            f"Beside the id, the sample submission has the columns {listing(offered.values())}; "
            f"a {competition.task} task needs {needed}."
        )
    return Layout(list(tables.sample.columns), ids, outputs, test_ids)


def make_submission(layout: Layout, test_ids: pd.Series, prediction: np.ndarray) -> pd.DataFrame:
    """Match predictions to the sample by id, never by position."""
    by_id = layout.name_columns(prediction).set_axis(test_ids)
    submission = by_id.reindex(layout.ids).reset_index()[layout.columns]
    check_submission(submission, layout)
    return submission


def check_submission(submission: pd.DataFrame, layout: Layout) -> None:
    if list(submission.columns) != layout.columns:
        raise UserError("The submission's columns are not the sample's.")
    if not submission[layout.ids.name].equals(layout.ids):
        raise UserError("The submission's ids are not the sample's.")
    finite = np.isfinite(submission[layout.outputs].to_numpy()).all(axis=1)
    if not finite.all():
        raise UserError(f"There is no finite prediction for ids {listing(layout.ids[~finite], 3)}.")
