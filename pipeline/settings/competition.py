"""What a competition asks for, and which column plays which part."""

from dataclasses import dataclass, field

from pipeline.errors import UserError, blaming, check_choice
from pipeline.settings.reading import Reading
from pipeline.settings.unchecked import Unchecked

AS_WRITTEN = "as_written"  # Each spelling is a class, and they are sorted.

Label = str | int | float | bool


@dataclass
class Files:
    train: Unchecked[str | list[str]] = "train.csv"  # Several files are stacked.
    test: str | None = "test.csv"
    sample: str | None = "sample_submission.csv"
    labels: str | None = None  # train's targets, where they are in a file of their own


@dataclass
class Competition:
    name: str
    task: str
    target: str
    id: str
    metric: str
    targets: list[str] = field(default_factory=list)  # where there are several, `target` included
    # The class whose probability is submitted, and that F1 scores; or one for each target.
    positive: Unchecked[Label | list[Label] | None] = None
    classes: Unchecked[list[Label] | str | None] = None  # or as_written; by default found
    maximize: bool | None = None  # the direction of the user's own metric
    id_parts: list[str] = field(default_factory=list)
    id_separator: str = "_"
    id_start: int | None = None  # Where test has no id, its rows are numbered from this.
    columns: dict[str, str] = field(default_factory=dict)
    time: str | None = None
    cutoff: str | None = None
    known: str | None = None
    weight: str | None = None
    train_weight: str | None = None
    query: str | None = None
    base_margin: Unchecked[str | list[str] | None] = None  # a column, or one for each class
    transform: str | None = None
    baseline: str | None = None
    scale: str | None = None  # a column of the baseline's group: the unit of its errors
    submit: str | None = None  # prediction or label; by default, what the metric scores
    drop: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    counters: list[str] | None = None  # columns that only number the rows; by default found
    files: Files = field(default_factory=Files)
    read: Reading = field(default_factory=Reading)
    kaggle: str | None = None
    loader: str | None = None
    synthetic: str | None = None
    solution: str | None = None

    def __post_init__(self) -> None:
        tasks = ["binary", "multiclass", "regression", "ranking"]
        check_choice("competition.task", self.task, tasks)
        if self.submit is None:
            decides = self.has_classes and _judges_decisions(self.metric)
            self.submit = "label" if decides else "prediction"
        check_choice("competition.submit", self.submit, ["prediction", "label"])
        if self.transform is not None:
            check_choice("competition.transform", self.transform, ["log1p", "log", "sqrt"])
        if self.task != "regression" and (self.transform or self.baseline):
            raise UserError("competition.transform and competition.baseline are for regression.")
        if self.scale and not self.baseline:
            raise UserError("it needs competition.baseline.", key="competition.scale")
        if self.submit == "label" and not self.has_classes:
            raise UserError("competition.submit=label is for classification.")
        if self.task == "ranking" and self.query is None:
            raise UserError("Ranking needs competition.query, the column of each row's query.")
        if self.target in (self.weight, self.train_weight, self.query, *self.margin_columns):
            raise UserError("The target cannot also be the weight, the query or the base margin.")
        if self.positive is not None and self.task != "binary":
            raise UserError("it is for competition.task=binary.", key="competition.positive")
        if isinstance(self.positive, list) and len(self.positive) != len(self.targets or [0]):
            raise UserError("give a class, or one for each target.", key="competition.positive")
        if not isinstance(self.classes, list | None) and self.classes != AS_WRITTEN:
            raise UserError(f"give a list of them, or {AS_WRITTEN}.", key="competition.classes")

    @property
    def has_classes(self) -> bool:
        return self.task in ("binary", "multiclass")

    @property
    def positive_label(self) -> Label | None:
        """Of `target`."""
        if not isinstance(self.positive, list):
            return self.positive
        return dict(zip(self.targets or [self.target], self.positive, strict=True)).get(self.target)

    @property
    def margin_columns(self) -> list[str]:
        names = self.base_margin if isinstance(self.base_margin, list) else [self.base_margin]
        return [str(name) for name in names if name is not None]

    @property
    def train_columns(self) -> list[tuple[str, str]]:
        """The (key, column) pairs that the config names and train must have."""
        keys = ("target", "time", "weight", "train_weight", "query")
        return [
            *((key, getattr(self, key)) for key in keys if getattr(self, key) is not None),
            *(("base_margin", name) for name in self.margin_columns),
            *(("targets", name) for name in self.targets),
            *(("id_parts", name) for name in self.id_parts),
            *(("drop", name) for name in self.drop),
            *(("counters", name) for name in self.counters or []),
            *(("categorical", name) for name in self.categorical),
        ]


def _judges_decisions(name: str) -> bool:
    from boosting.metrics import find_built_in  # It loads Numba, which `--help` does without.

    with blaming("competition.metric"):
        metric = find_built_in(name)
    return metric is not None and metric.judges == "decisions"
