"""What an objective tells training, and the answers that most objectives give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import numpy as np

from boosting.arrays import Array, block_sums
from boosting.jit.vectors import Vector
from boosting.metrics import Metric, get_metric
from boosting.metrics.domain import Domain
from boosting.metrics.metric import BuiltIn
from boosting.objectives.derivatives import Pair
from boosting.table.labels import Labels

# From labels and margins to gradients and hessians.
UserObjective = Callable[[Array, Array], tuple[Array, Array]]

RARE = 1e-7  # Stands in for a share or mean of zero, whose logarithm is not finite.
SHARP = 1e-300


def by_row(values: Array) -> Array:
    """From (output, row) to what users get: (row,) for one output, and else (row, output)."""
    return np.asarray(values[0] if len(values) == 1 else values.T)


class Link(Enum):
    IDENTITY = auto()
    LOGIT = auto()
    LOG = auto()
    SOFTMAX = auto()

    def transform(self, margins: Array) -> Array:
        """Predictions, shaped as `by_row` gives them, from margins shaped (output, row)."""
        if self is Link.SOFTMAX:
            powers = np.exp(margins - margins.max(axis=0))
            powers /= powers.sum(axis=0)
            return by_row(powers)
        if self is Link.IDENTITY:
            return by_row(margins)
        with np.errstate(over="ignore"):
            return by_row(np.exp(margins) if self is Link.LOG else 1 / (1 + np.exp(-margins)))

    def to_margin(self, score: float) -> float:
        """The inverse of `transform`, for `base_score`. Under softmax that is a margin already."""
        if self in (Link.IDENTITY, Link.SOFTMAX):
            return score
        if score <= 0 or (self is Link.LOGIT and score >= 1):
            raise ValueError(f"base_score={score} is outside what this objective can predict")
        return float(np.log(score / (1 - score) if self is Link.LOGIT else score))


class Units(NamedTuple):
    """What keeps a model the same whatever the unit of its target."""

    loss_weight: float = 1.0  # Multiplies every row's loss, and so weakens every penalty.
    kink_width: float = SHARP  # A kink in the loss is rounded off for errors under this.
    parameters: Mapping[str, float] = {}  # Those that the labels have settled.


@dataclass(frozen=True, kw_only=True)
class Objective:
    """A loss, with the values of its parameters. `Params.loss` makes one.

    Each subclass that has a `name` is an objective that users can ask for. A pointwise one needs
    only that, `metric` and `derivatives`. Its fields are its own parameters, and take their values
    from the fields of `Params` that have their names.

    Args:
        obj: A user's function, which replaces the derivatives. The link and the metric stay.
        num_class: The number of classes, if it was given.
        base_score: The first prediction, if it was given.
    """

    obj: UserObjective | None = None
    num_class: int | None = None
    base_score: float | None = None

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    metric: ClassVar[str]  # The default `eval_metric`.
    link: ClassVar[Link] = Link.IDENTITY
    defaults: ClassVar[Mapping[str, float]] = {}  # Where they differ from those of `Params`.
    is_ranking: ClassVar[bool] = False
    has_kink: ClassVar[bool] = False  # And no curvature: the `setting` quantile minimises it.
    xgboost_group: ClassVar[str | None] = None  # Of its parameters there. None refuses an export.

    @staticmethod
    def derivatives(margin: Vector, y: Vector, setting: float, kink_width: float) -> Pair:
        """(gradient, hessian) by the margin. An `@inline` function, which the CPU compiles for
        vectors and a GPU for numbers. Softmax and ranking, which are not pointwise, have none."""
        raise NotImplementedError

    @property
    def setting(self) -> float:
        """The number that `derivatives` is given: its first parameter, if it has any."""
        return next((getattr(self, name) for name in self.parameters()), 0.0)

    @property
    def labels(self) -> Domain | None:
        """The labels that it takes, if not all."""
        return None

    @classmethod
    def parameters(cls) -> list[str]:
        """The names of its own parameters."""
        return [each.name for each in fields(cls)[len(fields(Objective)) :]]

    @classmethod
    def suits(cls, task: str) -> bool:
        """Whether it predicts what a task submits. Any single score can rank."""
        return {
            "binary": cls.link is Link.LOGIT,
            "multiclass": cls.link is Link.SOFTMAX,
            "regression": cls.link is not Link.SOFTMAX and not cls.is_ranking,
            "ranking": cls.link is not Link.SOFTMAX,
        }[task]

    @property
    def is_multiclass(self) -> bool:
        return self.link is Link.SOFTMAX

    @property
    def is_classification(self) -> bool:
        return self.link in (Link.LOGIT, Link.SOFTMAX)

    @property
    def searches_leaves(self) -> bool:
        """Whether each leaf takes a quantile of its residuals, in place of a Newton step."""
        return self.has_kink and not self.obj

    def default_metric(self) -> Metric:
        """`metric`. If that takes an argument and the loss has a parameter, they are the same."""
        metric = get_metric(self.metric)
        is_tuned = isinstance(metric, BuiltIn) and metric.argument and self.parameters()
        return get_metric(f"{self.metric}@{self.setting}") if is_tuned else metric

    def transform(self, margins: Array) -> Array:
        """Values or probabilities, (row,) or (row, class), from margins shaped (output, row)."""
        return self.link.transform(margins)

    def predict(self, margins: Array) -> Array:
        """What `Model.predict` makes of margins."""
        return self.transform(margins)

    def output_count(self, y: Array) -> int:
        """How many margins each row has. Raises if the objective cannot take these labels."""
        if self.num_class and not (self.is_classification and self.num_class == 2):
            raise ValueError(f"num_class needs multi:softprob, not {self.name}")
        self.check_labels(y, 1)
        return 1

    def check_labels(self, y: Array, outputs: int) -> None:
        """Raise unless a model with that many outputs can learn these labels."""
        if self.labels:
            self._require(y, self.labels)

    def _require(self, y: Array, domain: Domain) -> None:
        if not (fits := domain.holds(y)).all():
            row = int(fits.argmin())
            raise ValueError(
                f"{self.name} needs labels {domain.wanted}, but row {row} has {y[row]:g}"
            )

    def training_weight(self, y: Array, weight: Array | None) -> Array | None:
        """Each row's weight in the loss, from the weight that it was given."""
        return weight

    def start(self, y: Array, weight: Array | None, outputs: int) -> Array:
        """Each output's margin before the first round. `weight` is the `training_weight`."""
        if self.base_score is not None:
            return np.full(outputs, self.link.to_margin(self.base_score))
        return np.zeros(outputs) if self.obj else self.best_margins(y, weight, outputs)

    def best_margins(self, y: Array, weight: Array | None, outputs: int) -> Array:
        """The constants that minimise the loss. For most losses, they predict the labels' mean."""
        return self.start_from_sums(self.label_sums(y, weight, outputs))

    @property
    def starts_from_sums(self) -> bool:
        """Whether a cluster can find `best_margins` without gathering the labels."""
        return type(self).best_margins is Objective.best_margins

    def label_sums(self, y: Array, weight: Array | None, outputs: int) -> Array:
        """A row for each block of rows: the sum of the weighted labels, and of the weights."""
        if weight is None:
            return np.column_stack([block_sums(y), block_sums(np.broadcast_to(1.0, len(y)))])
        return np.column_stack([block_sums(y * weight), block_sums(weight)])

    def start_from_sums(self, sums: Array) -> Array:
        """`best_margins`, from the `label_sums` of all blocks."""
        mean = float(np.divide(*sums.sum(axis=0)))
        if self.link is Link.LOGIT:
            mean = min(max(mean, RARE), 1 - RARE)
        return np.array([self.link.to_margin((mean or RARE) if self.link is Link.LOG else mean)])

    def units(self, sample: Labels) -> Units:
        """For a sample of the training labels. A user's derivatives are left as they are."""
        found = self.measure_units(sample)
        return Units(parameters=found.parameters) if self.obj else found

    def measure_units(self, sample: Labels) -> Units:
        """Nothing is needed if hessians count rows, as `lambda` and `min_child_weight` do."""
        return Units()

    @property
    def has_units(self) -> bool:
        """Whether `units` looks at the labels."""
        return type(self).measure_units is not Objective.measure_units

    def reweighted(self, errors: Array, width: float, weight: Array) -> tuple[Array, Array]:
        """For boosters without trees, if the loss has too little curvature of its own: the
        derivatives of the parabola that touches it, with a kink rounded off to `width`."""
        raise NotImplementedError

    @property
    def is_reweighted(self) -> bool:
        """Whether `reweighted` takes the place of `derivatives` in those boosters."""
        return type(self).reweighted is not Objective.reweighted and not self.obj

    def xgboost_parameters(self, outputs: int) -> dict[str, Any]:
        """What XGBoost's JSON holds under `xgboost_group`."""
        own = {name: getattr(self, name) for name in self.parameters()}
        return own or {"scale_pos_weight": 1.0}
