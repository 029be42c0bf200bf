"""The target as numbers that a model can learn, with each row's weight, query and base margin."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.data.classes import Positive, find_positive, places_among
from pipeline.data.sample_columns import answer_columns, flags_shown
from pipeline.data.tables import Tables
from pipeline.errors import UserError, listing
from pipeline.settings.competition import Competition

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """For classification, `values` are positions in `classes`. Of two, the second is positive."""

    values: np.ndarray
    classes: pd.Index | None = None
    weight: np.ndarray | None = None
    query: np.ndarray | None = None  # numbered from 0

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        """Of one row's prediction."""
        return () if self.classes is None or len(self.classes) == 2 else (len(self.classes),)

    def take(self, rows: np.ndarray) -> "Target":
        weight, query = (None if part is None else part[rows] for part in (self.weight, self.query))
        return Target(self.values[rows], self.classes, weight, query)

    def encode(self, labels: pd.Series) -> np.ndarray:
        """Other rows' labels, coded in the same way."""
        if self.classes is None:
            return labels.to_numpy(np.float64)
        codes = places_among(labels, list(self.classes))
        if (codes < 0).any():
            raise UserError(f"Train lacks the classes {listing(labels[codes < 0].unique())}.")
        return codes


def read_targets(tables: Tables, competition: Competition) -> tuple[Target, Target | None]:
    """Train's target, and test's where its labels are known."""
    target = make_target(tables.train[competition.target], competition.task)
    if target.classes is not None:
        target = _in_order(target, target.classes, tables, competition)
    known = None
    if tables.test_target is not None:
        known = Target(target.encode(tables.test_target), target.classes)
        known = _with_weight_and_query(known, tables.test, competition, "test")
    return _with_weight_and_query(target, tables.train, competition, "train"), known


def training_weight(tables: Tables, competition: Competition, target: Target) -> np.ndarray | None:
    """The metric's weights, unless training has its own."""
    name = competition.train_weight
    return with_mean_one(target.weight if name is None else _weights(tables.train[name], "train"))


def with_mean_one(weight: np.ndarray | None) -> np.ndarray | None:
    """Penalties and least leaf sizes are in units of weight, and are set for rows that weigh 1."""
    if weight is None:
        return None
    shares = weight / weight.max()
    # Rounded, so that the same weights in another unit give the very same numbers.
    return np.asarray((shares / shares[shares > 0].mean()).astype(np.float32), np.float64)


def positive_class(classes: pd.Index, tables: Tables, competition: Competition) -> Positive | None:
    """Of two. None where nothing says which, and nothing depends on it."""
    answers = answer_columns(tables, competition, names := list(map(str, classes)))
    is_named = competition.submit == "label" and not flags_shown(tables, answers[0], names)
    column = None if is_named or len(answers) > 1 else answers[0]
    return find_positive(classes.tolist(), competition, column)


def read_margins(
    tables: Tables, competition: Competition, target: Target
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The base margins of train and of test, each (rows, outputs)."""
    if not (names := competition.margin_columns):
        return None, None
    if len(names) != (outputs := np.prod(target.prediction_shape, dtype=int)):
        raise UserError(f"competition.base_margin must name {outputs} column(s), not {len(names)}.")
    train, test = (
        np.column_stack([_numbers(table[name], f"{part}'s base margin") for name in names])
        for part, table in (("Train", tables.train), ("Test", tables.test))
    )
    return train, test


def make_target(labels: pd.Series, task: str) -> Target:
    what = f"The target {labels.name!r}"
    if (missing := labels.isna()).any():
        raise UserError(
            f"{what} is missing in {missing.sum()} of train's rows, "
            f"first in data row {missing.argmax() + 1}. Remove those rows, or fill them in."
        )
    if task in ("regression", "ranking"):
        return Target(_numbers(labels, f"For competition.task={task}, the target"))
    codes, classes = pd.factorize(labels, sort=True)
    if (numbers := pd.to_numeric(classes.astype("str"), errors="coerce")).notna().all():
        order = numbers.argsort(kind="stable")  # Labels are kept as text, but 10 comes after 9.
        codes, classes = order.argsort()[codes], classes[order]
    if len(classes) < 2 or (task == "binary") != (len(classes) == 2):
        raise UserError(
            f"{what} has {len(classes)} classes ({listing(classes)}), "
            f"which does not suit competition.task={task}."
        )
    return Target(codes, classes)


def _in_order(
    target: Target, classes: pd.Index, tables: Tables, competition: Competition
) -> Target:
    """That of `competition.classes`, if it lists them, and with the positive class last."""
    order = np.arange(len(classes))
    if isinstance(competition.classes, list):
        order = places_among(list(map(str, competition.classes)), list(classes))
        if sorted(order) != list(range(len(classes))):
            raise UserError(f"competition.classes must list each of {listing(classes)} once.")
    if len(order) == 2 and (positive := positive_class(classes[order], tables, competition)):
        order = order if positive.label == classes[order[1]] else order[::-1]
        is_given = competition.positive_label is not None or competition.classes is not None
        if not is_given and list(classes[order]) != [0, 1]:
            logger.warning("The positive class is %r: %s.", str(positive.label), positive.why)
    return Target(order.argsort()[target.values], classes[order])


def _with_weight_and_query(
    target: Target, table: pd.DataFrame, competition: Competition, part: str
) -> Target:
    weight = query = None
    if competition.weight in table:  # test need not have weights
        weight = _weights(table[competition.weight], part)
    if competition.query is not None:
        query = pd.factorize(table[competition.query])[0]
        if query.min() < 0:
            raise UserError(f"Data row {query.argmin() + 1} of {part} has no query.")
    return replace(target, weight=weight, query=query)


def _weights(column: pd.Series, part: str) -> np.ndarray:
    weight = _numbers(column, f"In {part}, the weight")
    if weight.min() < 0 or not weight.any():
        raise UserError(f"The weights of {part} must be 0 or more, and not all 0.")
    return weight


def _numbers(column: pd.Series, what: str) -> np.ndarray:
    failure = f"{what} {column.name!r} must hold finite numbers"
    if not pd.api.types.is_numeric_dtype(column):
        raise UserError(f"{failure}, not {column.dtype}.")
    values = column.to_numpy(np.float64, na_value=np.nan)
    if not (finite := np.isfinite(values)).all():
        raise UserError(f"{failure}; data row {finite.argmin() + 1} does not.")
    return values
