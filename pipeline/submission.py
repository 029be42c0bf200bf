"""The submit stage: predictions under the sample's columns, ids and order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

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
    outputs: list[str]  # the name of the one predicted column, or of each class's
    test_ids: pd.Series  # in test's order
    labels: list[str] | None = None  # of the classes, where a label is submitted
    decision_point: float = 0.5  # Above it, the label is the second of two.
    copied: dict[str, pd.Series] = field(default_factory=dict)  # from the sample, like the id

    def name_columns(self, prediction: np.ndarray) -> pd.DataFrame:
        if self.labels is not None:
            return pd.DataFrame({self.outputs[0]: self._label(prediction)})
        if prediction.ndim == 1 and len(self.outputs) == 2:
            prediction = np.column_stack([1 - prediction, prediction])
        frame = pd.DataFrame(prediction, columns=self.outputs)
        return frame[[name for name in self.columns if name in self.outputs]]

    def _label(self, prediction: np.ndarray) -> pd.Series:
        if prediction.ndim == 1:
            chosen, is_finite = prediction > self.decision_point, np.isfinite(prediction)
        else:
            chosen, is_finite = prediction.argmax(axis=1), np.isfinite(prediction).all(axis=1)
        labels = pd.array(self.labels, "str")
        return pd.Series(labels.take(np.where(is_finite, chosen, -1), allow_fill=True))


def decision_point(competition: Competition) -> float:
    """The probability above which the metric counts a row as positive."""
    name, _, point = competition.metric.partition("@")
    return float(point) if name == "error" and point else 0.5


def plan_submission(tables: Tables, competition: Competition, target: Target) -> Layout:
    classes = [] if target.classes is None else [str(label) for label in target.classes]
    labels = classes if competition.submit == "label" else None
    outputs = classes if len(classes) > 2 and not labels else [competition.target]
    test_ids = tables.test.get(competition.id, pd.Series(name=competition.id, dtype="str"))
    point = decision_point(competition)
    layout = Layout([competition.id, *outputs], test_ids, outputs, test_ids, labels, point)
    if (sample := tables.sample) is None:
        return layout

    ids = next(sample[name] for name in sample if name_key(name) == name_key(competition.id))
    # Each of several targets has a run, and so a layout, of its own.
    others = {name_key(name) for name in competition.targets if name != competition.target}
    sample = sample[[name for name in sample.columns if name_key(name) not in others]]
    offered = [name for name in sample.columns if name != ids.name]
    of_test = set(map(name_key, tables.test.columns)) - {name_key(competition.target)}
    of_test -= set(map(name_key, classes))
    for names in (offered, [name for name in offered if name_key(name) not in of_test]):
        found = names if len(names) == 1 else _by_class(names, [] if labels else classes)
        if found:
            return replace(
                layout,
                columns=[name for name in sample if name != sample.attrs.get("added")],
                ids=ids,
                outputs=found,
                labels=classes if len(found) == 1 and len(classes) > 2 else labels,
                copied={name: _as_text(sample[name]) for name in offered if name not in found},
            )
    needed = f"a column for each class of train ({listing(classes)}), or one"
    raise UserError(
        f"Beside the id, the sample submission has the columns {listing(offered)}; "
        f"a {competition.task} task needs {'one' if labels or not classes else needed}."
    )


def _as_text(column: pd.Series) -> pd.Series:
    """A date would otherwise be written with a time."""
    return column.astype("str") if column.dtype.kind == "M" else column


def _by_class(names: list[str], classes: list[str]) -> list[str] | None:
    """The column of each class, if the names leave no doubt. Their order is no evidence."""
    if len(names) != len(classes) or not names:
        return None
    if set(names) == set(classes):
        return classes
    by_key = {name_key(name): name for name in names}
    keys = [re.sub(r"^(-?\d+)\.0$", r"\1", name_key(label)) for label in classes]
    matches = {tuple(dressed) for dressed in _dressed(keys, list(by_key))}
    for dressed in _dressed(list(by_key), keys):  # Train may be the one with the prefix.
        matches.add(tuple(dict(zip(dressed, by_key, strict=True))[key] for key in keys))
    if len(matches) != 1 or len(by_key) != len(names):
        return None
    return [by_key[key] for key in matches.pop()]


def _dressed(cores: list[str], names: list[str]) -> Iterator[list[str]]:
    """`names` in the order of `cores`, for each prefix and suffix that makes one of the other."""
    for name in names:
        # Not part of a longer number: p10 and p11 are not the classes 0 and 1.
        before, after = r"(?<!\d)" * cores[0][:1].isdigit(), r"(?!\d)" * cores[0][-1:].isdigit()
        for found in re.finditer(before + re.escape(cores[0]) + after, name):
            dressed = [name[: found.start()] + core + name[found.end() :] for core in cores]
            if sorted(dressed) == sorted(names):
                yield dressed


def make_submission(layout: Layout, test_ids: pd.Series, prediction: np.ndarray) -> pd.DataFrame:
    """Match predictions to the sample by id, never by position."""
    by_id = layout.name_columns(prediction).set_axis(test_ids)
    submission = by_id.reindex(layout.ids).reset_index()
    for name, column in layout.copied.items():
        submission[name] = column
    submission = submission[layout.columns]
    check_submission(submission, layout)
    return submission


def check_submission(submission: pd.DataFrame, layout: Layout) -> None:
    if list(submission.columns) != layout.columns:
        raise UserError("The submission's columns are not the sample's.")
    if not submission.get(layout.ids.name, layout.ids).equals(layout.ids):
        raise UserError("The submission's ids are not the sample's.")
    predicted = submission[layout.outputs].to_numpy()
    finite = (pd.notna(predicted) if layout.labels else np.isfinite(predicted)).all(axis=1)
    if not finite.all():
        raise UserError(f"There is no finite prediction for ids {listing(layout.ids[~finite], 3)}.")
